"""Views of reading measures, at token level and at type level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.data.text import Text, strip_punctuation
from harness.gaze.bins import BIN_COUNT, TIE_TOLERANCE, assign_bins
from harness.gaze.layout import DEFAULT_LAYOUT, RowLayout, build_continuous_rows
from harness.gaze.layout import normalize_rows as normalize_rows
from harness.gaze.requests import ViewRequest, ViewUnavailableError
from harness.gaze.standardization import Observations
from harness.hashing import compute_checksum
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import get_measure


@dataclass(frozen=True, eq=False)
class TokenView:
    """The number of each token's values in each bin: [tokens, 6].

    A local view has one value per reader. A global view, such as the median, has one in total.
    Several measures, or a continuous target, have the columns of `layout` instead.
    """

    text: Text
    counts: np.ndarray
    held_out_text: Text
    held_out_counts: np.ndarray
    layout: RowLayout = DEFAULT_LAYOUT

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(
            self.text.checksum,
            self.counts,
            self.held_out_text.checksum,
            self.held_out_counts,
            *self.layout.get_checksum_parts(),
        )


@dataclass(frozen=True, eq=False)
class TypeView:
    """The weight of each bin, from 0 to 1, for each word type of the training texts: [types, 6].

    Several measures, or a continuous target, have the columns of `layout` instead.
    """

    text: Text
    slots: np.ndarray
    layout: RowLayout = DEFAULT_LAYOUT

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.text.checksum, self.slots, *self.layout.get_checksum_parts())

    @cached_property
    def _indices(self) -> list[tuple[Callable[[str], str], dict[str, int]]]:
        """Each normalization of `look_up`, with the row of each normalized form."""
        rare_first = np.argsort(self.text.type_counts, kind="stable").tolist()
        indices: list[tuple[Callable[[str], str], dict[str, int]]] = []
        for normalize in (str, str.lower, _strip_and_lower):
            entries = {normalize(self.text.forms[row]): row for row in rare_first}
            entries.pop("", None)
            indices.append((normalize, entries))
        return indices

    def look_up(self, text: Text) -> np.ndarray:
        """Return the row of `slots` for each token of `text`. An unknown word has all zeros.

        A word is matched as written, then in lower case, then without outer punctuation. If several
        types match, the most frequent is used.
        """
        rows = np.full(len(text.forms), -1)
        for normalize, entries in self._indices:
            for index in np.flatnonzero(rows < 0):
                rows[index] = entries.get(normalize(text.forms[index]), -1)
        return np.where(rows[:, None] >= 0, self.slots[rows], 0)[text.tokens]


View = TokenView | TypeView


def _strip_and_lower(form: str) -> str:
    return strip_punctuation(form).lower()


def build_view(observed: Observations, request: ViewRequest) -> View:
    """Aggregate and bin `observed` as `request` specifies, or raise ViewUnavailableError."""
    text, layout = observed.text, RowLayout(request.target)
    training_words = np.repeat(observed.training_sentences, text.lengths)
    training_text = text.select(np.flatnonzero(observed.training_sentences))
    if request.level == "token":
        rows = _build_rows(observed, np.arange(len(text.tokens)), training_words, request)
        held_out_text = text.select(np.flatnonzero(~observed.training_sentences))
        return TokenView(
            training_text, rows[training_words], held_out_text, rows[~training_words], layout
        )

    type_of_word = np.full(len(text.tokens), -1)
    type_of_word[training_words] = training_text.tokens
    rows = _build_rows(observed, type_of_word, training_text.type_counts, request)
    if request.bins == "paper" and not layout.is_continuous:
        return TypeView(training_text, (rows > 0).astype(np.float32))
    return TypeView(training_text, layout.normalize(rows), layout)


def join_views(views: Sequence[View]) -> View:
    """Return one view with the blocks of `views`, which have the same texts, level and target."""
    first = views[0]
    layout = replace(first.layout, measure_count=sum(view.layout.measure_count for view in views))
    joined = replace_rows(replace(first, layout=layout), np.hstack(list(map(get_rows, views))))
    if isinstance(joined, TypeView):
        return joined
    held_out = [view.held_out_counts for view in views if isinstance(view, TokenView)]
    return replace(joined, held_out_counts=np.hstack(held_out))


def get_rows(view: View) -> np.ndarray:
    """Return the rows of the training tokens or types of `view`."""
    return view.counts if isinstance(view, TokenView) else view.slots


def get_row_weights(view: View) -> np.ndarray:
    """Return the number of training tokens that each of `get_rows` stands for."""
    return np.ones(len(view.counts)) if isinstance(view, TokenView) else view.text.type_counts


def replace_rows(view: View, rows: np.ndarray) -> View:
    """Return `view` with `rows` for its training tokens or types."""
    return replace(view, counts=rows) if isinstance(view, TokenView) else replace(view, slots=rows)


def list_lowercase_forms(text: Text) -> list[str]:
    """Return each type of `text` in lower case and without attached punctuation."""
    return [form.lower() for form in text.bare_forms]


def _build_rows(
    observed: Observations, item_of_word: np.ndarray, weights: np.ndarray, request: ViewRequest
) -> np.ndarray:
    """Return the bin counts or the continuous row of each item, which is a token or a type.

    `item_of_word` is -1 for a word to ignore. `weights` is each item's training frequency.
    """
    aggregation = AGGREGATIONS[request.view]
    items = item_of_word[observed.word]
    is_used = items >= 0
    items, z = items[is_used], observed.z[is_used]
    if aggregation.reduce is None:
        if request.target == "continuous":
            raise ViewUnavailableError(
                f"has no continuous {request.view}: the squared error on each reader's value is "
                "that on their mean, plus a constant"
            )
        if observed.local_bins is None:
            bins = assign_bins(z, request.bins, (weights > 0)[items])
        else:
            bins = observed.local_bins[is_used]
        return _count_bins(items, bins, len(weights))

    # As categories, the items need no hashing, and one with no value is kept.
    groups = pd.Categorical.from_codes(items, range(len(weights)), validate=False)
    values = aggregation.reduce(pd.Series(z, copy=False).groupby(groups, observed=False))
    training_values = values[weights > 0]
    if training_values.count() < 2:
        raise ViewUnavailableError(
            f"has too few {request.measure} values a word for the {request.view}"
        )
    if request.target == "continuous":
        # A null duration is a word that nobody fixated. Any other null is a missing value.
        is_duration = get_measure(request.measure).kind == "duration"
        null_value = training_values.min() if is_duration else training_values.mean()
        return build_continuous_rows(values.fillna(null_value).to_numpy()[:, None], weights)
    if request.bins == "paper" and not aggregation.is_z_score:
        sd = training_values.std()
        values = (values - training_values.mean()) / (sd if sd > TIE_TOLERANCE else 1)
    bins = assign_bins(values.to_numpy(), request.bins, weights)
    return _count_bins(np.arange(len(weights)), bins, len(weights))


def _count_bins(items: np.ndarray, bins: np.ndarray, item_count: int) -> np.ndarray:
    counts = np.bincount(items * BIN_COUNT + bins, minlength=item_count * BIN_COUNT)
    return counts.reshape(-1, BIN_COUNT).astype(np.float32)
