"""The Method section's description of training, and its table of hyperparameters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from harness.analysis.results import CORE_AXES
from harness.reports.document import Table, TableCell, cite_source, refer_to_table
from harness.reports.formatting import FormattedResults, join_words
from harness.reports.method.phrases import format_name, uses_generator
from harness.reports.names import list_values

TABLE_NAME = "hyperparameters"
TITLES = {
    "optimiser": "Optimizer",
    "vector_learning_rate": "Learning rate of word vectors",
    "schedule": "Learning rate schedule",
    "min_epoch_steps": "Minimum steps per epoch",
    "validate_every": "Maximum steps between validations",
    "patience": "Early stopping patience",
    "clip": "Gradient norm limit",
    "warmup_ratio": "Warm-up fraction",
    "hidden": "Hidden units per direction",
    "char_width": "Character embedding size",
    "vectors": "Word vectors",
    "update_vectors": "Word vectors are updated",
    "noise": "Noise SD",
    "max_tokens": "Maximum tokens per example",
    "lora_rank": "LoRA rank",
    "lora_alpha": "LoRA alpha",
    "lora_dropout": "LoRA dropout",
    "lora_targets": "LoRA target modules",
    "prediction_width": "Extra inputs per predicted measure",
    "predictor_epochs": "Maximum epochs of the predictor",
    "lambda": "Loss weight λ",
    "ratio": "Gaze words per task word",
    "gaze_passes": "Maximum passes over the gaze corpus",
    "gaze_layer": "Layer of the gaze head",
    "lexicon_width": "Gaze embedding size",
    "trim_start": "Fixations before a trial's start are dropped",
    "strength": "Strength of the planted control",
    "placement": "Layer of the reordering",
    "eda_count": "Augmented copies per example",
}
"""The title of each axis whose name is not one."""
VALUE_LEGENDS = {
    **dict.fromkeys(
        [("generator_seed", "rotate"), ("predictor_seed", "rotate")],
        "rotate: the study's seeds cycle through several models, trained with different seeds.",
    ),
    ("ratio", "paper"): "paper: each pass over the task reads the whole gaze corpus.",
}
"""The definition of each value that is a keyword, by its axis and value."""
PROSE_AXES = {*CORE_AXES, "dev_size", "early", "readers", "surprisal_model"} - {"lambda"}
"""The axes that the section's prose describes."""
EXPLANATORY_AXES = ("encoder", "task", "k", "method", "adapter", "measure", "predictor_encoder")
"""The axes on which a hyperparameter's default can depend."""
MAX_LISTED_VALUES, MAX_LISTED_CONDITIONS = 10, 2


def describe_training(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the optimizers and the model selection of `report`."""
    cells, metadata = report.results.cells, report.metadata
    adam = f"Adam {cite_source('kingma-ba-2015-adam')}"
    if any(list_values(cells, "weight_decay")):
        adam += f" with decoupled weight decay {cite_source('loshchilov-hutter-2019-decoupled')}"
    names = (adam if name == "adam" else "SGD" for name in list_values(cells, "optimiser"))
    yield f"Models are trained with {join_words(names, 'or')}."
    if any(list_values(cells[cells["optimiser"] == "adam"], "update_vectors")):
        yield "With Adam, word vectors are updated by Adagrad."
    yield f"{refer_to_table(TABLE_NAME)} gives the hyperparameters."
    yield "Each run is tested at the checkpoint with the best development score."
    tuned = cells[cells["tuned"].notna() & (cells["choices"].map(lambda c: len(set(c))) > 1)]
    if len(tuned):
        yield (
            "A hyperparameter with several candidates, shown in braces, is selected on development "
            "data within each seed. The arm's reference is then the best of equally many runs."
        )
    if metadata.searched_axes:
        titles = (_format_title(axis).lower() for axis in metadata.searched_axes)
        yield (
            f"A prior search on development data, with equally many trials for each cell, selected "
            f"these for each cell: {join_words(titles)}."
        )


def build_hyperparameter_table(report: FormattedResults) -> Table:
    """Return every setting of `report`'s cells, grouped by the encoders or methods that have it."""
    settings = _collect_settings(report)
    groups = defaultdict(list)
    for axis in settings.columns.difference(list(PROSE_AXES), sort=False):
        columns = settings.columns.intersection([axis, *EXPLANATORY_AXES])
        rows = settings.loc[settings[axis].notna(), columns].drop_duplicates()
        if len(rows):
            groups[_format_group(report, settings, rows)].append(
                [_format_title(axis), _format_values(report, rows, axis)]
            )
    body: list[Sequence[TableCell | str]] = []
    for title in sorted(groups, key=lambda title: title != "All runs"):
        body += [[TableCell([title], fill="band", span=2)], *groups[title]]
    legend = [
        text
        for (axis, value), text in VALUE_LEGENDS.items()
        if value in list_values(settings, axis)
    ]
    if any(value.count("{") for rows in groups.values() for _, value in rows):
        legend.append("Values in braces are candidates, selected on development data in each seed.")
    header = [["Hyperparameter", "Value"]]
    return Table(TABLE_NAME, "Hyperparameters.", header, body, 2, list(dict.fromkeys(legend)))


def _collect_settings(report: FormattedResults) -> pd.DataFrame:
    """Return each cell's settings, with a tuple of the candidates for its tuned axis."""
    cells, metadata = report.results.cells, report.metadata
    settings = cells.reindex(columns=list(metadata.setting_axes)).astype(object)
    for axis, rows in cells.groupby("tuned"):
        candidates = rows["choices"].map(lambda choices: tuple(dict.fromkeys(choices)))
        settings[axis] = candidates.combine_first(settings.get(axis, candidates))
    if metadata.predictor_learning_rates:
        rates = settings["predictor_learning_rate"]
        resolved = settings["predictor_encoder"].map(metadata.predictor_learning_rates)
        settings["predictor_learning_rate"] = rates.mask(rates == "auto", resolved)
    # Every cell has these settings, but only some use them.
    updates_vectors = cells.reindex(columns=["update_vectors"])["update_vectors"].isin([True])
    has_fixations = any(corpus.fixations for corpus in metadata.corpora.values())
    is_sentence = cells["task"].map(lambda task: metadata.tasks[task].kind != "tagging")
    masks = {"vector_learning_rate": updates_vectors, "max_tokens": is_sentence}
    masks["trim_start"] = pd.Series(has_fixations, cells.index)
    masks["pooling"] = is_sentence & ("attention" in list_values(cells, "pooling"))
    masks |= {axis: uses_generator(cells) for axis in settings if str(axis).startswith("generator")}
    for axis in masks.keys() & set(settings):
        settings[axis] = settings[axis].where(masks[axis])
    return settings


def _format_title(axis: str) -> str:
    return TITLES.get(axis, axis.replace("_", " ").capitalize())


def _format_group(report: FormattedResults, settings: pd.DataFrame, rows: pd.DataFrame) -> str:
    """Return the title of the cells `rows` among `settings`: their encoders, or their methods."""
    axis = "encoder" if (rows["method"] == "none").any() else "method"
    values = list_values(rows, axis)
    if axis == "encoder" and len(values) == settings["encoder"].nunique():
        return "All runs"
    return join_words(_format_condition(report, axis, value) for value in values)


def _format_values(report: FormattedResults, rows: pd.DataFrame, axis: str) -> str:
    """Return the values of `axis` in `rows`, each with its condition if a few axes determine it."""
    texts = rows[axis].map(lambda value: _format_value(report, axis, value))
    distinct = list(texts.unique())
    if len(distinct) == 1:
        return str(distinct[0])
    if len(distinct) > MAX_LISTED_VALUES:
        return f"{len(distinct):,} values, which runs.csv lists"
    axes = [name for name in EXPLANATORY_AXES if name in rows and name != axis]
    for names in (names for count in (1, 2) for names in combinations(axes, count)):
        table = rows[list(names)].assign(text=texts).drop_duplicates()
        unconditioned = table["text"][table.isna().any(axis=1)].unique()  # cells that lack an axis
        if table.duplicated(list(names)).any() or len(unconditioned) > 1:
            continue
        conditions = defaultdict(list)
        for *values, text in table.dropna().itertuples(index=False):
            items = zip(names, values, strict=True)
            conditions[text].append(" with ".join(_format_condition(report, *i) for i in items))
        commonest = max(distinct, key=lambda text: (text in unconditioned, len(conditions[text])))
        if len(unconditioned) or len(conditions[commonest]) > MAX_LISTED_CONDITIONS:
            conditions[commonest] = ["otherwise"]
            distinct.sort(key=lambda text: text == commonest)
        return "; ".join(f"{text} ({', '.join(conditions[text])})" for text in distinct)
    return f"{join_words(distinct, 'or')}, by arm"


def _format_value(report: FormattedResults, axis: str, value: Any) -> str:
    if isinstance(value, tuple):
        texts = [_format_value(report, axis, candidate) for candidate in value]
        return texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"
    if isinstance(value, bool):
        default = "yes" if value else "no"
    else:
        default = f"{value:g}" if isinstance(value, float) else format_name(report, axis, value)
    return report.metadata.get_display_name(axis, value, default)


def _format_condition(report: FormattedResults, axis: str, value: Any) -> str:
    metadata, default = report.metadata, format_name(report, axis, value)
    if axis == "task":
        default = metadata.tasks[value].title
    elif axis == "k":
        default = "full data" if value == "full" else f"K = {value:,}"
    elif axis == "adapter":
        default = "no adapter" if value == "none" else "LoRA"
    elif (axis, value) == ("method", "none"):
        default = "baseline"
    return metadata.get_display_name(axis, value, default)
