"""Checks that `signal: planted` is detected on POS with K = 200, and grows with `strength`.

    python -m benchmarks.positive_control --data DIR --out DIR [--set AXIS=V ...]

Trains the study `positive_control.yaml` on one core, without Ray. Exits with 1 if a check fails.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd

from harness.results import load_results
from harness.store.store import Store
from harness.study.loader import load_study
from harness.study.plan import make_plan
from harness.training.runtime import configure_worker_process
from tests.support.builders import train_in_process

STUDY = Path(__file__).with_suffix(".yaml")
COLUMNS = ["reference_score", "dev_gain", "gain", "low", "high", "p_adjusted", "verdict"]


def check_contrasts(contrasts: pd.DataFrame) -> dict[str, bool]:
    """Return the result of each check on one method's `contrasts`, sorted by strength."""
    weakest, strongest = contrasts.iloc[0], contrasts.iloc[-1]
    return {
        "detected at the highest strength": strongest["verdict"] == "helps",
        # Random bins can regularize, so strength 0 need not equal the baseline.
        "its interval is above the lowest strength's": strongest["low"] > weakest["high"],
        "gain grows with strength": contrasts["gain"].is_monotonic_increasing,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    configure_worker_process()
    train_in_process(make_plan(load_study(STUDY, replace=options.set), options.data), options.out)
    contrasts = load_results(Store(options.out)).comparisons.sort_values(["method", "strength"])
    print(contrasts.set_index(["method", "corpus", "strength"])[COLUMNS].round(4).to_string())
    checks = pd.DataFrame(
        {name: check_contrasts(rows) for name, rows in contrasts.groupby(["method", "corpus"])}
    )
    print(f"\n{checks.to_string()}\n\nCPU time: {time.process_time() / 60:.1f} min")
    sys.exit(0 if checks.all(axis=None) else 1)


if __name__ == "__main__":
    main()
