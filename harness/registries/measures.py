"""The registry of reading measures: the values of the `measure` axis."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

MeasureKind = Literal["duration", "count", "binary", "custom"]

DURATION_TOLERANCE = 5e-7
"""Durations that differ by fewer milliseconds are equal."""
SOURCE_COLUMNS = {
    "early": "first-pass times",
    "total": "total times",
    "first_fixation": "first-fixation durations",
    "go_past": "go-past times",
    "selective_go_past": "selective go-past times",
    "fixation_count": "fixation counts",
    "skip": "first-pass skips",
    "regression_in": "regressions",
}
"""The columns that a measure may read, each with its name in messages."""
ANY_MEASURE = "any"
"""Requests a view for its texts, which are the same for every measure that a corpus has."""
_KEY_COLUMNS = ("corpus", "reader", "group", "token", "word")
# `self` is not a valid keyword argument of `DataFrame.assign`.
_RESERVED_NAMES = {ANY_MEASURE, "all", "first_pass", "self", *_KEY_COLUMNS}


@dataclass(frozen=True)
class Measure:
    description: str
    """Its definition in the report's glossary."""
    required_columns: tuple[str, ...]
    """Keys of `SOURCE_COLUMNS`. A corpus that lacks one does not have the measure."""
    compute: Callable[[pd.DataFrame], pd.Series]
    """Maps a frame with a row per reader and word, with 0 for no fixation, to the measure."""
    kind: MeasureKind = "duration"
    """A `duration` is in milliseconds, and null unless positive. For the others, 0 is a value."""


def compute_late_time(times: pd.DataFrame) -> pd.Series:
    late = times["total"] - times["early"]
    # The rounding error of a sum is no second pass. Rounding all values would separate ties.
    return late.mask(late.abs() < DURATION_TOLERANCE, 0)


def compute_mean_fixation(times: pd.DataFrame) -> pd.Series:
    return times["total"] / times["fixation_count"].where(times["fixation_count"] > 0)


def _build_column_measure(column: str, description: str, kind: MeasureKind = "duration") -> Measure:
    return Measure(description, (column,), itemgetter(column), kind)


MEASURES = {
    "early": _build_column_measure("early", "the time on a word's first pass"),
    "late": Measure(
        "the time on a word after its first pass", ("early", "total"), compute_late_time
    ),
    "total": _build_column_measure("total", "all the time on a word"),
    "first_fixation": _build_column_measure(
        "first_fixation", "the duration of the first fixation of a word's first pass"
    ),
    "go_past": _build_column_measure(
        "go_past", "the time from the start of a word's first pass until a later word is fixated"
    ),
    "selective_go_past": _build_column_measure(
        "selective_go_past", "the time on a word before any later word is fixated"
    ),
    "mean_fixation": Measure(
        "the mean duration of the fixations on a word",
        ("total", "fixation_count"),
        compute_mean_fixation,
    ),
    "fixation_count": _build_column_measure(
        "fixation_count", "the number of fixations on a word, 0 included", "count"
    ),
    "skip": _build_column_measure(
        "skip", "whether a word has no first pass; its mean is the skipping rate", "binary"
    ),
    "regression_in": _build_column_measure(
        "regression_in", "whether a word is fixated directly after a later word", "binary"
    ),
}


def get_measure(name: str) -> Measure:
    """Return the registered measure `name`, or else the custom measure of that name."""
    if name in MEASURES:
        return MEASURES[name]
    return _build_column_measure(name, "a column of the corpus", "custom")


def split_measures(value: str) -> list[str]:
    """Return the names in a value of the `measure` axis, such as `early+late`."""
    return value.split("+")


def parse_measure(text: str) -> str:
    """Return the name of the registered or custom measure that `text` denotes.

    Raises:
        ValueError: `text` is no valid name, or is a likely typo of a registered one.
    """
    from rapidfuzz.distance import OSA

    name = text.strip().lower()
    if name in MEASURES:
        return name
    if similar := [other for other in MEASURES if OSA.distance(name, other) == 1]:
        raise ValueError(f"Did you mean '{similar[0]}'?")
    if name in _RESERVED_NAMES or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        reserved = ", ".join(sorted(_RESERVED_NAMES))
        raise ValueError(
            f"Use one of: {', '.join(MEASURES)}. A custom measure's name starts with a letter, has "
            f"at most 40 letters, digits and _, and is none of {reserved}."
        )
    return name


def parse_measures(text: str) -> str:
    """Return the measures that `text` joins by `+`, sorted. Raises as `parse_measure` does."""
    return "+".join(sorted(set(map(parse_measure, split_measures(text)))))
