"""Conditions under which the scores of a results table cannot be tested or pooled."""

import numpy as np
import pandas as pd

MAX_MAGNITUDE_RATIO = 5


def flag_stuck_runs(runs: pd.DataFrame, lower_is_better: bool) -> pd.Series:
    """Flag runs that repeat one score, as runs that collapse to a majority class do.

    A repeated score counts if all of a system's three or more runs have it, or if it is worse than
    the system's best by over 10% and by over five SDs of the task's most stable system.

    Args:
        runs: Completed runs, with `task`, `system` and `test_score`.
        lower_is_better: The direction of `test_score`.

    Returns:
        A boolean for each run.
    """
    scores = -runs["test_score"] if lower_is_better else runs["test_score"]
    keys = [runs["task"], runs["system"]]
    by_system = scores.groupby(keys)
    repeat_count = scores.groupby([*keys, scores]).transform("size")
    spread = scores.where(repeat_count == 1).groupby(keys).transform("std")
    noise = spread.groupby(runs["task"]).transform("min").fillna(0)
    best = by_system.transform("max")
    is_outlier = (repeat_count >= 2) & (best - scores > np.maximum(0.1 * best.abs(), 5 * noise))
    return is_outlier | ((repeat_count >= 3) & (repeat_count == by_system.transform("size")))


def have_common_scale(magnitudes: pd.Series) -> bool:
    """Return whether tasks, given the largest absolute score of each, appear to share a unit.

    They must all be within 0 to 1, all within 0 to 100, or all above, and of similar size.
    """
    ranges = np.searchsorted([1, 100], magnitudes)
    is_similar = magnitudes.max() <= MAX_MAGNITUDE_RATIO * magnitudes.min()
    return bool(len(set(ranges)) == 1 and is_similar)
