"""Writing report files, and the checks that protect existing files from being overwritten."""

import os
import shlex
from collections.abc import Callable
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from harness.analysis.results import Results
from harness.errors import InputError
from harness.store.filesystem import FileSystem
from harness.store.ledger import Ledger, Origin
from harness.store.output import Output
from harness.store.store import Store


def write_report(
    results: Results,
    output: Output,
    origin: Origin,
    warn: Callable[[str], None],
    *,
    rename_conflicts: bool = False,
) -> None:
    """Replace the report in `output`. The other arguments are those of `Ledger.write_files`."""
    contents = _render_report(results)
    # The lock is in the store, which the output of `harness compare` does not have.
    with output.acquire_report_lock() if "plan" in origin else nullcontext():
        if output.bucket:  # MLflow logs the files of the working copy
            _write_working_copy(contents, output.directory, origin)
        Ledger(output.files).write_files(
            contents, warn, origin=origin, remove_others=True, rename_conflicts=rename_conflicts
        )


def write_report_to_directory(results: Results, directory: Path) -> None:
    """Replace the report in a bucket's working copy only."""
    _write_working_copy(_render_report(results), directory, {})


def list_top_level_files(directory: Path) -> list[Path]:
    """Return the top-level files of the last report that are unchanged."""
    return [
        directory / name for name in Ledger(FileSystem(directory)).list_owned() if "/" not in name
    ]


def describe_replacement(output: Output, store: Store, plan_id: str) -> str | None:
    """If `output` reports on a plan other than `plan_id`, return how to rebuild that report."""
    reported_id = Ledger(output.files).origin.get("plan")
    if reported_id == plan_id:
        return None
    plans = [plan for plan in store.list_plans() if reported_id in (None, plan.id)]
    if not plans or plans[-1].id == plan_id:
        return None
    return (
        f"This replaces the report of plan {plans[-1]}. To rebuild that one: "
        f"harness report {shlex.quote(str(output))} --plan {plans[-1].id}"
    )


def _render_report(results: Results) -> dict[str, bytes]:
    """Render every file before any is written, so that an interruption does not mix two reports."""
    from harness.reports.outputs import render_report_files  # slow, and `ui` needs only the names

    return dict(render_report_files(results))


def _write_working_copy(contents: dict[str, bytes], directory: Path, origin: Origin) -> None:
    Ledger(FileSystem(directory)).write_files(
        contents, lambda message: None, origin=origin, remove_others=True, rename_conflicts=True
    )


def check_sweep_output(output: Output, source: Path | None) -> None:
    """Raise InputError if a sweep of the study file `source` conflicts with a file in `output`."""
    from harness.reports.outputs import REPORT_FILE_NAMES

    _check_source(output, source)
    with output.wrap_io_errors():
        output.check_store_ownership()
        ledger = Ledger(output.files)
        if "table" in ledger.origin:
            raise InputError(f"{output} holds a report of `harness compare`. Use another --out.")
        ledger.check_writable([*REPORT_FILE_NAMES, *ledger.list_names()])


def check_compare_output(output: Output, source: Path | None) -> None:
    """Raise InputError if a report of the table `source` would replace it or a sweep's report."""
    _check_source(output, source)
    with output.wrap_io_errors():
        if _has_sweep(output):
            raise InputError(f"{output} holds a sweep. Use another --out.")


def identify_table(source: Path | None, output: Output) -> str:
    """Return the path of `source`, relative to `output` so that both can be moved together."""
    if source is None:
        return "a DataFrame"
    if output.bucket or source.resolve().drive != output.directory.drive:
        return str(source.resolve())
    return os.path.relpath(source.resolve(), output.directory)


def choose_compare_directory(source: Path) -> Path:
    """Return `results/STEM`, or `results/STEM-N` if that holds the results of another input."""
    is_compressed = source.suffix.lower() in (".gz", ".zip")
    stem = Path(source.stem).stem if is_compressed else source.stem
    for number in count(1):
        directory = Path("results", stem if number == 1 else f"{stem}-{number}")
        output = Output(directory)
        table = identify_table(source.expanduser(), output)
        with output.wrap_io_errors():
            origin = Ledger(output.files).origin
            if not _has_sweep(output) and (not origin or origin.get("table") == table):
                break
    return directory


def _has_sweep(output: Output) -> bool:
    return output.files.exists("store/tasks")


def _check_source(output: Output, source: Path | None) -> None:
    from harness.reports.outputs import REPORT_FILE_NAMES

    if source and source.resolve() in [
        (output.directory / name).resolve() for name in REPORT_FILE_NAMES
    ]:
        raise InputError(f"The report would overwrite {source}. Copy it, and use the copy.")
