"""The BiLSTM's word and character vocabulary, built from the task's training text only."""

from collections import Counter

import numpy as np

from harness.data.text import Text
from harness.data.vectors import WordVectors

UNKNOWN = 0
WIDTH_WITHOUT_VECTORS = 32
MAX_AFFIX_LENGTH = 16
"""A longer word, in practice a URL, is truncated to this many characters from each end."""


class Vocabulary:
    def __init__(self, train: Text, vectors: WordVectors | None) -> None:
        self._vectors = vectors or WordVectors({}, np.zeros((0, WIDTH_WITHOUT_VECTORS), np.float32))
        self._counts: Counter[str] = Counter()
        for key, count in zip(self._get_keys(train), train.type_counts.tolist(), strict=True):
            self._counts[key] += count
        keys = [*self._vectors.rows, *sorted(self._counts.keys() - self._vectors.rows.keys())]
        self.rows = {key: row for row, key in enumerate(keys, start=1)}
        alphabet = sorted(set("".join(train.forms)))
        self.characters = {character: row for row, character in enumerate(alphabet, start=1)}

    @property
    def character_count(self) -> int:
        return len(self.characters) + 1

    def build_initial_vectors(self) -> np.ndarray:
        """Return the embedding table, with zeros for words without a pretrained vector."""
        values = self._vectors.values
        table = np.zeros((len(self.rows) + 1, values.shape[1]), dtype=np.float32)
        table[1 : len(values) + 1] = values
        return table

    def look_up(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        """Return the embedding row and the training count of each word type in `text`."""
        keys = self._get_keys(text)
        return (
            np.array([self.rows.get(key, UNKNOWN) for key in keys]),
            np.array([self._counts.get(key, 0) for key in keys]),
        )

    def encode_characters(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated character ids of the types in `text`, and each type's length."""
        spellings = [
            form[:MAX_AFFIX_LENGTH] + form[MAX_AFFIX_LENGTH:][-MAX_AFFIX_LENGTH:] or " "
            for form in text.forms
        ]
        characters = [self.characters.get(character, UNKNOWN) for character in "".join(spellings)]
        return np.array(characters), np.array([len(spelling) for spelling in spellings])

    def _get_keys(self, text: Text) -> list[str]:
        return [self._vectors.get_key(form) for form in text.bare_forms]
