"""The equivalence margin of a comparison that averages over tasks."""

import math
from collections.abc import Iterable


def compute_mean_margin(margins: Iterable[float | None]) -> float | None:
    """Return the mean of the tasks' `margins`, or None if one of them is None, NaN or 0."""
    values = [margin or math.nan for margin in margins]
    mean = math.fsum(values) / len(values)
    return None if math.isnan(mean) else mean
