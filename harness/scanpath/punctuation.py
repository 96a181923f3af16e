"""Reattaching tokenized punctuation, so that the generator reads words as readers saw them."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.gaze.paths import Paths

WORD, PREFIX, SUFFIX, STRAIGHT_QUOTE = range(4)
CLITIC = re.compile("n['\u2019]t|['\u2019](s|re|ve|ll|d|m)", re.IGNORECASE)


@dataclass(frozen=True)
class DisplayedWords:
    """A text with `it 's slow , no ?` joined into `it's slow, no?`."""

    text: Text
    token_counts: np.ndarray
    """For each running word of `text`, the number of tokens that were joined into it."""

    @classmethod
    def from_tokens(cls, tokens: Text) -> "DisplayedWords":
        """Join the punctuation and clitics of `tokens` to their words."""
        starts = np.flatnonzero(_find_word_starts(tokens))
        token_counts = np.diff(starts, append=len(tokens.tokens))
        if len(starts) == len(tokens.tokens):
            return cls(tokens, token_counts)
        forms = np.array(tokens.forms, object)[tokens.tokens]
        words = np.split(np.add.reduceat(forms, starts), starts.searchsorted(tokens.starts[1:]))
        text = Text.from_spaced_words([sentence.tolist() for sentence in words], tokens.parts)
        return cls(text, token_counts)

    def expand_paths(self, paths: Paths, sentences: np.ndarray) -> tuple[Paths, np.ndarray]:
        """Convert paths over displayed words to paths over the original tokens.

        Args:
            paths: One path for each of `sentences`. A fixation visits every token of its word.
            sentences: Sentence indices in `text`.

        Returns:
            The token paths, and for each of their positions the index of its fixation in `paths`.
        """
        sentence_lengths = self.text.lengths[sentences]
        word_indices = concatenate_ranges(self.text.starts[sentences], sentence_lengths)
        counts = self.token_counts[word_indices]
        offsets = compute_offsets(counts)
        first_words = compute_offsets(sentence_lengths)[paths.path_indices]
        words = first_words + paths.positions - 1
        positions = concatenate_ranges(offsets[words] - offsets[first_words] + 1, counts[words])
        fixations = np.repeat(np.arange(len(words)), counts[words])
        lengths = np.bincount(paths.path_indices[fixations], minlength=len(paths))
        return Paths(positions, lengths), fixations


def _classify_token(form: str) -> int:
    categories = set(map(unicodedata.category, form))
    if form == '"':
        return STRAIGHT_QUOTE
    if form in ("`", "``", "#", "¿", "¡") or (form and categories <= {"Ps", "Pi", "Sc"}):
        return PREFIX
    is_punctuation = form not in ("", "&") and all(name.startswith("P") for name in categories)
    return SUFFIX if is_punctuation or CLITIC.fullmatch(form) else WORD


def _find_word_starts(text: Text) -> np.ndarray:
    """Return a boolean array over the running tokens, True where a displayed word starts."""

    def count_within_sentence(mask: np.ndarray) -> np.ndarray:
        counts = mask.cumsum()
        return counts - np.repeat((counts - mask)[text.starts], text.lengths)

    kinds = np.array([_classify_token(form) for form in text.forms])[text.tokens]
    is_quote = kinds == STRAIGHT_QUOTE
    kinds[is_quote] = np.where(count_within_sentence(is_quote) % 2, PREFIX, SUFFIX)[is_quote]
    # Punctuation at either end of a sentence has only one word to attach to.
    words_so_far = count_within_sentence(kinds == WORD)
    word_totals = np.repeat(words_so_far[text.starts + text.lengths - 1], text.lengths)
    kinds[words_so_far == 0] = PREFIX
    kinds[(kinds != WORD) & (words_so_far == word_totals)] = SUFFIX
    is_start = (kinds != SUFFIX) & (np.roll(kinds, 1) != PREFIX)
    is_start[text.starts] = True
    return is_start
