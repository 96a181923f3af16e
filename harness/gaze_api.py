"""Predicting reading measures for a user's text, outside a sweep."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.data.corpora.sentences import find_sentence_starts
from harness.data.directory import DataDirectory
from harness.data.text import Text, compute_segment_positions
from harness.errors import InputError, format_suggestion
from harness.gaze.bins import BIN_COUNT
from harness.gaze.requests import ViewUnavailableError
from harness.methods.predicted import Predicted
from harness.predictor.table import predict_tokens
from harness.registries.measures import split_measures
from harness.study.axes import get_axis_parsers, validate_value
from harness.study.inputs import Inputs
from harness.study.loader import parse_option
from harness.sweep.prerequisites import resolve_input

TASK_AXES = ("signal", "strength", "surprisal_model", "prediction_width")
"""The axes of `method: predicted` that apply only in a study."""


def predict_gaze(
    text: str | Sequence[str],
    corpus: str = "auto",
    *,
    data: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Predict reading measures for each word of `text`.

    The predictor is trained on one CPU core at first use, and cached. Sweeps share the cache.

    Args:
        text: A text, which is split into sentences at punctuation, or a list of sentences. Words
            are separated by whitespace.
        corpus: The gaze corpus, several joined by `+`, or `auto` for those with fixations.
        data: The data directory, or None for the default.
        **settings: Axes of `method: predicted`, such as `measure="total"` or `predictor_encoder`.
            Unlike in a study, `target` defaults to `continuous`.

    Returns:
        A row for each word, with its 1-based `sentence` and `position`, the `word`, and a column
        for each measure, in SDs from the mean of the corpus's words. With `target="bins"`, the
        columns MEASURE_0 to MEASURE_5 have each bin's probability instead.

    Raises:
        InputError: `text` has no words, a setting is invalid, or the corpus lacks the measure.
    """
    directory = None if data is None else Path(data)
    return build_predictions(text, {**settings, "corpus": corpus}, directory)


def build_predictions(
    text: str | Sequence[str],
    settings: Mapping[str, Any],
    data: Path | None,
    on_epoch: Callable[[int, float], None] | None = None,
) -> pd.DataFrame:
    """Return `predict_gaze`'s result. `on_epoch` gets each epoch and loss of a new predictor."""
    sentences, directory = _split_sentences(text), DataDirectory(data, on_demand=True)
    method = _build_method({"target": "continuous", **settings}, directory)
    try:
        job = Inputs(directory).load_predictor(method.get_prediction_request(), None)
    except ViewUnavailableError as reason:
        raise InputError(f"The corpus {reason}. Use another corpus or other settings.") from None
    predictor = job.restore_predictor(resolve_input(job, on_epoch=on_epoch), job.inputs)

    columns = split_measures(method.measure)
    if method.target == "bins":
        columns = [f"{measure}_{index}" for measure in columns for index in range(BIN_COUNT)]
    tokens = Text.from_spaced_words(sentences)
    words = pd.DataFrame(
        {
            "sentence": np.repeat(np.arange(len(tokens)), tokens.lengths) + 1,
            "position": compute_segment_positions(tokens.lengths) + 1,
            "word": [word for sentence in sentences for word in sentence],
        }
    )
    values = predict_tokens(predictor.predict, tokens).astype(float)
    return pd.concat([words, pd.DataFrame(values, columns=columns)], axis=1)


def _split_sentences(text: str | Sequence[str]) -> list[list[str]]:
    if isinstance(text, str):
        if not (words := text.split()):
            raise InputError("The text has no words.")
        starts = np.flatnonzero(find_sentence_starts(pd.DataFrame({"word": words, "text": 0})))
        return [sentence.tolist() for sentence in np.split(np.array(words, object), starts[1:])]
    sentences = list(text)
    if not sentences:
        raise InputError("The text has no sentences.")
    for number, sentence in enumerate(sentences, start=1):
        if not (isinstance(sentence, str) and sentence.split()):
            raise InputError(f"Sentence {number} must be a string with words, got {sentence!r}.")
    return [sentence.split() for sentence in sentences]


def _build_method(settings: Mapping[str, Any], directory: DataDirectory) -> Predicted:
    valid_names = [axis for axis in get_axis_parsers(Predicted) if axis not in TASK_AXES]
    values = {}
    for name, value in settings.items():
        if name not in valid_names:
            suggestion = format_suggestion(name, valid_names)
            raise InputError(f"'{name}' is not a setting of the predictor. {suggestion}")
        first, *others = parse_option("The setting", f"{name}={value}")[1]
        if others:
            raise InputError(f"'{name}' takes one value, got {1 + len(others)}.")
        values[name] = validate_value(Predicted, name, first)
    if values["corpus"] == "auto":
        values["corpus"] = directory.get_default_scanpath_corpus()
    return Predicted(**values).resolve_for_seed(0)
