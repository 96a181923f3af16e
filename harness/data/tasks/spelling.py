"""Label validation: spelling collisions, and labels that are unseen in training."""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable

from harness.data.tasks.examples import Splits
from harness.errors import InputError

MAX_UNSEEN_FRACTION = 0.1
"""Of a split's labels. A higher fraction means that it encodes labels differently from train."""
LARGE_TAG_SET_SIZE = 60
"""Above this number of tags, rare tags that differ only in spelling are normal."""


def check_spelling(splits: Splits, get_name: Callable[[str], str], *, is_tag_set: bool) -> None:
    """Raise InputError if a label has two spellings, or a split has too many unseen labels.

    `get_name` returns the part of a label to check, such as a span's type. With `is_tag_set`, only
    a rare spelling is rejected, because real tag sets contain pairs such as Nb and NB.
    """
    counts = {name: Counter(map(get_name, split.list_labels())) for name, split in splits.items()}
    train, overall = counts["train"], sum(counts.values(), Counter[str]())

    def build_error(split_name: str, name: str, cause: str) -> InputError:
        split = splits[split_name]
        label = next(label for label in split.list_labels() if get_name(label) == name)
        return split.build_label_error(label, f"the label '{name}' {cause}")

    spellings = defaultdict(list)
    for name in sorted(overall, key=lambda name: (-train[name], -overall[name])):
        spellings[_normalize_spelling(name)].append(name)
    for canonical, *variants in spellings.values():
        for variant in variants:
            is_rare = train[variant] <= 2 and train[canonical] >= 5 * train[variant]
            is_distinct_tag = train[variant] and (not is_rare or len(train) > LARGE_TAG_SET_SIZE)
            if not (is_tag_set and is_distinct_tag):
                raise build_error(
                    next(name for name in splits if variant in counts[name]),
                    variant,
                    f"is elsewhere spelled '{canonical}'. To merge them, pass --relabel "
                    f"{shlex.quote(f'{variant}={canonical}')}. To keep both, relabel one with "
                    "a distinct name.",
                )

    for split_name, labels in counts.items():
        unseen = Counter({name: count for name, count in labels.items() if name not in train})
        if unseen.total() > MAX_UNSEEN_FRACTION * labels.total():
            raise build_error(
                split_name,
                unseen.most_common(1)[0][0],
                f"is never seen in training, like {unseen.total():,} of this file's "
                f"{labels.total():,} labels. Training has {', '.join(sorted(train)[:8])}. Write "
                "labels the same way in every file, or pass --relabel OLD=NEW.",
            )


def _normalize_spelling(label: str) -> str:
    """Signs are kept, so that A+ and A-, or 1 and -1, stay distinct."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    joined = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\w)\.$|[\u200b-\u200f\ufeff]", "", folded)
    return re.sub(r"^['\"“‘](.+)['\"”’]$", r"\1", joined)  # noqa: RUF001
