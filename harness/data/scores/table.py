"""Reader and scorer of external results, given as a long table of scores or predictions."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from rapidfuzz.distance import Indel

from harness.analysis.metrics import (
    BEGIN,
    INSIDE,
    METRICS,
    GoldLabels,
    JackknifeScores,
    compute_mean_scores,
)
from harness.data.scores.checks import (
    apply_decimal_mark,
    check_grouping_columns,
    check_ignored_columns,
    check_score_scales,
    check_summary_rows,
    read_finite_numbers,
)
from harness.data.scores.labels import EncodedLabels, check_label_spelling, encode_labels
from harness.data.scores.lm_eval_logs import is_log_source, read_logs
from harness.data.scores.options import RUN_COLUMNS, InputOptions
from harness.data.scores.source_table import read_source_table
from harness.data.tables.header import normalize_column_name
from harness.data.tables.selection import Selection, format_header
from harness.data.tables.table import Table
from harness.data.tasks import spans
from harness.errors import InputError, format_suggestion

CONTROL_CODES = r"\x1b\[[0-9;]*[A-Za-z]|\x00"
"""ANSI escape sequences from terminal logs, and NUL padding from fixed-width exports."""


@dataclass(frozen=True)
class ScoredRun:
    task: str
    system: str
    seed: str
    scores: JackknifeScores
    is_constant: bool
    invalid_predictions: Counter[str]
    """The predictions that are not a label, with their counts."""
    draw: str
    """The name of a control's permutation, or ""."""


@dataclass(frozen=True)
class ScoreTable:
    runs: list[ScoredRun]
    used_columns: list[str]
    ignored_columns: list[str]
    notes: list[str]
    """A sentence for each reason that rows were dropped."""


def read_scores(
    source: Path | pd.DataFrame,
    metric: str | None,
    positive: str | None,
    *,
    has_controls: bool = False,
    lower_is_better: bool = False,
    options: InputOptions | None = None,
) -> ScoreTable:
    """Read and score each run of a long table.

    Args:
        source: A table file, a frame, or a directory of lm-evaluation-harness logs.
        metric: The metric of `label` and `prediction`, or None to read `score`.
        positive: The positive label of a binary metric.
        has_controls: Whether to read the optional column `draw`.
        lower_is_better: The direction that a log's metric must have.
        options: The column mapping, row filters and number format.

    Raises:
        InputError: If the table is incomplete, inconsistent or ambiguous.
    """
    options = options or InputOptions()
    if isinstance(source, Path) and is_log_source(source):
        source_table = read_logs(source, options, lower_is_better=lower_is_better)
    else:
        source_table = read_source_table(source, options)
    table, selection = source_table.table, options.selection
    suggestion = _suggest_misspelled_columns(table, RUN_COLUMNS)
    if "seed" not in table and "example" in table and not suggestion:
        table = table.assign(seed="0")  # each system has one run
    if missing := [column for column in RUN_COLUMNS if column not in table]:
        raise InputError(
            f"{table.path}, line 1: no column is named '{missing[0]}'. The header needs system "
            f"and seed.{suggestion} Name another with --column {missing[0]}=HEADER. "
            + format_header(table)
        )
    # Any other misspelled column fails later. A missed `unit` would silently narrow the intervals.
    checked_header = [name for name in table.header if not options.is_unchecked(name)]
    if suggestion := _suggest_misspelled_columns(replace(table, header=checked_header), ["unit"]):
        raise InputError(
            f"{table.path}:{suggestion} Pass --column unit=HEADER, or else --ignore HEADER."
        )
    if metric is not None and metric not in METRICS:
        raise InputError(f"'{metric}' is no metric. {format_suggestion(metric, METRICS)}")
    required: tuple[str, ...] = ("example", "label", "prediction") if metric else ("score",)
    if metric == "typed_span_f1":
        required += ("position",)
    if missing := [column for column in required if column not in table]:
        raise InputError(
            f"{table.path} has no '{missing[0]}' column. Give 'score', or else 'example', 'label' "
            f"and 'prediction' with --metric, which is one of: {', '.join(METRICS)}."
            + _suggest_misspelled_columns(table, missing)
            + f" Name another column with --column {missing[0]}=HEADER. {format_header(table)}"
        )
    if "position" in table and "example" not in table:
        raise InputError(
            f"{table.path} has a 'position' column and no 'example' column. Add 'example', or "
            f"pass --ignore position.{_suggest_misspelled_columns(table, ['example'])}"
        )
    optional = ("task", "example", "position", "unit") if "example" in table else ("task",)
    names_to_read = [*RUN_COLUMNS, *required, *optional, *(["draw"] if has_controls else [])]
    used = [name for name in table.cells if name in names_to_read]
    if unused := [name for name in selection.columns if name not in used]:
        raise InputError(
            f"--column {unused[0]}=... has no effect, as only {', '.join(used)} are read. Omit it, "
            "or check --metric and --control."
        )
    source_columns = selection.list_source_columns(used, table.header)
    ignored_names = [name for name in table.header if name and name not in source_columns]
    for name in options.unchecked_columns:
        if normalize_column_name(name) not in map(normalize_column_name, ignored_names):
            raise InputError(
                f"--ignore {name}: no unused column is so named. {format_header(table)}"
            )
    ignored = source_table.read_other_columns(_list_checked_columns(ignored_names, options))
    cells = table.cells[used].apply(
        lambda column: column.str.replace(CONTROL_CODES, "", regex=True)
    )
    table = replace(table, cells=cells)
    _check_complete_rows(table, selection)
    for name in {None: ["score"], "spearman": ["label", "prediction"]}.get(metric, []):
        table = apply_decimal_mark(table, name, options.decimal_mark)
    keys = {
        name: _normalize_names(table.parse_names(name))
        for name in ("seed", "example", "unit")
        if name in table
    }
    tasks = table.parse_names("task").str.normalize("NFC") if "task" in table else "all"
    table = table.assign(
        task=tasks, system=table.parse_names("system").str.normalize("NFC"), **keys
    )
    names = table.cells[["system", "task"]]
    first_spellings = names.apply(
        lambda column: column.groupby(
            _normalize_names(column).str.casefold().str.rstrip(".")
        ).transform("first")
    )
    table.raise_on_invalid_rows(
        (names != first_spellings).any(axis=1),
        lambda row: (
            f"'{row['system']}' or its task is spelled another way earlier. Use one spelling."
        ),
    )
    check_summary_rows(table)
    runs: list[ScoredRun] = []
    for _, rows in table.cells.groupby("task", sort=False):
        task_ignored = {name: values[rows.index] for name, values in ignored.items()}
        runs += _score_task_runs(replace(table, cells=rows), task_ignored, metric, positive)
    used_columns = []
    for name in used:
        sources = ", ".join(selection.list_source_columns([name], table.header))
        is_renamed = normalize_column_name(sources) not in ("", name)
        used_columns.append(f"{name} ({sources})" if is_renamed else name)
    notes = [f"{count:,} {note}." for note, count in table.notes.items()]
    return ScoreTable(runs, used_columns, ignored_names, notes)


def _list_checked_columns(names: Sequence[str], options: InputOptions) -> list[str]:
    """Return the ignored columns `names` that may divide, group or weight the examples."""
    # A score or a prediction that is not used describes a row, and does not group examples.
    return [
        name
        for name in names
        if normalize_column_name(name) not in ("", "score", "label", "prediction")
        and not options.is_unchecked(name)
    ]


def _check_complete_rows(table: Table, selection: Selection) -> None:
    """A tracker's export may list runs that never logged the system, the seed or the score."""
    for name in (name for name in (*RUN_COLUMNS, "score") if name in table):
        if (is_empty := table.cells[name] == "").any():
            column = next(iter(selection.list_source_columns([name], table.header)), name)
            raise InputError(
                f"{table.format_location(is_empty.idxmax())}: '{name}' is missing. Fill it in, "
                f"or drop such rows with --where {shlex.quote(f'{column}!=')}."
            )


def _suggest_misspelled_columns(table: Table, names: Sequence[str]) -> str:
    """Return a suggestion for each absent column in `names` that a header name nearly matches."""
    return "".join(
        f" It has '{source_column}'. Did you mean '{canonical}'?"
        for canonical in names
        for source_column in table.header
        if canonical not in table
        and (
            Indel.distance(normalize_column_name(source_column), canonical) == 1
            or sorted(normalize_column_name(source_column)) == sorted(canonical)
        )
    )


def _normalize_names(names: pd.Series) -> pd.Series:
    """Unify Unicode forms, and integers that a spreadsheet wrote with a zero fraction."""
    visible = names.str.normalize("NFKC").str.replace("[\u200b\ufeff]", "", regex=True)
    return visible.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _score_task_runs(
    table: Table, ignored: Mapping[str, pd.Series], metric: str | None, positive: str | None
) -> Iterator[ScoredRun]:
    cells = table.cells
    run, runs = pd.MultiIndex.from_frame(cells[list(RUN_COLUMNS)]).factorize()
    example = (
        pd.factorize(cells["example"], sort=True)[0]
        if "example" in table
        else np.zeros(len(cells), int)
    )
    position = table.parse_positions("position") if "position" in table else 0
    _, first, item = np.unique(example * 2**31 + position, return_index=True, return_inverse=True)
    table.raise_on_invalid_rows(
        pd.Series(run * len(first) + item).duplicated(),
        lambda row: (
            f"a second row for '{row['system']}', seed {row['seed']}, and this example. Keep one."
            + _suggest_misspelled_columns(table, ["task", "example", "position"])
            + (f" These columns are ignored: {', '.join(ignored)[:200]}." if ignored else "")
        ),
    )
    table.raise_on_invalid_rows(
        (np.bincount(run) < len(first))[run],
        lambda row: (
            f"'{row['system']}', seed {row['seed']}, lacks examples that other runs have. Add them."
        ),
    )
    check_ignored_columns(table, ignored)
    units = pd.factorize(cells["unit"])[0] if "unit" in table else example
    encoded: EncodedLabels | None
    if metric == "typed_span_f1":
        labels, values, encoded = _encode_spans(table, run * len(first) + item, example)
    else:
        labels, values, encoded = _parse_labels_and_values(table, metric, positive)
    table.raise_on_invalid_rows(
        (labels != labels[first][item]) | (units != units[first][item]),
        lambda row: (
            f"example '{row['example']}' has another label or unit on an earlier line. Make them "
            "agree."
        ),
    )
    grid = np.empty((len(runs), len(first)), values.dtype)
    grid[run, item] = values
    gold = GoldLabels(labels[first], np.diff(example[first], prepend=-1) != 0, units[first])
    if "example" in table and gold.unit_count < 2:
        raise InputError(
            f"{table.path}: task '{cells['task'].iloc[0]}' has one example or unit. Give more."
        )
    if "example" in table and "unit" not in table and ignored:
        outcomes = _get_outcomes(metric, labels, values)
        check_grouping_columns(table, ignored, example, outcomes, labels)
    if metric:
        scores = [METRICS[metric].jackknife(gold, row) for row in grid]
    else:
        scores = [
            compute_mean_scores(gold, row)
            if "example" in table
            else JackknifeScores(float(row[0]), np.zeros(0))
            for row in grid
        ]
        check_score_scales(table, pd.Series([run_scores.full_score for run_scores in scores], runs))
    invalid: list[Counter[str]] = [Counter() for _ in runs]
    is_constant = (grid == grid[:, :1]).all(axis=1) & bool(metric)
    if encoded:
        for index in np.flatnonzero(encoded.predictions >= encoded.class_count).tolist():
            invalid[run[index]][encoded.names[encoded.predictions[index]]] += 1
    draws = _normalize_names(cells["draw"]) if "draw" in table else pd.Series("", cells.index)
    run_draws = draws.groupby(run).first().to_numpy()
    table.raise_on_invalid_rows(
        draws != run_draws[run],
        lambda row: f"'{row['system']}', seed {row['seed']}, has another draw on an earlier line.",
    )
    for index, (system, seed) in enumerate(runs):
        yield ScoredRun(
            cells["task"].iloc[0],
            system,
            seed,
            scores[index],
            bool(is_constant[index]),
            invalid[index],
            run_draws[index],
        )


def _get_outcomes(metric: str | None, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a measure of each row's quality: its score, its correctness or its error."""
    if metric is None:
        return values
    return np.abs(values - labels) if metric == "spearman" else (values == labels).astype(float)


def _encode_spans(
    table: Table, sort_keys: np.ndarray, example: np.ndarray
) -> tuple[np.ndarray, np.ndarray, EncodedLabels]:
    """Encode the span tags. `sort_keys` orders the rows by run, example and position."""
    order, columns = sort_keys.argsort(), []
    sentences = np.split(order, np.flatnonzero(np.diff(example[order])) + 1)
    for column in ("label", "prediction"):
        tags = _normalize_names(table.parse_names(column)).to_numpy()
        if invalid := [tag for tag in pd.unique(tags) if not spans.parse_tag(tag)]:
            location = table.format_location(table.cells.index[tags == invalid[0]][0])
            raise InputError(f"{location}: '{invalid[0]}' is no span tag, such as O or B-PER.")
        iob2_tags = np.empty(len(tags), object)
        iob2_tags[order] = [tag for rows in sentences for tag in spans.convert_to_iob2(tags[rows])]
        columns.append(iob2_tags)
    # No tag has the type "-", so it stands for O.
    types = {tag: spans.get_span_type(tag) for tag in pd.unique(np.concatenate(columns))}
    types[spans.OUTSIDE] = "-"
    encoded = encode_labels(*(pd.Series(tags).map(types) for tags in columns))
    is_outside = [tags == spans.OUTSIDE for tags in columns]
    # Spelling is compared on the tokens where the label and the prediction both have a type.
    if (is_typed := ~(is_outside[0] | is_outside[1])).any():
        typed = replace(
            encoded, labels=encoded.labels[is_typed], predictions=encoded.predictions[is_typed]
        )
        check_label_spelling(table.filter_rows(is_typed), typed, "label's type")
    labels, predictions = (
        np.where(outside, 0, 2 * type_indices + np.where(pd.Series(tags).str.startswith("B"), 1, 2))
        for tags, type_indices, outside in zip(
            columns, (encoded.labels, encoded.predictions), is_outside, strict=True
        )
    )
    # O is a valid prediction even where no label is O.
    valid = np.where(is_outside[1], 0, encoded.predictions)
    return labels, predictions, replace(encoded, predictions=valid)


def _parse_labels_and_values(
    table: Table, metric: str | None, positive: str | None
) -> tuple[np.ndarray, np.ndarray, EncodedLabels | None]:
    if metric is None:
        return np.zeros(len(table.cells)), read_finite_numbers(table, "score"), None
    if metric == "spearman":
        return read_finite_numbers(table, "label"), read_finite_numbers(table, "prediction"), None
    if metric == "span_f1":
        gold, tags = (
            _normalize_names(table.parse_names(name)).str.casefold()
            for name in ("label", "prediction")
        )
        table.raise_on_invalid_rows(
            ~(gold.isin(["b", "i"]) & tags.isin(["b", "i"])),
            lambda row: (
                "span_f1 scores binary chunks. Use B and I as labels and predictions, or "
                "--metric typed_span_f1."
            ),
        )
        return np.where(gold == "b", BEGIN, INSIDE), np.where(tags == "b", BEGIN, INSIDE), None
    encoded = encode_labels(table.parse_names("label"), table.parse_names("prediction"))
    check_label_spelling(table, encoded)
    classes = encoded.names[: encoded.class_count]
    if metric == "macro_f1" and "position" in table and spans.is_span_tag_set(classes):
        raise InputError(f"{table.path}: {spans.MACRO_F1_ERROR}")
    if metric in ("accuracy", "macro_f1"):
        return encoded.labels, encoded.predictions, encoded
    positive_index = encoded.find_class(positive or ("1" if metric == "f1" else classes[-1]))
    if len(classes) > 2 or positive_index is None:
        raise InputError(
            f"{table.path}: {metric} needs two classes, one of them positive, and the labels are "
            f"{', '.join(classes[:5])}. Name the positive one with --positive, or for more "
            "classes pass --metric macro_f1."
        )
    labels = encoded.labels == positive_index
    is_valid = encoded.predictions < encoded.class_count
    # An invalid prediction counts as the incorrect class, so that abstaining gains nothing.
    predictions = np.where(is_valid, encoded.predictions == positive_index, ~labels)
    return labels.astype(int), predictions.astype(int), encoded
