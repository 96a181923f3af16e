"""Replacement of label indices by class names, and renaming of labels (`--relabel`)."""

from collections import Counter
from collections.abc import Sequence

from harness.data.tasks import spans
from harness.data.tasks.examples import Examples, Splits
from harness.data.tasks.hugging_face import read_class_names
from harness.errors import InputError, format_suggestion

UNLABELED = "-1"
"""The index that `datasets` gives an example whose label is unknown or withheld."""


def name_classes(splits: Splits, label_names: str | None) -> list[str]:
    """Replace label indices with names in `splits`, in place, and drop unlabeled examples.

    Args:
        splits: The examples.
        label_names: Comma-separated names. If None, those that each file stores are used.

    Returns:
        The names of the training labels in index order, or [] if the labels are not indices.

    Raises:
        InputError: An index has no name, or a split has no labeled example.
    """
    given = [name.strip() for name in label_names.split(",")] if label_names is not None else []
    if "" in given or len(set(given)) < len(given):
        raise InputError(f"--label-names {label_names}: a name is empty or repeated.")
    labels = {label for split in splits.values() for label in split.list_labels()}
    if given and UNLABELED in labels and str(len(given) - 1) not in labels:
        raise InputError(
            f"--label-names {label_names} names the labels 0 to {len(given) - 1}, but the labels "
            f"start at {UNLABELED}. Name each one with --relabel={UNLABELED}={given[0]} and so on."
        )
    stored = {
        name: given or read_class_names(split.path, split.label_column)
        for name, split in splits.items()
    }
    for split_name, split in splits.items():
        if not (names := stored[split_name]):
            continue
        labeled = [row for row in split.rows if UNLABELED not in row.labels]
        if not labeled:
            raise InputError(
                f"{split.path} has no labels: every one is {UNLABELED}. Use a labeled split in its "
                f"place, as with --split {split_name}=validation."
            )
        split.notes[f"examples labeled {UNLABELED}, dropped"] = len(split.rows) - len(labeled)
        split.rows = labeled
        by_index = {f"{i}{suffix}": name for i, name in enumerate(names) for suffix in ("", ".0")}
        for label in dict.fromkeys(split.list_labels()):
            if label not in by_index:
                raise split.build_label_error(
                    label,
                    f"the label '{label}' is not an index of the {len(names)} class names, from 0 "
                    f"to {len(names) - 1}. Name every class with --label-names.",
                )
        split.relabel(by_index)
    return stored["train"]


def reject_tag_indices(examples: Examples) -> None:
    """Raise InputError if every tag of `examples` is an index, which may stand for a span tag."""
    if all(map(str.isdecimal, examples.list_labels())):
        raise InputError(
            f"{examples.path}: the tags are indices, which may stand for span tags. Name them in "
            "order with --label-names O,B-PER,I-PER, or pass --metric accuracy to score each "
            "word's tag."
        )


def resolve_positive(names: Sequence[str], positive: str | None, metric: str | None) -> str | None:
    """Return the positive class's name. `positive` may be an index, and for f1 defaults to 1."""
    if positive is None and metric == "f1" and len(names) == 2:
        return names[1]
    by_index = {str(index): name for index, name in enumerate(names)}
    return positive if positive is None or positive in names else by_index.get(positive, positive)


def rename_labels(splits: Splits, options: Sequence[str]) -> None:
    """Apply the `OLD=NEW` `options` to labels and span types in place, and count the changes.

    Raises InputError if an option is malformed or matches no label.
    """
    if not options:
        return
    counts = {name: Counter(split.list_labels()) for name, split in splits.items()}
    new_labels = {label: label for labels in counts.values() for label in labels}
    for option in options:
        old, _, new = map(str.strip, option.partition("="))
        if not (old and new):
            raise InputError(f"--relabel {option}: write OLD=NEW, such as ADV=Adv.")
        if old in new_labels:
            renamed = {old: new}
        else:
            renamed = {
                tag: spans.replace_span_type(tag, new)
                for tag in new_labels
                if spans.get_span_type(tag) == old
            }
        if not renamed:
            suggestion = format_suggestion(old, list(new_labels)[:60])
            raise InputError(f"--relabel {option}: no label is '{old}'. {suggestion}")
        new_labels |= renamed
        for name, split in splits.items():
            split.notes[f"labels renamed by --relabel {option}"] = sum(
                counts[name][label] for label in renamed
            )
    for split in splits.values():
        split.relabel(new_labels)
