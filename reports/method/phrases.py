"""Queries and phrases that the parts of the Method section share."""

import re
from pathlib import PurePath
from typing import Any

import pandas as pd

from harness.reports.document import cite_source
from harness.reports.formatting import FormattedResults, join_words
from harness.reports.names import list_values

MODEL_SOURCES = {
    r"(google-bert/)?bert-(base|large)-.*": "devlin-etal-2019-bert",
    r"google/bert_uncased_L-.*": "turc-etal-2019-well",
    r"(distilbert/)?distilbert-base-.*": "sanh-etal-2019-distilbert",
    r"(FacebookAI/)?roberta-(base|large)": "liu-etal-2019-roberta",
    r"(FacebookAI/)?xlm-roberta-(base|large)": "conneau-etal-2020-unsupervised",
    r"(openai-community/)?gpt2(-medium|-large|-xl)?": "radford-etal-2019-language",
    r"HuggingFaceTB/SmolLM2-.*": "allal-etal-2025-smollm2",
}
"""The bibliography key of each publisher's checkpoints, by a pattern of their full names."""


def uses_generator(cells: pd.DataFrame) -> pd.Series:
    """Return which `cells` sample scanpaths from a generator. Other controls ignore its axes."""
    return (cells["method"] == "scanpath") & ~cells["signal"].isin(["random", "linear", "surface"])


def format_name(report: FormattedResults, axis: str, value: Any) -> str:
    """Return the display name of `value`, or else `value` without a local path's directories."""
    return report.metadata.get_display_name(axis, value, _remove_directory(report, axis, value))


def _remove_directory(report: FormattedResults, axis: str, value: Any) -> str:
    """A paper must not show the author's home directory, unless only that tells values apart."""
    if not isinstance(value, str) or not value.startswith(("/", "~", ".")):
        return str(value)
    names = [PurePath(str(other)).name for other in list_values(report.results.cells, axis)]
    return PurePath(value).name if len(set(names)) == len(names) else value


def format_model(report: FormattedResults, axis: str, name: str) -> str:
    """Return the pretrained model `name`, with its display name and its citation if it has them."""
    title, checkpoint = format_name(report, axis, name), _remove_directory(report, axis, name)
    text = title if title == checkpoint else f"{title} (the checkpoint {checkpoint})"
    keys = [key for pattern, key in MODEL_SOURCES.items() if re.fullmatch(pattern, name)]
    return " ".join([text, *map(cite_source, keys)])


def format_models(report: FormattedResults, cells: pd.DataFrame, axis: str) -> str:
    """Return `format_model` of the values of `axis` in `cells`, as alternatives."""
    return join_words((format_model(report, axis, name) for name in list_values(cells, axis)), "or")
