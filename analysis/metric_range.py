"""The limits that a metric's range sets on intervals and detectable gains."""

import numpy as np
import pandas as pd

from harness.analysis.metadata import Metadata

MAX_SCORE = 100
CORRELATIONS = ("matthews", "spearman")


def compute_max_gain[T: (float, pd.Series)](reference_score: T) -> T:
    """Return the largest gain over `reference_score` that the metric's range allows."""
    return MAX_SCORE - reference_score


def limit_to_metric_range(tests: pd.DataFrame, metadata: Metadata) -> pd.DataFrame:
    """Return `tests` without figures that scores out of 100 cannot reach.

    An interval ends at the largest possible gain. A `smallest_gain` above the distance from the
    reference's score to 100 becomes infinite. Scores in a user's own unit have no known range.
    """
    if not (metadata.tasks or (metadata.table and metadata.table.has_predictions)):
        return tests
    metrics = [task.metric for task in metadata.tasks.values()]
    metrics += [metadata.table.metric] if metadata.table else []
    is_signed = any(metric.lower().startswith(CORRELATIONS) for metric in metrics)
    min_score = -MAX_SCORE if is_signed else 0
    max_gain = max_loss = pd.Series(MAX_SCORE - min_score, tests.index, float)
    if "reference_score" in tests:
        max_gain, max_loss = (
            compute_max_gain(tests["reference_score"]),
            tests["reference_score"] - min_score,
        )
    if metadata.table and metadata.table.lower_is_better:
        max_gain, max_loss = max_loss, max_gain
    return tests.assign(
        low=tests["low"].clip(lower=np.minimum(-max_loss, tests["gain"])),
        high=tests["high"].clip(upper=np.maximum(max_gain, tests["gain"])),
        smallest_gain=tests["smallest_gain"].mask(tests["smallest_gain"] > max_gain, np.inf),
    )
