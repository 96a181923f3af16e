"""Measures the time and memory to compute every view of a GECO-sized corpus.

    python -m benchmarks.data_speed --data DIR

DIR holds `geco_total`: GECO's total times, as a custom corpus. Each case runs in a fresh
process, first with an empty cache and then with the cache that this left.

    python -m benchmarks.data_speed --formats

measures `harness data add` on a simulated corpus in each format, at two sizes.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path

CORPUS, GROWTH = "geco_total", 10
CASES = {
    "plain": "as it is",
    "text": f"{GROWTH} times the texts",
    "reader": f"{GROWTH} times the readers",
    "workbook": "a GECO-sized workbook",
}
FORMATS = {
    "reader_files": ["--reader-pattern", r"reader(\d+)_"],
    "r_data": [],
    "pymovements": [],
    "layouts": [],
}
"""The options of `harness data add` for each format."""
STEPS = ("imports", "reading", "views")


def get_peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure_corpus(data: Path, name: str) -> None:
    """Print each step's wall and CPU seconds, and the peak memory in bytes."""
    seconds = {}

    @contextmanager
    def time_step(step: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        seconds[step] = [time.perf_counter() - wall, time.process_time() - cpu]

    with time_step("imports"):
        from harness.data.directory import DataDirectory
        from harness.gaze.requests import ViewUnavailableError, list_view_requests
        from harness.gaze.view_cache import ViewCache
    with time_step("reading"):
        directory = DataDirectory(data)
        directory.get_corpus(name)
    with time_step("views"):
        view_cache, checksums = ViewCache(directory), []
        for request in list_view_requests(name):
            with suppress(ViewUnavailableError):
                checksums.append(view_cache.get_view(request).checksum)
    peak = get_peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    print(json.dumps({"seconds": seconds, "checksums": checksums, "peak": peak}))


def write_case(case: str, data: Path, directory: Path) -> None:
    import pandas as pd

    from benchmarks.geco_workbook import write_geco

    (source,) = (data / CORPUS).glob("measures.csv*")
    rows = pd.read_csv(source, keep_default_na=False, na_values={"total": ""})
    partial = directory.with_name(f".{directory.name}")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    if case == "workbook":
        write_geco(rows, partial)
    else:
        copies = pd.concat(rows.assign(**{case: f"{n}x" + rows[case]}) for n in range(GROWTH))
        compression = {"method": "gzip", "compresslevel": 1} if source.suffix == ".gz" else None
        copies.to_csv(
            partial / source.name, index=False, compression=compression, float_format="%g"
        )
    partial.rename(directory)


def prepare_corpus(case: str, data: Path, generated: Path) -> Path:
    if case == "plain":
        return data / CORPUS
    directory = generated / ("geco" if case == "workbook" else f"more_{case}s")
    if not directory.exists():
        # In a subprocess, because a child inherits this process's peak memory on Linux.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_case, (case, data, directory))
    return directory


def print_case(case: str, corpus: Path) -> None:
    script = (
        "import sys; from benchmarks.data_speed import *\n"
        "measure_corpus(Path(sys.argv[1]), sys.argv[2])"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HARNESS_CACHE": cache, "HF_HUB_OFFLINE": "1"}
        command = [sys.executable, "-c", script, corpus.parent, corpus.name]
        cold, cached = (
            json.loads(subprocess.check_output(command, env=environment)) for _ in range(2)
        )
    assert cold["checksums"] == cached["checksums"] != []
    for state, result in (("cold", cold), ("cached", cached)):
        steps = [result["seconds"][step] for step in STEPS]
        totals = [reading + views for reading, views in zip(*steps[1:], strict=True)]
        cells = "".join(f"{f'{wall:.2f} ({cpu:.2f})':>16}" for wall, cpu in (*steps, totals))
        title = f"{CASES[case]}, {state}"
        print(
            f"{title:30}{len(result['checksums']):5}{cells}{result['peak'] / 1e9:9.2f}", flush=True
        )


def measure_import(name: str, growth: int) -> tuple[float, int]:
    """Return the CPU seconds and peak bytes of a process that adds a corpus in format `name`."""
    from benchmarks.corpus_formats import write_format

    with tempfile.TemporaryDirectory() as temporary:
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_format, (name, growth, Path(temporary)))
        files = sorted(Path(temporary).iterdir())
        command = ["harness", "data", "add", "lab", *files, *FORMATS[name], "--data", temporary]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, get_peak_bytes(usage)


def print_formats() -> None:
    print(f"{'CPU seconds (peak GB)':24}{'80,000 rows':>16}{f'{GROWTH} times':>16}")
    for name in FORMATS:
        results = (measure_import(name, growth) for growth in (1, GROWTH))
        cells = "".join(f"{f'{cpu:.1f} ({peak / 1e9:.2f})':>16}" for cpu, peak in results)
        print(f"{name:24}{cells}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--data", type=Path)
    mode.add_argument("--formats", action="store_true")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--keep", type=Path, help="A directory in which generated files are reused."
    )
    options = parser.parse_args()
    if options.formats:
        print_formats()
        return
    titles = "".join(f"{title:>16}" for title in (*STEPS, "reading + views"))
    print(f"{'Wall (CPU) seconds':30}{'views':5}{titles}{'peak GB':>9}")
    with tempfile.TemporaryDirectory() as temporary:
        for case in options.cases:
            print_case(case, prepare_corpus(case, options.data, options.keep or Path(temporary)))


if __name__ == "__main__":
    main()
