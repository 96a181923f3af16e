"""The results of a staged study: why contrasts stopped, and no summary of only selected cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.analysis.allocation import Allocation, count_first_seeds
from harness.analysis.comparisons import BASELINE
from harness.analysis.results import Results
from harness.analysis.variance import decompose_variance

STOPPED = "stopped: too little evidence in development scores that more seeds change its verdict"
CONTROL_SKIPPED = "not run: too little evidence in development scores that its arm helps"
CONTROL_STOPPED = "first seeds only: its control was run for a primary effect or another arm"


def apply_allocation(results: Results, allocation: Allocation) -> Results:
    """Return the `results` of a staged study, corrected for its `allocation`.

    Contrasts get a `stop_reason`, once the allocation is final. Cells continue because of their
    scores, so a summary of only those that did would be biased. Pooled effects that lack some of
    their controls are dropped, and the variance is decomposed on the first seeds.
    """
    comparisons, effects = results.comparisons, results.effects
    seed_count, counts = len(results.metadata.seeds), allocation.seed_counts
    is_continued = (counts == seed_count) | (not allocation.is_final)
    reasons = np.select(
        [is_continued, counts == 0, comparisons["is_control"]],
        ["", CONTROL_SKIPPED, CONTROL_STOPPED],
        STOPPED,
    )
    is_skipped, notes = reasons == CONTROL_SKIPPED, comparisons["note"]
    comparisons = comparisons.assign(
        stop_reason=reasons,
        note=notes.mask(is_skipped | (notes == ""), reasons),
        null_result=comparisons["null_result"].mask(is_skipped, ""),
    )
    is_control = effects["against"].isin(comparisons["against"][comparisons["is_control"]])
    return replace(
        results,
        comparisons=comparisons,
        effects=effects[effects["is_whole"] | ~is_control].reset_index(drop=True),
        variance=decompose_variance(_cut_to_first_seeds(comparisons, seed_count)),
    )


def _cut_to_first_seeds(comparisons: pd.DataFrame, seed_count: int) -> pd.DataFrame:
    is_single = comparisons["arms"].map(len) == 1
    rows = comparisons[is_single & ~comparisons["is_synthetic"]]
    rows, count = rows[rows["against"] == BASELINE], count_first_seeds(seed_count)
    gains = [values[:count] for values in rows["gains"]]
    return rows.assign(
        gains=gains,
        seeds=list(map(len, gains)),
        seed_variance=[np.var(g, ddof=1) / len(g) if len(g) > 1 else np.nan for g in gains],
    )
