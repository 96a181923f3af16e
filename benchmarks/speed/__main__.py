"""Times the harness and a peer in separate single-threaded processes, and prints the ratios.

    python -m benchmarks.speed --data DIR [ROW ...]

Peers from other repositories are passed in by path, and a row without its peer times only the
harness. The `gpu` rows need no Ray, data or model file, and those without a method need only
`transformers[torch]` and pandas. The row `gpu` runs all of them.
"""

import argparse
import os
from pathlib import Path
from pkgutil import resolve_name

TASKS = ("sst2", "cola", "mrpc", "rte")
SHAPES = ("bert", "roberta")
CPU_ROWS = {
    "products": "products:benchmark_matmul",
    "tagger-epoch": "taggers:benchmark_epochs",
    "pos-run": "bilstm_aux:benchmark_run",
    "fine-tune": "fine_tunes:benchmark_runs",
    "baseline-step": "scanpaths:benchmark_baseline_step",
    "operations": "operations:benchmark_operations",
    "turnaround": "turnaround:benchmark_turnaround",
    "scanpath-step": "scanpaths:benchmark_steps",
    "scanpath-run": "scanpaths:benchmark_runs",
    "busy-share": "busy_share:benchmark_utilization",
}
ROWS = CPU_ROWS | {
    "gpu-fine-tunes": "gpu:benchmark_fine_tunes",
    "gpu": "gpu:benchmark_all",
    "gpu-methods": "gpu:benchmark_methods",
    "gpu-taggers": "gpu:benchmark_taggers",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default, the CPU's")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--authors", type=Path, help="a clone of aeye-lab/ACL-GazeSupervisedLM")
    parser.add_argument("--bilstm-aux", type=Path, help="a clone of bplank/bilstm-aux")
    parser.add_argument("--bilstm-aux-python", type=Path, help="a Python with what that needs")
    parser.add_argument("--out", type=Path, help="where the busy-share row keeps its runs")
    parser.add_argument("--device", default="cuda", help="of the gpu rows")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="of encoders")
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 1000], help="values of K")
    parser.add_argument("--sharing", type=int, default=4, help="our runs at once on the GPU")
    parser.add_argument("--small", action="store_true", help="tiny gpu rows, to try the script")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)}")
    if not options.data and set(options.rows or CPU_ROWS) & (CPU_ROWS.keys() - {"products"}):
        parser.error("the CPU's rows need --data")
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # Trainer would take every card
    for row in options.rows or CPU_ROWS:
        resolve_name(f"benchmarks.speed.{ROWS[row]}")(options)


if __name__ == "__main__":
    main()
