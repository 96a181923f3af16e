"""Multiple-testing correction: Holm's method, which controls the family-wise error rate."""

import numpy as np
import pandas as pd

MIN_SEEDS = 5
"""With three seeds, the family-wise error rate exceeded alpha in simulation, despite Holm."""
PERMUTED_MISSING = "not tested: it needs the variance of a permuted control that has not run"


def adjust_holm(p: np.ndarray, family_size: int) -> np.ndarray:
    """Return Holm-adjusted `p` [tests]. NaN stays NaN.

    Hypotheses that were not run, or have no p-value, still count towards `family_size`.

    statsmodels' version collects garbage at each call, which takes minutes over a large study.
    """
    order, adjusted = np.argsort(p), np.empty(len(p))
    steps = p[order] * (max(family_size, len(p)) - np.arange(len(p)))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(steps))
    return adjusted


def count_partial_conjunction(one_sided_p: np.ndarray, alpha: float) -> int:
    """Return a lower bound on the true effects in `one_sided_p` [settings], at level `alpha`.

    This is the Bonferroni partial conjunction test. Fisher's form has more power, but assumes
    independence, which shared baselines violate.
    """
    return int((adjust_holm(one_sided_p, len(one_sided_p)) <= alpha).sum())


def add_verdicts(frame: pd.DataFrame, alpha: float, min_seeds: int = MIN_SEEDS) -> pd.DataFrame:
    """Return `frame` with Holm-adjusted difference and TOST p-values, `verdict` and `note`."""
    seeds, gain = frame["seeds"].to_numpy(int), frame["gain"].to_numpy(float)
    # A p-value from too few seeds must not weaken the correction of the others.
    p_values = np.where(seeds >= min_seeds, frame[["p", "p_equivalent"]].to_numpy(float).T, np.nan)
    sizes = frame["family_size"].to_numpy(int)
    for members in frame.groupby("family").indices.values():
        p_values[:, members] = [adjust_holm(row[members], sizes[members[0]]) for row in p_values]
    is_significant, is_equivalent = p_values < alpha
    verdict = np.select(
        [is_significant & (gain > 0), is_significant & (gain < 0), is_equivalent],
        ["helps", "hurts", "equivalent"],
        "undecided",
    )
    note = np.select(
        [
            seeds == 0,
            (seeds == 1) & (min_seeds > 1),
            seeds < min_seeds,
            frame.get("lacks_permuted", False),
            frame["p"].isna(),
        ],
        [
            "no seed is complete",
            "one seed: any interval covers test examples only",
            f"a verdict needs {min_seeds} seeds",
            PERMUTED_MISSING,
            "the difference is the same in every seed and example, so it cannot be tested",
        ],
        "",
    )
    return frame.assign(
        p_adjusted=p_values[0], p_equivalent_adjusted=p_values[1], verdict=verdict, note=note
    )
