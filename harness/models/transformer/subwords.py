"""Subword tokenization, with each token aligned to its word."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from harness.data.text import Text, compute_offsets, concatenate_ranges

SENTENCES_PER_CHUNK = 4096


@dataclass(frozen=True)
class Subwords:
    """Token arrays, concatenated over all examples."""

    ids: np.ndarray
    type_ids: np.ndarray
    sizes: np.ndarray
    """Tokens in each example."""
    word_offsets: np.ndarray
    """For each running word, the offset of its first token in its example."""
    word_sizes: np.ndarray
    separator_offsets: np.ndarray
    """For each example, the offset of the first special token after the start token."""

    @classmethod
    def from_text(
        cls, text: Text, tokenizer: Any, max_tokens: int, is_causal: bool = False
    ) -> "Subwords":
        """Tokenize `text` from plain strings, as a user of an exported model would.

        If `is_causal`, a token that is only a space belongs to the next word, and not to the
        previous one, whose last token it would be.
        """
        ids, type_ids, parts, characters, sizes = _encode_text(text, tokenizer, max_tokens)
        example = np.repeat(np.arange(len(text)), sizes)
        offset = np.arange(len(ids)) - compute_offsets(sizes)[example]

        # Count characters through all sentences, each word with the space after it.
        spans = np.array([len(form) + 1 for form in text.forms])[text.tokens]
        word_begins = compute_offsets(spans)
        in_word = parts >= 0
        sentence = (example * text.parts + parts)[in_word]
        character = word_begins[text.starts[sentence]] + characters[in_word]
        word = np.searchsorted(word_begins, character + is_causal, side="right") - 1
        word_offsets = np.zeros(len(text.tokens), dtype=np.int64)
        tokenized_words, first_tokens = np.unique(word, return_index=True)
        word_offsets[tokenized_words] = offset[in_word][first_tokens]

        separators = sizes - 1
        special = ~in_word & (offset > 0)
        np.minimum.at(separators, example[special], offset[special])
        word_sizes = np.bincount(word, minlength=len(text.tokens))
        return cls(ids, type_ids, sizes, word_offsets, word_sizes, separators)

    def count_bytes(self) -> int:
        """Return the memory that the arrays use."""
        return sum(array.nbytes for array in vars(self).values())

    @cached_property
    def _starts(self) -> np.ndarray:
        return compute_offsets(self.sizes)

    def get_token_indices(self, examples: np.ndarray) -> np.ndarray:
        """Return the indices of all tokens of `examples`."""
        return concatenate_ranges(self._starts[examples], self.sizes[examples])


def _encode_text(text: Text, tokenizer: Any, max_tokens: int) -> list[np.ndarray]:
    """Return token ids, types, sentences (-1 if special), last characters, and example sizes."""
    strings, chunks = [" ".join(words) for words in text.to_sentences()], []
    for start in range(0, len(strings), SENTENCES_PER_CHUNK):
        chunk = strings[start : start + SENTENCES_PER_CHUNK]
        sides = [chunk[part :: text.parts] for part in range(text.parts)]
        encodings = tokenizer(*sides, truncation=True, max_length=max_tokens).encodings
        ids, type_ids, parts, spans = (
            list(chain.from_iterable(getattr(encoding, name) for encoding in encodings))
            for name in ("ids", "type_ids", "sequence_ids", "offsets")
        )
        begins, ends = np.array(spans).T
        parts = [-1 if part is None else part for part in parts]
        columns = (ids, type_ids, parts, np.maximum(begins, ends - 1), list(map(len, encodings)))
        chunks.append([np.array(column) for column in columns])
    return [np.concatenate(column) for column in zip(*chunks, strict=True)]
