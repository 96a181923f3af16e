"""A simulated language and simulated readers, written as a data directory.

A content word is a stem and a suffix, and the suffix determines its tag. There are more suffixes
than a small training set teaches, so a tagger can gain from anything else that reveals the tags.
In `planted`, fixation duration depends on its tag. In `noise`, it depends on nothing.
In `lengths`, it depends on the word's length and frequency alone.

The sentence task asks whether a sentence has adverbs, which get the longest fixations in `planted`.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.tasks.task import Split, Task
from harness.data.text import Text

TASK, SENTENCE_TASK = "toy", "toy_adverbs"
CREDIT = "simulated by gaze-harness"
CONTENT_TAGS = ("NOUN", "VERB", "ADJ", "ADV")
FUNCTION_TAGS = ("DET", "ADP")
TAGS = CONTENT_TAGS + FUNCTION_TAGS
PLANTED_EFFECTS = np.array([-0.6, -0.2, 0.2, 0.6, 0.0, 0.0])
"""The additive effect of each tag on log fixation duration."""
SPLIT_SIZES = {"train": 400, "dev": 60, "test": 300}
SENTENCE_SPLIT_SIZES = {"train": 400, "dev": 100, "test": 600}
ENDINGS_PER_TAG, WORDS_PER_TAG, FUNCTION_WORDS_PER_TAG = 8, 200, 3
READER_COUNT, TEXT_COUNT, SENTENCES_PER_TEXT = 6, 100, 5
SKIP_PROBABILITY, REGRESSION_PROBABILITY = 0.15, 0.2


class _Language:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        syllables = rng.permutation(list(map("".join, product("bdfgklmnprstvz", "aeiou"))))
        endings = np.split(syllables[: ENDINGS_PER_TAG * len(CONTENT_TAGS)], len(CONTENT_TAGS))
        short = syllables[-FUNCTION_WORDS_PER_TAG * len(FUNCTION_TAGS) :]
        self._words = [
            *(
                [self._sample_stem(syllables) + rng.choice(group) for _ in range(WORDS_PER_TAG)]
                for group in endings
            ),
            *(list(group) for group in np.split(short, len(FUNCTION_TAGS))),
        ]
        self._next_tag = rng.dirichlet(np.full(len(TAGS), 3.0), len(TAGS))

    def _sample_stem(self, syllables: np.ndarray) -> str:
        return "".join(self._rng.choice(syllables, self._rng.integers(1, 3)))

    def sample_sentence(self, rng: np.random.Generator) -> tuple[list[str], list[int]]:
        tags = [int(rng.integers(len(TAGS)))]
        for _ in range(rng.integers(5, 10)):
            tags.append(int(rng.choice(len(TAGS), p=self._next_tag[tags[-1]])))
        # Squaring a uniform draw makes a few words frequent and most of them rare.
        vocabularies = [self._words[tag] for tag in tags]
        return [words[int(rng.random() ** 2 * len(words))] for words in vocabularies], tags


def write_simulated_data(directory: Path, seed: int) -> None:
    """Write the task `toy` and the corpora `planted`, `noise` and `lengths` to `directory`.

    `directory` must be empty. The files depend only on `seed`.
    """
    rng = np.random.default_rng(seed)
    language = _Language(rng)
    (directory / TASK).mkdir()
    for split, size in SPLIT_SIZES.items():
        sentences = (_format_conllu(*language.sample_sentence(rng)) for _ in range(size))
        (directory / TASK / f"{split}.conllu").write_text("".join(sentences), encoding="utf-8")

    texts = pd.DataFrame(
        [
            (text, sentence, word, tag)
            for text, sentence in product(range(1, TEXT_COUNT + 1), range(SENTENCES_PER_TEXT))
            for word, tag in zip(*language.sample_sentence(rng), strict=True)
        ],
        columns=["text", "sentence", "word", "tag"],
    )
    texts["position"] = texts.groupby("text").cumcount() + 1
    effects = {"planted": PLANTED_EFFECTS[texts.pop("tag")], "noise": np.zeros(len(texts))}
    frequency = texts.groupby("word")["word"].transform("size")
    effects["lengths"] = (
        0.15 * (texts["word"].str.len() - 4) - 0.05 * np.log(frequency)
    ).to_numpy()
    for name, effect in effects.items():
        (directory / name).mkdir()
        texts.to_csv(directory / name / "texts.csv", index=False)
        pd.concat(_simulate_fixations(texts, effect, rng)).to_csv(
            directory / name / "fixations.csv", index=False
        )


def build_sentence_task(seed: int) -> Task:
    """Return a classification task in the language that `write_simulated_data` has for `seed`.

    Half the sentences have no adverb, and the others have at least two.
    """
    language = _Language(np.random.default_rng(seed))
    rng = np.random.default_rng([seed, 1])  # a new stream, or it would repeat the corpora's texts

    def sample_words(label: int) -> list[str]:
        while True:
            words, tags = language.sample_sentence(rng)
            adverb_count = tags.count(TAGS.index("ADV"))
            if (adverb_count >= 2) if label else (adverb_count == 0):
                return words

    def sample_split(size: int) -> Split:
        labels = np.arange(size) % 2
        return Split(
            Text.from_tokens(list(map(sample_words, labels.tolist()))), labels, np.arange(size)
        )

    train, dev, test = map(sample_split, SENTENCE_SPLIT_SIZES.values())
    title, names = "Simulated classification", ("no adverb", "adverbs")
    return Task(title, "classification", "accuracy", names, train, dev, test, CREDIT)


def _format_conllu(words: list[str], tags: list[int]) -> str:
    rows = enumerate(zip(words, tags, strict=True), start=1)
    return (
        "".join(f"{n}\t{word}\t_\t{TAGS[tag]}" + "\t_" * 6 + "\n" for n, (word, tag) in rows) + "\n"
    )


def _simulate_fixations(
    texts: pd.DataFrame, effect: np.ndarray, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Yield each reader's fixations: left to right, with skips and regressions."""
    for reader in range(1, READER_COUNT + 1):
        forward = np.flatnonzero(rng.random(len(texts)) > SKIP_PROBABILITY)
        is_regression = rng.random(len(forward)) < REGRESSION_PROBABILITY
        is_regression &= texts["position"].to_numpy()[forward] > 1
        path = np.insert(forward, np.flatnonzero(is_regression) + 1, forward[is_regression] - 1)
        log_mean_duration = rng.normal(np.log(220), 0.15)
        duration = np.exp(rng.normal(log_mean_duration + effect[path], 0.2)).round().astype(int)
        yield texts[["text", "position"]].iloc[path].assign(reader=reader, duration=duration)
