"""Input requests: the gaze views, scanpaths and raw times that a method can require."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

from harness.data.requests import InputRequest
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import ANY_MEASURE as ANY_MEASURE

Level = Literal["token", "type"]
Binning = Literal["quantile", "paper"]
EarlyDefinition = Literal["first_pass", "paper"]
Target = Literal["bins", "continuous"]
ALL_READERS = "all"


@dataclass(frozen=True)
class ViewRequest(InputRequest):
    corpus: str
    """A corpus, or several joined by `+`."""
    measure: str
    """A registered or custom measure, several joined by `+`, or `ANY_MEASURE`."""
    view: str
    """A key of `AGGREGATIONS`."""
    level: Level
    bins: Binning = "quantile"
    trim_start: bool = True
    early: EarlyDefinition = "first_pass"
    target: Target = "bins"
    readers: str = ALL_READERS
    """A value of the `readers` axis, which applies to each corpus of a pool."""


def list_view_requests(
    corpus: str, trim_start: bool = True, measures: Iterable[str] = ("early", "late", "total")
) -> list[ViewRequest]:
    """Return a request for every view, level and binning of each of `measures` in `corpus`."""
    axes = product(measures, AGGREGATIONS, get_args(Level), get_args(Binning))
    return [
        ViewRequest(corpus, measure, view, level, bins, trim_start)
        for measure, view, level, bins in axes
    ]


@dataclass(frozen=True)
class PathsRequest(InputRequest):
    corpus: str
    trim_start: bool = True
    readers: str = ALL_READERS


@dataclass(frozen=True)
class ReadingTimesRequest(InputRequest):
    """Each reader's unstandardized value of every measure. Its prepared input is `RawTimes`."""

    corpus: str
    """A corpus, or several joined by `+`."""
    trim_start: bool = True
    early: EarlyDefinition = "first_pass"
    readers: str = ALL_READERS


CorpusRequest = ViewRequest | PathsRequest | ReadingTimesRequest


class ViewUnavailableError(Exception):
    """The corpus lacks the data for a view. The message gives the reason."""
