"""Storage of a custom task: task.json, and one JSON Lines file per split."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.files import find_file, read_credit, read_lines, require_file
from harness.data.languages import read_language
from harness.data.tasks import spans
from harness.data.tasks.examples import Example, Examples, Splits
from harness.data.tasks.labels import METRICS_BY_KIND, LabelSchema
from harness.data.tasks.overlap import describe_overlaps
from harness.data.tasks.pos import read_conllu_task
from harness.data.tasks.task import Split, Task
from harness.data.text import Text
from harness.errors import InputError

FORMAT = 1
METADATA_FILE = "task.json"
REMEDY = "Add the task again, with `harness data add --replace`."
_PARSE_ERRORS = (ValueError, KeyError, TypeError, RecursionError)


def is_custom_task(directory: Path) -> bool:
    """Return whether `directory` contains a custom task."""
    return bool(find_file(directory, METADATA_FILE, "train.conllu"))


def write_custom_task(directory: Path, schema: LabelSchema, splits: Splits) -> None:
    """Write `schema` to task.json and `splits` to JSON Lines files, in `directory`."""
    metadata = {
        "format": FORMAT,
        **schema._asdict(),
        "splits": {
            name: {
                "source": split.path.name,
                "examples": len(split.rows),
                "notes": {note: count for note, count in split.notes.items() if count},
            }
            for name, split in splits.items()
        },
    }
    text = json.dumps(metadata, indent=2, ensure_ascii=False)
    (directory / METADATA_FILE).write_text(text + "\n", encoding="utf-8", errors="replace")
    for name, split in splits.items():
        with (directory / f"{name}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            for row in split.rows:
                labels = list(map(float, row.labels)) if not schema.labels else row.labels
                entry = {"sentences": row.sentences, "labels": labels, "unit": row.unit}
                file.write(json.dumps(entry | {"line": row.lines[0]}, ensure_ascii=False) + "\n")


def read_custom_task(directory: Path) -> Task:
    """Read the task in `directory`. Raise InputError if it is corrupt or in a newer format."""
    path = find_file(directory, METADATA_FILE)
    task = _read_jsonl_task(path) if path else read_conllu_task(directory)
    caveat = "; ".join(filter(None, [task.caveat, *describe_overlaps(task)]))
    return replace(task, caveat=caveat, language=read_language(directory))


def _read_jsonl_task(path: Path) -> Task:
    schema, sizes, notes = _read_metadata(path)
    splits = {}
    for name, size in sizes.items():
        file = require_file(path.parent, f"{name}.jsonl", source=REMEDY)
        examples = _read_examples(file, schema)
        if len(examples.rows) != size or not size:
            raise InputError(f"{file} has {len(examples.rows):,} of {size:,} examples. {REMEDY}")
        splits[name] = _build_split(examples.rows, schema)
    credit, names = read_credit(path.parent), schema.labels
    if schema.kind == "regression":
        # The learning rates suit scores near 1, and Spearman's correlation ignores the scale.
        mean, sd = splits["train"].labels.mean(), splits["train"].labels.std() or 1
        splits = {
            name: replace(split, labels=((split.labels - mean) / sd).astype(np.float32))
            for name, split in splits.items()
        }
        credit += f", with scores standardised by the training mean {mean:.6g} and SD {sd:.6g}"
        names = ["standardised score"]
    return Task(
        path.parent.name,
        schema.kind,
        schema.metric,
        tuple(names),
        splits["train"],
        splits.get("dev"),
        splits["test"],
        credit,
        "; ".join(notes),
    )


def _read_metadata(path: Path) -> tuple[LabelSchema, dict[str, int], list[str]]:
    try:
        content = json.loads("\n".join(read_lines(path)))
        if content["format"] > FORMAT:
            raise InputError(
                f"{path} is in task format {content['format']}, and this version reads up to "
                f"{FORMAT}. Upgrade gaze-harness."
            )
        kind, metric, labels = (content[key] for key in LabelSchema._fields)
        if metric not in METRICS_BY_KIND[kind] or not _is_string_list(labels):
            raise ValueError(f"invalid metric {metric!r} or labels for kind {kind!r}")
        if len(set(labels)) < len(labels) or (metric in ("f1", "matthews") and len(labels) != 2):
            raise ValueError(f"invalid labels {labels} for metric {metric!r}")
        if metric == "typed_span_f1" and labels != spans.build_label_names(labels):
            raise ValueError("labels must be O, then B and I of each span type")
        names = ["train", "dev", "test"] if "dev" in content["splits"] else ["train", "test"]
        sizes = {name: int(content["splits"][name]["examples"]) for name in names}
        notes = [
            f"{count:,} {note} ({name})"
            for name in names
            for note, count in dict(content["splits"][name]["notes"]).items()
        ]
    except _PARSE_ERRORS as error:
        raise InputError(f"{path} is corrupt ({error!r}). {REMEDY}") from None
    return LabelSchema(kind, metric, labels), sizes, notes


def _is_string_list(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) and value for value in values)


def _read_examples(path: Path, schema: LabelSchema) -> Examples:
    examples, known_labels = Examples(path, []), set(schema.labels)
    for line_number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            sentences, labels = entry["sentences"], entry["labels"]
            first = examples.rows[0].sentences if examples.rows else sentences[:2]
            part_count = max(len(first), 1)
            are_valid = (words and _is_string_list(words) for words in sentences)
            if len(sentences) != part_count or not all(are_valid):
                raise ValueError(f"sentences must be {part_count} nonempty lists of words")
            if len(labels) != (sum(map(len, sentences)) if schema.kind == "tagging" else 1):
                raise ValueError(f"wrong number of labels: {len(labels)}")
            if not (known_labels.issuperset(labels) if known_labels else np.isfinite(labels).all()):
                raise ValueError(f"a label is not listed in {METADATA_FILE}")
            examples.rows.append(Example(sentences, labels, [line_number], str(entry["unit"])))
        except _PARSE_ERRORS as error:
            cause = f"this example is corrupt ({error!r}). {REMEDY}"
            raise examples.build_error(line_number, cause) from None
    return examples


def _build_split(rows: Sequence[Example], schema: LabelSchema) -> Split:
    sentences = [words for row in rows for words in row.sentences]
    raw_labels = [label for row in rows for label in row.labels]
    unit_ids = [row.unit or index for index, row in enumerate(rows)]
    unit_indices = {unit: index for index, unit in enumerate(dict.fromkeys(unit_ids))}
    units = np.array([unit_indices[unit] for unit in unit_ids])
    if schema.kind == "regression":
        labels = np.array(raw_labels, dtype=float)
    else:
        codes = {name: code for code, name in enumerate(schema.labels)}
        labels = np.array([codes[label] for label in raw_labels], dtype=np.int64)
    if schema.kind != "tagging":
        return Split(Text.from_spaced_words(sentences, len(rows[0].sentences)), labels, units)
    details = None
    if schema.metric == "typed_span_f1":
        span_types = [spans.get_span_type(name) or "span" for name in schema.labels]
        details = np.array(span_types)[labels]
    return Split(Text.from_tokens(sentences), labels, units, details)
