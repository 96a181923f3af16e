"""The inputs of the signals that read surprisal, and their requests."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.data.requests import InputRequest
from harness.gaze.requests import ViewRequest, ViewUnavailableError
from harness.gaze.surprisal import Surprisal
from harness.gaze.views import TokenView
from harness.hashing import compute_checksum
from harness.registries.measures import split_measures

if TYPE_CHECKING:  # methods import this module, and need no table parsers
    from harness.gaze.view_cache import ViewCache

DEFAULT_SURPRISAL_MODEL = "openai-community/gpt2"
CORPUS_COLUMN = "corpus"
"""The value of `surprisal_model` that selects the corpus's own surprisal column."""
SURPRISAL_ARRAY = "bits"
"""The array of a `SurprisalRequest`'s result: the surprisal of each word of its corpus."""
_MODEL_ROLE_PREFIX = "surprisal_"


@dataclass(frozen=True)
class SurprisalRequest(InputRequest):
    """The surprisal of every word of one `corpus`, under the causal language model `model`."""

    corpus: str
    model: str


@dataclass(frozen=True)
class TokenValuesRequest(InputRequest):
    view: ViewRequest
    reads_column: bool
    """Whether the corpus's own surprisal is required."""


@dataclass(frozen=True, eq=False)
class TokenValues:
    """Each token's mean value, and where to find its surprisal."""

    view: TokenView
    train_words: np.ndarray
    """For each training token, its index in the concatenated words of the pooled corpora."""
    held_out_words: np.ndarray
    column: Surprisal | None
    """The corpus's own surprisal, if it was requested."""

    @cached_property
    def checksum(self) -> str:
        words = self.train_words, self.held_out_words
        return compute_checksum(self.view.checksum, *words, *(self.column or ()))


def list_surprisal_requests(view: ViewRequest, model: str) -> dict[str, InputRequest]:
    """Return the requests, by role, that give the surprisal of the tokens of `view`."""
    values = replace(view, view="mean", level="token", bins="quantile", target="continuous")
    requests: dict[str, InputRequest] = {
        "token_values": TokenValuesRequest(values, model == CORPUS_COLUMN)
    }
    if model != CORPUS_COLUMN:
        for index, name in enumerate(view.corpus.split("+")):
            requests[f"{_MODEL_ROLE_PREFIX}{index}"] = SurprisalRequest(name, model)
    return requests


def load_token_values(views: "ViewCache", request: TokenValuesRequest, task: str) -> TokenValues:
    """Return the prepared input of `request` for `task`.

    A word that the corpus's column has no value for gets the mean of the training words.

    Raises:
        ViewUnavailableError: The corpus lacks the measure, or a required surprisal column.
    """
    view = views.get_view(request.view, task)
    assert isinstance(view, TokenView)
    first_measure = split_measures(request.view.measure)[0]
    observed = views.get_observations(replace(request.view, measure=first_measure), task)
    is_training = np.repeat(observed.training_sentences, observed.text.lengths)
    column = None
    if request.reads_column:
        values = observed.surprisal
        if values is None or not np.isfinite(values[is_training]).any():
            raise ViewUnavailableError(f"{request.view.corpus} has no surprisal column")
        is_known = np.isfinite(values)
        # Rounded, so that summation order cannot change the checksum.
        filled = np.where(is_known, values, values[is_known & is_training].mean().round(6))
        column = Surprisal(filled[is_training], filled[~is_training])
    words = observed.source_words
    return TokenValues(view, words[is_training], words[~is_training], column)


def get_surprisal(inputs: Mapping[str, Any]) -> Surprisal:
    """Return the surprisal in `inputs`, which has the roles of `list_surprisal_requests`."""
    tokens: TokenValues = inputs["token_values"]
    if tokens.column is not None:
        return tokens.column
    tables: list[np.ndarray] = []
    while (role := f"{_MODEL_ROLE_PREFIX}{len(tables)}") in inputs:
        tables.append(inputs[role].arrays[SURPRISAL_ARRAY])
    by_word = np.concatenate(tables).astype(float)
    return Surprisal(by_word[tokens.train_words], by_word[tokens.held_out_words])
