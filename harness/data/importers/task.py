"""Import a custom task from files or from a Hugging Face dataset."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.metrics import METRICS
from harness.data.tables.selection import Selection
from harness.data.tasks import relabeling, splitting, unspaced
from harness.data.tasks.custom import read_custom_task, write_custom_task
from harness.data.tasks.examples import Splits
from harness.data.tasks.hugging_face import open_sources
from harness.data.tasks.labels import METRICS_BY_KIND, infer_label_schema, infer_tag_schema
from harness.data.tasks.layouts import detect_layout
from harness.data.tasks.task import Task
from harness.errors import InputError, format_suggestion

MIN_TRAIN_SIZE_WITHOUT_DEV, MAX_LISTED_NAMES = 20, 20


def write_task(
    directory: Path,
    files: Sequence[Path],
    selection: Selection,
    *,
    kind: str | None = None,
    metric: str | None = None,
    positive: str | None = None,
    split: Sequence[str] = (),
    split_seed: int | None = None,
    test_fraction: float | None = None,
    relabel: Sequence[str] = (),
    label_names: str | None = None,
) -> list[str]:
    """Import `files` into the empty `directory`, read it back, and return summary lines.

    Args:
        files: A file per split, a single file, or a Hugging Face dataset.
        selection: The columns, rows and encoding.
        kind: The task kind. It is inferred if None, as are `metric` and the `positive` label.
        split: `SPLIT=NAME` options, which name the source of train, dev or test.
        split_seed: The seed that draws a test set of `test_fraction` from a single file.
        relabel: `OLD=NEW` options, which rename a label or a span type.
        label_names: The comma-separated names of the labels 0, 1, 2 and so on.

    Raises:
        InputError: An option or a file is invalid.
    """
    if kind is not None and kind not in METRICS_BY_KIND:
        raise InputError(
            f"--kind {kind} is not a task kind. {format_suggestion(kind, METRICS_BY_KIND)}"
        )
    options = splitting.SplitOptions.parse(split, split_seed, test_fraction)
    is_regression = kind == "regression" or metric in METRICS_BY_KIND["regression"]
    with open_sources(files, options) as paths:
        layout = detect_layout(paths["train"], selection, kind)
        splits = layout.read_splits(paths)
        class_names = [] if is_regression else relabeling.name_classes(splits, label_names)
        relabeling.rename_labels(splits, relabel)
        if len(splits) == 1:
            split_column, names_by_line = layout.read_split_column()
            if len(set(names_by_line.values())) > 1:
                splits["train"].layout += f"; splits from column {split_column}"
            splits = splitting.split_examples(splits["train"], names_by_line, options)
        layout.selection.check_options_matched()
        _normalize_and_validate(splits)
        if layout.is_tagging:
            if positive is not None:
                raise InputError("--positive is for classification, and these files tag words.")
            if layout.has_lists and not metric and not class_names:
                relabeling.reject_tag_indices(splits["train"])
            schema = infer_tag_schema(splits, metric)
        else:
            if class_names:
                kind = "classification"
                positive = relabeling.resolve_positive(class_names, positive, metric)
            schema = infer_label_schema(splits, kind, metric, positive)
            _segment_and_sort(splits)
    write_custom_task(directory, schema, splits)
    return _format_summary(read_custom_task(directory), splits)


def _segment_and_sort(splits: Splits) -> None:
    if any(map(unspaced.is_unspaced, splits.values())):
        for split in splits.values():
            split_count = unspaced.split_into_characters(split)
            split.notes["examples without spaces, cut into characters"] = split_count
    for split in splits.values():  # makes results independent of row order
        split.rows.sort(key=lambda row: (row.sentences, row.labels, row.unit))


def _normalize_and_validate(splits: Splits) -> None:
    for split in splits.values():
        split.compose_accents()
    _validate_splits(splits)


def _validate_splits(splits: Splits) -> None:
    seen: list[tuple[Path, list[list[list[str]]]]] = []
    for name, split in splits.items():
        min_size = MIN_TRAIN_SIZE_WITHOUT_DEV if name == "train" and "dev" not in splits else 2
        if len(split.rows) < min_size:
            raise InputError(
                f"{split.path}: {name} needs at least {min_size} examples, got {len(split.rows)}."
            )
        texts = sorted(row.sentences for row in split.rows)
        if other := next((path for path, other_texts in seen if other_texts == texts), None):
            raise InputError(
                f"{split.path} holds the same examples as {other}. Splits must differ."
            )
        seen.append((split.path, texts))
    test = splits["test"]
    if {row.unit for row in test.rows} == {test.rows[0].unit} != {""}:
        raise InputError(f"{test.path}: every example has one unit. The test needs two or more.")


def _format_summary(task: Task, splits: Splits) -> list[str]:
    noun = "pairs" if task.train.text.parts == 2 else "sentences"
    positive = f", with '{task.label_names[1]}' as positive" if task.metric == "f1" else ""
    lines = [
        f"{task.kind.capitalize()} of {noun}, scored by {METRICS[task.metric].title}{positive}."
    ]
    lines += [
        f"{name}: {len(split.rows):,} {noun} in {split.path.name}; {split.layout}."
        for name, split in splits.items()
    ]
    if task.dev is None:
        lines.append(f"dev: held out of train by each seed; {task.get_dev_size(None):,} at full K.")
    counts = Counter(splits["train"].list_labels())
    if task.kind == "regression":
        scores = sorted(map(float, counts))
        lines.append(f"Training scores run from {scores[0]:g} to {scores[-1]:g}.")
    else:
        labels = [f"{label} ({count:,})" for label, count in counts.most_common(MAX_LISTED_NAMES)]
        if len(counts) > len(labels):
            labels.append(f"and {len(counts) - len(labels):,} more")
        lines.append(f"Training labels: {', '.join(labels)}.")
    lines.append(f"The test has {task.test.gold.unit_count:,} independent units.")
    if task.caveat:
        lines.append(f"For the report: {task.caveat}.")
    return lines
