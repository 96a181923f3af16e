"""The gaze data section: bin distributions and the manipulation checks of each method."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from harness.registries.measures import get_measure
from harness.reports.document import Block, Figure, Heading, Table, build_prose, refer_to_figure
from harness.reports.figures.sentence import plot_sentence
from harness.reports.formatting import FormattedResults, format_number
from harness.reports.names import format_settings
from harness.reports.table_parts import build_table, format_axis_values
from harness.reports.tables import build_views_table


class Statistic(NamedTuple):
    header: str
    format_spec: str
    definition: str = ""


LABEL_AXES = (
    *("task", "k", "method", "corpus", "measure", "view"),
    *("signal", "bins", "target", "readers", "predictor_encoder"),
)
SURPRISAL_AXES = ("task", "corpus", "measure", "readers", "surprisal_model")
BIN_STATISTICS = {f"bin_{n}": Statistic(str(n), ".0f") for n in range(6)}
BIN_LEGEND = "Numbered columns: the percentage of words in each bin, from low to high."
HEAD_STATISTICS = {
    "gaze_dose": Statistic("Dose", ".3g", "gaze labels for each task label, before lambda"),
    "gaze_passes_done": Statistic("Passes", ".1f", "how often the corpus was read"),
    "gaze_train_loss": Statistic("Train loss", ".2f"),
    "gaze_loss": Statistic("Held-out loss", ".2f"),
    "gaze_accuracy": Statistic("Accuracy", ".1f", "the gaze head's, on held-out texts"),
    "majority_accuracy": Statistic("Majority", ".1f", "the accuracy of the commonest bin"),
    "surface_accuracy": Statistic("Surface", ".1f", "the accuracy of word length and frequency"),
    "gaze_head_advantage": Statistic(
        "Advantage", "z.2f", "the held-out loss of word length and frequency minus the gaze head's"
    ),
}
LEXICON_STATISTICS = {
    "coverage": Statistic("Coverage", ".0f", "the percentage of test words with an entry"),
    "unseen_covered_share": Statistic(
        "Unseen", ".1%", "the share of test words that have an entry and that training lacks"
    ),
}
PREDICTOR_STATISTICS = {
    "predictor_loss": Statistic("Loss", ".2f", "the predictor's, on held-out texts"),
    "predictor_surface_loss": Statistic("Surface loss", ".2f", "that of word length and frequency"),
    "predictor_advantage": Statistic("Advantage", "z.2f", "the surface loss minus the predictor's"),
}
SURPRISAL_STATISTICS = {
    "surface_r2": Statistic("Length and frequency", ".3f"),
    "surprisal_r2": Statistic("With surprisal", ".3f"),
}


def build_gaze_data_section(report: FormattedResults) -> Iterator[Block]:
    """Yield an example sentence, and the manipulation checks of `report`'s gaze arms."""
    views, cells = build_views_table(report.results), report.results.cells
    if views.empty:
        return
    yield Heading("The gaze data")
    views = views.combine_first(cells.reindex(views.index, columns=LABEL_AXES))
    is_lexicon, is_predicted = views["coverage"].notna(), views["method"] == "predicted"
    tables = {
        "gaze heads": (
            "Gaze as a training target: its bins over the corpus's training words, and how well "
            "the gaze head learns it.",
            views[~is_lexicon & ~is_predicted],
            HEAD_STATISTICS,
        ),
        "lexicons": (
            "Gaze lexicons: their bins over the test words that they cover, and their coverage.",
            views[is_lexicon],
            LEXICON_STATISTICS,
        ),
        "predictors": (
            "Gaze predictors: the bins of the corpus's training words, and the predictor's error.",
            views[is_predicted],
            PREDICTOR_STATISTICS,
        ),
    }
    for name, (caption, rows, statistics) in tables.items():
        yield from _build_table(
            report, name, caption, rows, BIN_STATISTICS | statistics, LABEL_AXES
        )
    if "surprisal_r2" in cells:
        caption = "Held-out R² of each word's mean gaze value, without and with surprisal."
        rows = cells.dropna(subset="surprisal_r2")
        yield from _build_table(
            report, "surprisal", caption, rows, SURPRISAL_STATISTICS, SURPRISAL_AXES
        )
    yield from _build_example_figure(report, views)


def _build_example_figure(report: FormattedResults, views: pd.DataFrame) -> Iterator[Block]:
    """Yield the example sentence, with those of its measures that `views` bin."""
    metadata, binned = report.metadata, set(views["measure"][views["bins"].notna()])
    example = metadata.example or {"measures": {}}
    measures = {
        metadata.get_display_name("measure", name): bins
        for name, bins in example["measures"].items()
        if name in binned and get_measure(name).kind == "duration"
    }
    if measures:
        caption = (
            f"One sentence of {metadata.get_display_name('corpus', example['corpus'])}, in bins "
            "cut at fixed SDs. A dot's area is the share of readers in that bin, and the line is "
            f"their mean. Source: {metadata.corpora[example['corpus']].credit}."
        )
        figure = plot_sentence(example | {"measures": measures})
        yield build_prose(f"{refer_to_figure('sentence')} shows how readers differ on a sentence.")
        yield Figure.from_matplotlib("sentence", caption, figure)


def _has_values(means: pd.DataFrame, column: str) -> bool:
    """A check whose value is 0 is a result, but a bin with no words is left out."""
    return bool(means[column].any() if column in BIN_STATISTICS else means[column].notna().any())


def _describe_loss(rows: pd.DataFrame) -> str:
    is_binned = rows["bins"].notna() & (rows["method"] != "attention")
    if is_binned.all():
        return "A loss is cross-entropy in nats."
    suffix = ", or for bins cross-entropy in nats" if is_binned.any() else ""
    return f"A loss is half the squared error{suffix}."


def _build_table(
    report: FormattedResults,
    name: str,
    caption: str,
    rows: pd.DataFrame,
    statistics: Mapping[str, Statistic],
    axes: Sequence[str],
) -> Iterator[Table]:
    """Yield a table of the mean `statistics` of `rows` by `axes`, unless there are no rows."""
    if rows.empty:
        return
    settings = rows.reindex(columns=axes)
    label_axes = [axis for axis in axes if axis == "corpus" or settings[axis].nunique() > 1]
    shared = settings.drop(columns=label_axes).filter(["task", "method", "measure", "view"])
    labels = format_settings(report.metadata, settings, label_axes)
    values = rows.reindex(columns=[*statistics, "near_constant"]).astype(float)
    means = values.groupby(pd.Series(labels, rows.index), sort=False).mean()
    used = {column: item for column, item in statistics.items() if _has_values(means, column)}
    records = [
        {"Gaze": f"{label} (near constant)" if row["near_constant"] > 0 else str(label)}
        | {
            item.header: format_number(row[column], item.format_spec)
            for column, item in used.items()
        }
        for label, row in means.iterrows()
    ]
    legend = [
        f"In all rows, {format_axis_values(report, shared.iloc[0].to_dict())}."
        if shared.size
        else "",
        BIN_LEGEND if used.keys() & BIN_STATISTICS else "",
        *(f"{item.header}: {item.definition}." for item in used.values() if item.definition),
        _describe_loss(rows) if any(column.endswith("loss") for column in used) else "",
        "Near constant: nine words in ten have one value." if means["near_constant"].any() else "",
    ]
    yield build_table(name, caption, records, 1, legend, file_name="views.csv")
