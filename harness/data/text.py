"""Tokenized text, stored as indices into word types so that each type is processed once."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.hashing import compute_checksum

_OUTER_PUNCTUATION = re.compile(r"^[\W_]+|[\W_]+$")


def strip_punctuation(word: str) -> str:
    return _OUTER_PUNCTUATION.sub("", word)


def split_words(sentence: str) -> list[str]:
    """Split `sentence` at whitespace. An empty sentence gives one empty word, never none."""
    return sentence.split() or [""]


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the start offset of each consecutive segment, given the segments' `lengths`."""
    return lengths.cumsum() - lengths


def compute_segment_positions(lengths: np.ndarray) -> np.ndarray:
    """Return the 0-based position of each element in its segment, given the segments' `lengths`."""
    return concatenate_ranges(np.zeros_like(lengths), lengths)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair of `starts` and `lengths`."""
    return np.repeat(starts - compute_offsets(lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class Text:
    forms: list[str]
    """The word types, as written."""
    bare_forms: list[str]
    """Each type without attached punctuation, for looking up vectors."""
    tokens: np.ndarray
    """The type index of each token."""
    lengths: np.ndarray
    """The number of words in each sentence."""
    parts: int = 1
    """Sentences in each example: 2 for a task on pairs."""

    @classmethod
    def from_tokens(
        cls,
        sentences: Sequence[Sequence[str]],
        bare: Iterable[Sequence[str]] | None = None,
        parts: int = 1,
    ) -> "Text":
        """Build a text from tokenized `sentences`, and their punctuation-free forms `bare`."""
        types: dict[tuple[str, str], int] = {}
        tokens = [
            types.setdefault(pair, len(types))
            for words, bare_words in zip(sentences, bare or sentences, strict=True)
            for pair in zip(words, bare_words, strict=True)
        ]
        return cls(
            [form for form, _ in types],
            [bare_form for _, bare_form in types],
            np.array(tokens, dtype=np.int64),
            np.array([len(words) for words in sentences], dtype=np.int64),
            parts,
        )

    @classmethod
    def from_spaced_words(cls, sentences: Sequence[Sequence[str]], parts: int = 1) -> "Text":
        """Build a text from whitespace-split `sentences`, whose words include punctuation."""
        text = cls.from_tokens(sentences, parts=parts)
        return replace(text, bare_forms=[strip_punctuation(form) or form for form in text.forms])

    def __len__(self) -> int:
        """Return the number of examples."""
        return len(self.lengths) // self.parts

    @cached_property
    def starts(self) -> np.ndarray:
        return compute_offsets(self.lengths)

    @cached_property
    def example_lengths(self) -> np.ndarray:
        return self.lengths.reshape(-1, self.parts).sum(axis=1)

    @cached_property
    def type_counts(self) -> np.ndarray:
        return np.bincount(self.tokens, minlength=len(self.forms))

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.forms, self.bare_forms, self.tokens, self.lengths, self.parts)

    def get_sentence_indices(self, examples: np.ndarray) -> np.ndarray:
        return (examples[:, None] * self.parts + np.arange(self.parts)).ravel()

    def get_word_indices(self, examples: np.ndarray) -> np.ndarray:
        """Return the indices in `tokens` of the words of the example indices `examples`."""
        return concatenate_ranges(
            self.starts[examples * self.parts], self.example_lengths[examples]
        )

    def select(self, examples: np.ndarray) -> "Text":
        """Return the text of the example indices `examples`, without unused types."""
        types, tokens = np.unique(self.tokens[self.get_word_indices(examples)], return_inverse=True)
        return Text(
            [self.forms[type_index] for type_index in types],
            [self.bare_forms[type_index] for type_index in types],
            tokens,
            self.lengths[self.get_sentence_indices(examples)],
            self.parts,
        )

    def split_pairs(self, max_words: int) -> "Text":
        """Return each sentence as a separate example, truncated to `max_words`."""
        lengths = np.minimum(self.lengths, max_words)
        return Text(
            self.forms,
            self.bare_forms,
            self.tokens[concatenate_ranges(self.starts, lengths)],
            lengths,
        )

    def to_sentences(self) -> list[list[str]]:
        words = [self.forms[type_index] for type_index in self.tokens.tolist()]
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [words[start : start + length] for start, length in spans]
