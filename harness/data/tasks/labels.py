"""Label schema inference: a custom task's kind, metric and classes."""

import math
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harness.data.tables.table import MISSING_VALUE_MARKERS
from harness.data.tasks import spans
from harness.data.tasks.examples import Splits
from harness.data.tasks.spelling import check_spelling
from harness.data.tasks.task import TaskKind
from harness.errors import InputError, format_suggestion

METRICS_BY_KIND: dict[TaskKind, tuple[str, ...]] = {
    "tagging": ("accuracy", "typed_span_f1", "macro_f1"),
    "classification": ("accuracy", "f1", "matthews", "macro_f1"),
    "regression": ("spearman",),
}
MAX_LABEL_COUNT = 10_000
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")


class LabelSchema(NamedTuple):
    kind: TaskKind
    metric: str
    labels: list[str]
    """In the order of the model's outputs, so a positive class is second. Empty in regression."""


def infer_tag_schema(splits: Splits, metric: str | None) -> LabelSchema:
    """Return the schema of a tagging task, and rewrite span tags in `splits` to IOB2 in place.

    `metric` is inferred if None. Invalid tags or an invalid metric raise InputError.
    """
    tags = _normalize_labels(splits)
    if metric in ("f1", "span_f1"):
        metric = "typed_span_f1"
    if not metric and spans.is_span_tag_set(tags):
        metric = "typed_span_f1"
    metric = _resolve_metric("tagging", metric or None)
    _check_variety(splits, tags)
    if metric == "macro_f1" and spans.is_span_tag_set(tags):
        raise InputError(f"{splits['train'].path}: {spans.MACRO_F1_ERROR}")
    if metric != "typed_span_f1":
        check_spelling(splits, str, is_tag_set=True)
        return LabelSchema("tagging", metric, sorted(tags))
    for split in splits.values():
        for tag in dict.fromkeys(split.list_labels()):
            if not spans.parse_tag(tag):
                raise split.build_label_error(
                    tag,
                    f"'{tag}' is not a span tag, such as O, B-PER or I-PER. Correct it, or pass "
                    "--metric accuracy to score each word's tag.",
                )
    check_spelling(splits, lambda tag: spans.get_span_type(tag) or tag, is_tag_set=False)
    for split in splits.values():
        original_tags = list(split.list_labels())
        for row in split.rows:
            row.labels[:] = spans.convert_to_iob2(row.labels)
        changed_count = sum(map(str.__ne__, original_tags, split.list_labels()))
        split.notes["tags rewritten in IOB2"] = changed_count
    return LabelSchema("tagging", metric, spans.build_label_names(_count_labels(splits)))


def infer_label_schema(
    splits: Splits, kind: str | None, metric: str | None, positive: str | None
) -> LabelSchema:
    """Return the schema of a sentence or pair task, and normalize labels in `splits` in place.

    `kind` and `metric` are inferred if None, and `positive` names the positive class. The labels 1,
    1.0 and 1,0 become one. Invalid or ambiguous labels raise InputError.
    """
    labels = _normalize_labels(splits)
    if kind is None and (metric or positive):
        kind = "regression" if metric in METRICS_BY_KIND["regression"] else "classification"
    words = [label for label in labels if _parse_number(label) is None]
    numeric_count = labels.total() - sum(labels[word] for word in words)
    only_missing_markers = all(label.lower() in MISSING_VALUE_MARKERS for label in words)
    mostly_numbers = numeric_count > 0.5 * labels.total() and kind is None
    if kind == "regression" or (numeric_count and only_missing_markers) or mostly_numbers:
        _rewrite_numbers(splits)
        labels = _count_labels(splits)
        kind = kind or _infer_numeric_kind(splits, labels)
    if kind == "regression":
        _check_variety(splits, {})
        return LabelSchema("regression", _resolve_metric("regression", metric), [])
    _check_variety(splits, labels)
    if len(labels) > max(20, labels.total() / 2):
        raise InputError(
            f"{splits['train'].path}: {len(labels):,} labels for {labels.total():,} examples are "
            "too many to be classes. Check --column label=HEADER, or pass --kind regression."
        )
    check_spelling(splits, str, is_tag_set=False)
    metric = _resolve_metric("classification", metric or ("f1" if positive else None))
    classes = _order_classes(splits["train"].path, sorted(labels), metric, positive)
    return LabelSchema("classification", metric, classes)


def _count_labels(splits: Splits) -> Counter[str]:
    return Counter(label for split in splits.values() for label in split.list_labels())


def _normalize_labels(splits: Splits) -> Counter[str]:
    """Strip labels and normalize them to Unicode NFC in place, and return their counts."""
    names = {label: unicodedata.normalize("NFC", label).strip() for label in _count_labels(splits)}
    for split in splits.values():
        split.relabel(names)
        for label in dict.fromkeys(split.list_labels()):
            if re.fullmatch(r"#(N/A|[A-Z/0]{3,}[!?])", label):
                cause = f"'{label}' is a spreadsheet error value. Replace it or delete the row."
                raise split.build_label_error(label, cause)
    return _count_labels(splits)


def _resolve_metric(kind: TaskKind, requested: str | None) -> str:
    valid = METRICS_BY_KIND[kind]
    if requested is not None and requested not in valid:
        raise InputError(
            f"--metric {requested} is not valid for {kind}. {format_suggestion(requested, valid)}"
        )
    return requested or valid[0]


def _parse_number(label: str) -> float | None:
    signed = label.replace("\N{MINUS SIGN}", "-")
    value = float(signed.replace(",", ".")) if _NUMBER.fullmatch(signed) else math.nan
    return value + 0.0 if abs(value) < 1e30 else None  # adding zero turns -0 into 0


def _format_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _rewrite_numbers(splits: Splits) -> None:
    labels = set(_count_labels(splits))
    # 1,234 may be thousands, unless another label shows that the separator is a decimal point.
    ambiguous = set()
    for separator in ",.":
        candidates = {label for label in labels if separator in label}
        pattern = re.compile(rf"-?[1-9]\d{{0,2}}[{separator}]\d{{3}}")
        has_large_value = any((_parse_number(label) or 0) >= 100 for label in labels - candidates)
        if has_large_value and all(map(pattern.fullmatch, candidates)):
            ambiguous.update(candidates)
    for split in splits.values():
        names = {}
        for label in dict.fromkeys(split.list_labels()):
            if (value := _parse_number(label)) is None:
                raise split.build_label_error(
                    label,
                    f"the label '{label}' is not a number, such as -1234.5. Correct it, or drop "
                    "such rows with --where. For classes that mix words and numbers, pass --kind "
                    "classification.",
                )
            if label in ambiguous:
                raise split.build_label_error(
                    label,
                    f"'{label}' may be a decimal or a number over a thousand. Save the column "
                    "without thousands separators.",
                )
            names[label] = _format_number(value)
        split.relabel(names)


def _infer_numeric_kind(splits: Splits, labels: Counter[str]) -> TaskKind:
    values = sorted(map(float, labels))
    if len(values) <= 2:
        return "classification"
    if len(values) > 10 and sum(not value.is_integer() for value in values) > len(values) / 4:
        return "regression"
    raise InputError(
        f"{splits['train'].path}: the labels are {len(values):,} numbers from {values[0]:g} to "
        f"{values[-1]:g}, which could be classes or scores. Pass --kind classification or --kind "
        "regression."
    )


def _check_variety(splits: Splits, labels: dict[str, int]) -> None:
    for split in splits.values():
        first = split.rows[0]
        if all(label == first.labels[0] for label in split.list_labels()):
            raise split.build_error(
                first.lines[0],
                f"every label is '{first.labels[0]}'. Give a file with its true labels, and check "
                "that the right column is read.",
            )
    if len(labels) > MAX_LABEL_COUNT:
        raise InputError(
            f"{splits['train'].path}: {len(labels):,} labels exceed the maximum of "
            f"{MAX_LABEL_COUNT:,}. Name the right column with --column."
        )


def _order_classes(path: Path, classes: list[str], metric: str, positive: str | None) -> list[str]:
    if metric in ("accuracy", "macro_f1"):
        if positive is not None:
            raise InputError(f"--positive {positive} needs --metric f1. Pass that, or omit it.")
        return classes
    listed = ", ".join(classes[:8])
    if len(classes) != 2:
        raise InputError(
            f"{path}: {metric} needs two classes, and the labels are {listed}. For more, pass "
            "--metric macro_f1."
        )
    if positive is None and (metric == "matthews" or classes in (["0", "1"], ["-1", "1"])):
        return classes
    positive_label = unicodedata.normalize("NFC", positive or "").casefold()
    if (value := _parse_number(positive_label)) is not None:
        positive_label = _format_number(value)
    if positive_label not in map(str.casefold, classes):
        raise InputError(f"{path}: the labels are {listed}. Name the positive with --positive.")
    return sorted(classes, key=lambda name: name.casefold() == positive_label)
