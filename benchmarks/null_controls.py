"""Measures what each method's `permuted` control costs against the baseline, at default settings.

    python -m benchmarks.null_controls --data DIR --out DIR [--only AXIS=V ...] [--set AXIS=V ...]

A control has no gaze signal, so its difference from the baseline is the cost of the method itself.
The study, `null_controls.yaml`, has both kinds of encoder, two K, and a small and a large corpus.
"""

import argparse
from pathlib import Path

import pandas as pd
from scipy import stats

import harness

STUDY = Path(__file__).with_suffix(".yaml")
BASELINE_AXES = ["task", "encoder", "k"]
TOLERANCE = 0.3
"""In points."""


def summarize_differences(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each control's mean test difference from its baseline, with a 95% interval."""
    runs = runs[runs["status"] == "done"]
    baselines = runs[runs["method"] == "none"]
    paired = runs[runs["method"] != "none"].merge(
        baselines, on=[*BASELINE_AXES, "seed"], suffixes=("", "_baseline")
    )
    paired["difference"] = paired["test_score"] - paired["test_score_baseline"]
    table = paired.groupby([*BASELINE_AXES, "method", "corpus"]).agg(
        baseline=("test_score_baseline", "mean"),
        difference=("difference", "mean"),
        standard_error=("difference", "sem"),
        seeds=("seed", "count"),
        degenerate=("degenerate", "sum"),
    )
    half_width = table.pop("standard_error") * stats.t.ppf(0.975, table["seeds"] - 1)
    passes = table["difference"].abs() <= half_width.clip(lower=TOLERANCE)
    return table.assign(half_width=half_width, passes=passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    study = harness.load_study(STUDY, data=options.data, only=options.only, set=options.set)
    runs = study.sweep(options.out, yes=True).runs
    print(summarize_differences(runs).round(2).to_string())


if __name__ == "__main__":
    main()
