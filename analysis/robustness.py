"""Robustness of each view across settings: partial conjunction count, win rate and worst case."""

import numpy as np
import pandas as pd

from harness.analysis.multiple_testing import MIN_SEEDS, count_partial_conjunction


def compute_robustness(contrasts: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Return a row for each `group` and reference of the single-task `contrasts`.

    `helps_in_at_least` uses the two-sided `alpha` of a verdict, Bonferroni-corrected for the number
    of groups because readers select the best. `chance_better` is the win rate over seeds, with ties
    as half. `worst` is the index label of the row with the lowest gain.
    """
    rows, group_counts = [], contrasts.groupby("against")["group"].nunique()
    for (group, against), settings in contrasts.groupby(["group", "against"], sort=False):
        completed = settings[settings["seeds"] > 0]
        one_sided = np.where(settings["gain"] > 0, settings["p"] / 2, 1 - settings["p"] / 2)
        win_rates = [np.mean(np.sign(np.round(gains, 9)) + 1) / 2 for gains in completed["gains"]]
        rows.append(
            {
                "name": group,
                "against": against,
                "helps_in_at_least": count_partial_conjunction(
                    np.where(settings["seeds"] >= MIN_SEEDS, one_sided, 1),
                    alpha / (2 * group_counts[against]),
                ),
                "chance_better": np.mean(win_rates) if win_rates else np.nan,
                "worst": completed["gain"].idxmin() if win_rates else np.nan,
                "worst_gain": completed["gain"].min(),
            }
        )
    columns = ["name", "against", "helps_in_at_least", "chance_better", "worst", "worst_gain"]
    return pd.DataFrame(rows, columns=columns)
