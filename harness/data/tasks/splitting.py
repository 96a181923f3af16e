"""Assignment of a task's files, or of the examples of one file, to train, dev and test."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.tasks.examples import Example, Examples, Splits
from harness.data.tasks.overlap import normalize_sentence
from harness.errors import InputError

SPLIT_WORDS = {
    "train": ("train", "training"),
    "dev": ("dev", "devel", "development", "val", "valid", "validation", "testa"),
    "test": ("test", "testing", "testb"),
}
_SPLIT_NAME = re.compile(r"[a-z]+(?:[ _-][a-z]+)?", re.IGNORECASE)
DEFAULT_SEED, DEFAULT_TEST_FRACTION = 0, 0.2
MIN_FIRST_SENTENCE_COUNT = 20
"""With fewer, the first sentences of pairs are topics or prompts, which the splits may share."""


@dataclass(frozen=True)
class SplitOptions:
    sources: Mapping[str, str]
    """By split, the name of a file, of a dataset's split, or of a value in the `split` column."""
    seed: int | None
    test_fraction: float | None

    @classmethod
    def parse(
        cls, split: Sequence[str], seed: int | None, test_fraction: float | None
    ) -> "SplitOptions":
        """Parse `--split`, `--split-seed` and `--test-fraction`, or raise InputError."""
        sources: dict[str, str] = {}
        for option in split:
            name, _, source = map(str.strip, option.partition("="))
            if name not in SPLIT_WORDS or not source:
                raise InputError(f"--split {option}: write train=NAME, dev=NAME or test=NAME.")
            if name in sources or source in sources.values():
                raise InputError(f"--split {option}: give each split and each name once.")
            sources[name] = source
        if test_fraction is not None and not 0 < test_fraction < 1:
            raise InputError(f"--test-fraction must be in (0, 1), got {test_fraction}.")
        return cls(sources, seed, test_fraction)

    def assign_splits(self, names: Collection[str], *, may_omit: bool = False) -> dict[str, str]:
        """Map train, dev if there is one, and test to one of the source `names` each.

        A single name is train. With `may_omit`, a name that no split needs is left out. Raises
        InputError if a split is missing or ambiguous.
        """
        if len(names) == 1:
            return {"train": next(iter(names))}
        sources, listed = {}, ", ".join(list(names)[:20])
        for split, source in self.sources.items():
            matches = [
                name for name in names if Path(source) in (Path(name), Path(Path(name).name))
            ]
            if len(matches) != 1:
                raise InputError(f"--split {split}={source}: name exactly one of {listed}.")
            sources[split] = matches[0]
        for name in [name for name in names if name not in sources.values()]:
            inferred = infer_split(name)
            if inferred is None or inferred in self.sources:
                if not may_omit:
                    raise InputError(
                        f"{name}: its name does not say which remaining split it is. Omit it, or "
                        "pass --split train=NAME, dev=NAME or test=NAME."
                    )
            elif inferred in sources:
                raise InputError(
                    f"{sources[inferred]} and {name} are both named as {inferred}. Give one, or "
                    "choose with --split SPLIT=NAME."
                )
            else:
                sources[inferred] = name
        for split in ("train", "test"):
            if split not in sources:
                raise InputError(
                    f"None of {listed} is the {split} split. A task needs train and test, and may "
                    f"have dev. Choose one with --split {split}=NAME."
                )
        if self.seed is not None or self.test_fraction is not None:
            raise InputError(
                f"--split-seed and --test-fraction are for unsplit data, and {sources['test']} is "
                "the test split. Omit them."
            )
        return {split: sources[split] for split in SPLIT_WORDS if split in sources}


def infer_split(name: str) -> str | None:
    """Return the last split in the file name `name`, so that test_set-train.csv is train."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", Path(name).name)
    stems = (word.lower().removesuffix("set").removesuffix("data") for word in reversed(words))
    return next(
        (split for word in stems for split, aliases in SPLIT_WORDS.items() if word in aliases), None
    )


def is_split_column(values: Sequence[str]) -> bool:
    """Return whether most nonempty `values` are names of splits, of train and at least another."""
    counts = Counter(filter(None, values))
    sizes: Counter[str] = Counter()
    for value, count in counts.items():
        # An id such as train_17 is no split.
        if _SPLIT_NAME.fullmatch(value) and (split := infer_split(value)):
            sizes[split] += count
    return "train" in sizes and len(sizes) > 1 and 2 * sizes.total() >= counts.total()


def split_examples(
    examples: Examples, names_by_line: Mapping[int, str], options: SplitOptions
) -> Splits:
    """Split the `examples` of a single file, by its `split` column or else at random.

    Args:
        examples: All the file's examples.
        names_by_line: The values of the `split` column, or empty if there is none.
        options: The names of the splits, or the seed and test fraction.

    Raises:
        InputError: The column's values do not name train and test.
    """
    names = dict.fromkeys(names_by_line.values())
    if len(names) > 1:
        try:
            sources = options.assign_splits(names, may_omit=bool(options.sources))
        except InputError as error:
            raise InputError(f"{examples.path}, in the column of splits: {error}") from None
        rows = {
            split: [row for row in examples.rows if names_by_line[row.lines[0]] == source]
            for split, source in sources.items()
        }
        omitted_count = len(examples.rows) - sum(map(len, rows.values()))
        notes = {"train": {"examples of other splits, dropped": omitted_count}}
    else:
        if options.sources:
            raise InputError(f"--split needs several splits, and {examples.path} has one. Omit it.")
        seed = DEFAULT_SEED if options.seed is None else options.seed
        rows = _draw_test_set(examples.rows, seed, options.test_fraction or DEFAULT_TEST_FRACTION)
        note = f"of {len(examples.rows):,} examples drawn at random with --split-seed {seed}"
        notes = {"train": {}, "test": {note: len(rows["test"])}}
    notes["train"] = examples.notes | notes["train"]
    return {
        split: replace(examples, rows=split_rows, notes=notes.get(split, {}))
        for split, split_rows in rows.items()
    }


def _draw_test_set(rows: Sequence[Example], seed: int, fraction: float) -> dict[str, list[Example]]:
    """Draw whole units, or without units, all examples with one first sentence, so none leaks."""
    keys = [row.unit or normalize_sentence(row.sentences[0]) for row in rows]
    if len(set(keys)) < MIN_FIRST_SENTENCE_COUNT:
        keys = [row.unit or "\n".join(map(normalize_sentence, row.sentences)) for row in rows]
    sizes, test_size = Counter(keys), 0
    test_keys: set[str] = set()
    # A hash depends on neither the order of the rows nor a library's version.
    for key in sorted(sizes, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest()):
        if test_size >= round(fraction * len(rows)) and len(test_keys) >= 2:
            break
        test_keys.add(key)
        test_size += sizes[key]
    splits: dict[str, list[Example]] = {"train": [], "test": []}
    for row, key in zip(rows, keys, strict=True):
        splits["test" if key in test_keys else "train"].append(row)
    return splits
