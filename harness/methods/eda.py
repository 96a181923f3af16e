"""Easy data augmentation (EDA; Wei & Zou 2019), the scanpath method's text-only comparison."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.config import setting
from harness.data.requests import InputRequest, SynonymsRequest
from harness.data.synonyms import Synonyms, get_synonym_key
from harness.data.tasks.task import Split, TaskKind
from harness.data.text import Text, strip_punctuation
from harness.models.config import EncoderInfo
from harness.training.method import Method, Setup, Treatment

EDIT_FRACTION = 0.1


@dataclass(frozen=True)
class Eda(Method):
    name: ClassVar[str] = "eda"
    version: ClassVar[int] = 1
    tuned: ClassVar[str] = "eda_count"

    eda_count: int = setting(4, ge=1, le=64)
    """New examples for each original, which is kept."""

    def get_input_requests(self) -> dict[str, InputRequest]:
        return {"synonyms": SynonymsRequest()}

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        return "eda moves words away from their tags" if kind == "tagging" else None

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        return 1 + self.eda_count

    def attach(self, setup: Setup) -> Treatment:
        train, copies = setup.train, 1 + self.eda_count
        # One stream for all copies, so a smaller count's examples are among a larger one's.
        augmenter = Augmenter(setup.inputs["synonyms"], random.Random(setup.streams.seed("eda")))
        originals = train.text.to_sentences()
        edited = [augmenter.augment(words) for _ in range(self.eda_count) for words in originals]
        text = Text.from_spaced_words(originals + edited, train.text.parts)
        return Treatment(Split(text, np.tile(train.labels, copies), np.tile(train.units, copies)))


class Augmenter:
    """The four EDA operations. Each returns a new list, unchanged if no word is eligible."""

    def __init__(self, synonyms: Synonyms, rng: random.Random) -> None:
        self._synonyms, self._rng = synonyms.by_word, rng

    def augment(self, words: list[str]) -> list[str]:
        """Apply one randomly chosen operation to `words`."""
        edits = [self.replace_synonyms, self.insert_synonyms, self.swap_words, self.delete_words]
        return self._rng.choice(edits)(words)

    def replace_synonyms(self, words: list[str]) -> list[str]:
        candidates, edited = self._find_candidates(words), list(words)
        for index in self._rng.sample(candidates, min(_count_edits(words), len(candidates))):
            bare_word, synonym = strip_punctuation(words[index]), self._sample_synonym(words[index])
            if bare_word[0].isupper():
                synonym = synonym.upper() if bare_word[1:].isupper() else synonym.capitalize()
            edited[index] = words[index].replace(bare_word, synonym, 1)
        return " ".join(edited).split(" ")

    def insert_synonyms(self, words: list[str]) -> list[str]:
        candidates, edited = self._find_candidates(words), list(words)
        for _ in range(_count_edits(words) if candidates else 0):
            synonym = self._sample_synonym(words[self._rng.choice(candidates)])
            edited.insert(self._rng.randint(0, len(edited)), synonym)
        return " ".join(edited).split(" ")

    def swap_words(self, words: list[str]) -> list[str]:
        edited = list(words)
        for _ in range(_count_edits(words) if len(words) > 1 else 0):
            first, second = self._rng.sample(range(len(words)), 2)
            edited[first], edited[second] = edited[second], edited[first]
        return edited

    def delete_words(self, words: list[str]) -> list[str]:
        kept = [word for word in words if self._rng.random() >= EDIT_FRACTION]
        return kept or [self._rng.choice(words)]

    def _find_candidates(self, words: list[str]) -> list[int]:
        return [
            index for index, word in enumerate(words) if get_synonym_key(word) in self._synonyms
        ]

    def _sample_synonym(self, word: str) -> str:
        return self._rng.choice(self._synonyms[get_synonym_key(word)])


def _count_edits(words: list[str]) -> int:
    return max(1, int(EDIT_FRACTION * len(words)))
