"""The second test of each main effect, on the runs that are not degenerate."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from harness.analysis.comparisons import add_test_results
from harness.analysis.effects import build_pooled_effects
from harness.analysis.metrics import JackknifeScores
from harness.analysis.multiple_testing import add_verdicts
from harness.analysis.paired_differences import (
    ContrastStatistics,
    Pair,
    RunTable,
    compute_contrast_statistics,
)

DEPENDS_ON_DEGENERATE_RUNS = "its verdict does not hold without the degenerate runs"
HYPOTHESIS_COLUMNS = ["arms", "against", "margin", "family", "family_size", "like_cells"]


def confirm_on_converged_runs(
    effects: pd.DataFrame,
    statistics: Sequence[ContrastStatistics | None],
    arms: pd.DataFrame,
    axes: Sequence[str],
    table: RunTable,
    read_scores: Callable[[str], JackknifeScores],
    alpha: float,
) -> pd.DataFrame:
    """Return tested `effects` in which a main effect must also hold without degenerate runs.

    The second test leaves out each seed in which a pair has a degenerate run, and each of `arms`
    that loses over half of its seeds. The larger p-value counts. `converged_gain` is that test's
    gain. `statistics` is parallel to `effects`, and `axes` is as in `build_pooled_effects`.
    """
    is_affected = np.array([bool(item and item.has_degenerate_run) for item in statistics], bool)
    affected = effects[is_affected & (effects["kind"] == "main effect")]
    if affected.empty:
        return effects.assign(converged_gain=np.nan)
    converged_arms = _select_converged_arms(arms, table)
    terms = {
        (effect.name, effect.against): effect.terms
        for effect in build_pooled_effects(converged_arms, axes)
        if effect.kind == "main effect"
    }
    keys = list(zip(affected["name"], affected["against"], strict=True))
    testable = affected[[key in terms for key in keys]]
    converged = compute_contrast_statistics(
        [terms[key] for key in keys if key in terms], table, read_scores, exclude_degenerate=True
    )
    # A pair with under two converged seeds keeps its degenerate runs, and so confirms nothing.
    converged = [item if item and not item.has_degenerate_run else None for item in converged]
    second = add_test_results(testable[HYPOTHESIS_COLUMNS], converged, alpha)
    second = second.reindex(affected.index)
    second_p = second["p"].where(second["gain"] * affected["gain"] > 0)
    confirmed = effects.assign(converged_gain=second["gain"])
    for column, values in (("p", second_p), ("p_equivalent", second["p_equivalent"])):
        confirmed.loc[affected.index, column] = np.maximum(affected[column], values.fillna(1))
    confirmed = add_verdicts(confirmed, alpha)
    is_changed = (confirmed["verdict"] != effects["verdict"]) & effects.index.isin(affected.index)
    confirmed.loc[is_changed, "note"] = DEPENDS_ON_DEGENERATE_RUNS
    return confirmed


def _select_converged_arms(arms: pd.DataFrame, table: RunTable) -> pd.DataFrame:
    """Drop the `arms`, and the lambdas of each, that are degenerate in over half of their seeds."""

    def is_mostly_converged(pair: Pair) -> bool:
        return bool(
            2 * table.find_degenerate_seeds(pair).sum() <= table.find_complete_seeds(pair).sum()
        )

    lambdas = [
        [item for item in items if is_mostly_converged(item.fix_pair(pair))]
        for pair, items in zip(arms["pair"], arms["lambdas"], strict=True)
    ]
    return arms.assign(lambdas=lambdas)[list(map(is_mostly_converged, arms["pair"]))]
