"""The registry of aggregations over readers: the values of the `view` axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from pandas.api.typing import SeriesGroupBy


@dataclass(frozen=True)
class Aggregation:
    description: str
    """Its definition in the report's glossary."""
    reduce: Callable[[SeriesGroupBy], pd.Series] | None
    """Maps z-scores, grouped by token or type with NaN for null, to one value per group.

    None makes a local view, which bins each reader's value separately.
    """
    is_z_score: bool = True
    """Whether the result is in z-score units. If not, `bins: paper` standardizes it first."""

    @property
    def is_local(self) -> bool:
        return self.reduce is None


AGGREGATIONS = {
    "mean": Aggregation("a view that averages the readers' values", methodcaller("mean")),
    "median": Aggregation("a view with the median of the readers' values", methodcaller("median")),
    "variance": Aggregation(
        "a view of how much readers differ", methodcaller("var"), is_z_score=False
    ),
    "union": Aggregation("a view that keeps each reader's own value", None),
}
