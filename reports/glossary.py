"""The glossary: definitions of the terms and axis values that a study uses."""

from collections.abc import Iterator

import pandas as pd

from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import get_measure, split_measures
from harness.reports.formatting import FormattedResults, join_words
from harness.reports.names import (
    format_encoder_names,
    format_setting,
    list_values,
    split_reader_selection,
)

METHOD_DEFINITIONS = {
    "auxiliary": "the model also learns to predict gaze on the corpus's text",
    "lexicon": "each word type's gaze in the corpus is an extra input",
    "predicted": "gaze that a model predicts for the task's text is an extra input",
    "attention": "the attention that pools a sentence's words is also trained to match gaze",
    "scanpath": "the model also solves its task in the order of simulated fixations",
    "eda": "more examples, made by editing words, with no gaze",
}
CONTROL_DEFINITIONS = {
    "permuted": "the same gaze values, shuffled among words",
    "surface": "the gaze values reassigned by word length and frequency",
    "surprisal": "the gaze values reassigned by word length, frequency and surprisal",
    "permuted_residual": "the same residuals, shuffled among words",
}
SCANPATH_CONTROL_DEFINITIONS = {
    "permuted": "the same fixations, shuffled",
    "surface": "jumps that ignore the words",
    "random": "all tokens in random order",
    "linear": "every word once, left to right",
    "untrained": "a generator that has seen no gaze",
}
VALUE_DEFINITIONS = {
    ("signal", "residual"): "the part of gaze that length, frequency and surprisal do not explain",
    ("target", "continuous"): "gaze is a real number, not a bin",
    ("adapter", "lora"): "low-rank adapters are trained, and the encoder's weights are frozen",
    ("pooling", "attention"): "a sentence is the attention-weighted mean of its words",
}
"""The values that are defined whenever a study uses them."""
VARIANT_DEFINITIONS = {
    ("bins", "paper"): "gaze is cut at fixed SDs",
    ("bins", "quantile"): "gaze is cut into five equal shares",
}
"""The values that are defined only if their axis varies."""


def build_glossary(report: FormattedResults) -> Iterator[str]:
    """Yield a paragraph on the terms of the study `report`, and one on its axis values."""
    cells = report.results.cells
    terms = ["An arm is a model trained with one method, and the baseline is that model with none."]
    if report.contrasts["is_control"].any():
        terms.append("A control is an arm with its gaze replaced.")
    terms.append("A contrast's gain is an arm's test score minus its reference's, out of 100.")
    if (report.contrasts["null_result"] != "").any():
        terms.append("A null result is an undecided or equivalent contrast.")
    if (cells["k"] != "full").any():
        terms.append("K is the number of labelled training examples.")
    yield " ".join(terms)
    entries = [
        f"{format_setting(report.metadata, axis, value)}: {definition}."
        for axis, value, definition in _list_definitions(cells)
    ]
    entries += [
        f"{name}: a decoder LM, which reads from left to right."
        for name in format_encoder_names(report.metadata, pd.Series(report.metadata.decoders))
    ]
    if entries:
        yield " ".join(entries)


def _list_definitions(cells: pd.DataFrame) -> Iterator[tuple[str, object, str]]:
    for name, definition in METHOD_DEFINITIONS.items():
        if name in list_values(cells, "method"):
            yield "method", name, definition
    for name in dict.fromkeys([*CONTROL_DEFINITIONS, *SCANPATH_CONTROL_DEFINITIONS]):
        substitutes = {
            (SCANPATH_CONTROL_DEFINITIONS if method == "scanpath" else CONTROL_DEFINITIONS).get(
                name
            )
            for method in cells["method"][cells["signal"] == name]
        }
        if texts := sorted(filter(None, substitutes), reverse=True):
            yield "signal", name, f"a control with {', or '.join(texts)}"
    for measure in list_values(cells, "measure"):
        yield "measure", measure, _define_measure(str(measure))
    for name, aggregation in AGGREGATIONS.items():
        if name in list_values(cells, "view"):
            yield "view", name, aggregation.description
    for (axis, value), definition in VALUE_DEFINITIONS.items():
        if value in list_values(cells, axis):
            yield axis, value, definition
    for (axis, value), definition in VARIANT_DEFINITIONS.items():
        if value in list_values(cells, axis) and len(list_values(cells, axis)) > 1:
            yield axis, value, definition
    for readers in list_values(cells, "readers"):
        _, count, draw = split_reader_selection(str(readers))
        sample = "a fixed sample" if draw else "a sample that the seed draws"
        if readers != "all":
            yield "readers", readers, f"the gaze of {sample if count else 'that group alone'}"


def _define_measure(measure: str) -> str:
    parts = [get_measure(name).description for name in split_measures(measure)]
    return parts[0] if len(parts) == 1 else f"{join_words(parts)}, used together"
