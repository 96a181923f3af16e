"""Character segmentation of scripts that are written without spaces between words."""

import re
import unicodedata

from harness.data.tasks.examples import Examples

_SCRIPTS = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\uff66-\uff9f"  # kana
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_MARKS = "".join(c for c in map(chr, range(0x0E00, 0x3100)) if unicodedata.category(c)[0] == "M")
_CHARACTER = re.compile(f"([{_SCRIPTS}][{_MARKS}]*)")
MAX_MEAN_WORD_LENGTH = 5
"""In characters with their marks. Segmented Chinese has about 1.6, and Thai about 3."""


def is_unspaced(split: Examples) -> bool:
    """Return whether `split` has text in those scripts that is not segmented into words."""
    words = (word for row in split.rows for words in row.sentences for word in words)
    counts = [len(_CHARACTER.findall(word)) for word in words if not word.isascii()]
    return sum(counts) > MAX_MEAN_WORD_LENGTH * sum(map(bool, counts))


def split_into_characters(split: Examples) -> int:
    """Segment those scripts in `split` in place, and return the number of changed examples."""
    changed_count = 0
    for row in split.rows:
        segmented = [
            [piece for word in words for piece in _CHARACTER.split(word) if piece]
            for words in row.sentences
        ]
        changed_count += segmented != row.sentences
        row.sentences[:] = segmented
    return changed_count
