"""What a null result is worth: the gains that it rules out, or why it rules out none."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.analysis.multiple_testing import MIN_SEEDS

DETECTED, NOT_DETECTED = "detected", "not detected"
UNINFORMATIVE = "uninformative"
PLANTED_KEYS = ["baseline", "method", "corpus", "target"]
MIN_UNSEEN_COVERED_SHARE = 0.005
MANIPULATION_CHECKS = {
    "gaze_head_advantage": (0.02, "the gaze head does not beat word length and frequency"),
    "unseen_covered_share": (
        MIN_UNSEEN_COVERED_SHARE,
        "the lexicon covers almost no test token that training lacks",
    ),
    "predictor_advantage": (0.0, "the predictor does not beat word length and frequency"),
    "path_similarity": (0.0, "the scanpaths do not resemble readers'"),
}
"""By diagnostic of an arm: the value that it must exceed, and what a lower one means."""


def select_positive_controls(comparisons: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the tested `comparisons` of a planted arm of positive strength with the baseline."""
    strengths = cells.reindex(columns=["strength"])["strength"].astype(float).to_numpy()
    has_signal = np.array([strengths[arms[0]] > 0 for arms in comparisons["arms"]], bool)
    is_tested = (comparisons["against"] == BASELINE) & (comparisons["seeds"] >= MIN_SEEDS)
    return comparisons[comparisons["is_synthetic"] & is_tested & has_signal]


def add_null_assessments(comparisons: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Return `comparisons` with `planted`, `rules_out_above` and `null_result`.

    `planted` is the outcome of the positive control with the arm's values of `PLANTED_KEYS`. The
    other two are set for `undecided` and `equivalent` contrasts only. `cells` has the diagnostics.
    """
    settings = cells.reindex(columns=PLANTED_KEYS).map(str).apply(tuple, axis=1).tolist()
    checks = cells.reindex(columns=list(MANIPULATION_CHECKS)).astype(float).to_dict("records")
    outcomes: dict[tuple[str, ...], str] = {}
    planted = select_positive_controls(comparisons, cells)
    for arms, verdict in zip(planted["arms"], planted["verdict"], strict=True):
        if outcomes.get(settings[arms[0]]) != DETECTED:
            outcomes[settings[arms[0]]] = DETECTED if verdict == "helps" else NOT_DETECTED
    rows = []
    for row in comparisons.to_dict("records"):
        if row["is_synthetic"]:
            rows.append({"planted": "", "null_result": ""})
            continue
        found = {outcomes.get(settings[arm], "") for arm in row["arms"]}
        outcome = found.pop() if len(found) == 1 else ""
        arm_checks = [checks[arm] for arm in row["arms"]]
        rows.append({"planted": outcome} | _assess_null(row, outcome, arm_checks))
    columns = ["planted", "rules_out_above", "null_result"]
    return comparisons.join(
        pd.DataFrame(rows, comparisons.index, columns).astype({"rules_out_above": float})
    )


def list_uninformative_reasons(null_result: str) -> list[str]:
    """Return the reasons in the `null_result` of an uninformative contrast."""
    return null_result.removeprefix(f"{UNINFORMATIVE}: ").split("; ")


def _assess_null(
    row: Mapping[Any, Any], planted: str, checks: list[dict[Any, float]]
) -> dict[str, Any]:
    if row["verdict"] in ("helps", "hurts"):
        return {"null_result": ""}
    reasons = []
    if math.isnan(row["smallest_gain"]):
        reasons.append("it could not be tested")
    elif math.isinf(row["smallest_gain"]):
        reasons.append("no gain within the metric's range would be detected")
    if 1 in (row["collapse_rate"], row["reference_collapse_rate"]):
        reasons.append("every run on one side is degenerate")
    if planted == NOT_DETECTED:
        reasons.append("the planted control was not detected")
    if row["against"] == BASELINE or row["is_control"]:
        reasons += [
            reason
            for name, (threshold, reason) in MANIPULATION_CHECKS.items()
            if all(values[name] <= threshold for values in checks)
            # A planted lexicon has the same coverage, so its gain shows that it is enough.
            and not (name == "unseen_covered_share" and planted == DETECTED)
        ]
    if reasons:
        return {"null_result": f"{UNINFORMATIVE}: {'; '.join(reasons)}"}
    bound = max(0.0, float(row["high"]))
    rounded = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(bound))
    return {"rules_out_above": bound, "null_result": f"rules out gains above {rounded:f}"}
