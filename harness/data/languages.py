"""The language of a corpus or task: as stated, or else compared by word frequencies."""

import re
from collections import Counter
from pathlib import Path

from harness.data.cache import load_or_compute
from harness.data.files import LANGUAGE_FILE, read_lines
from harness.data.text import Text
from harness.errors import InputError

ENGLISH = "en"
MIN_WORD_OVERLAP = 0.12
"""English corpora and tasks overlap by 0.25 or more, and Danish with English by 0.07 or less."""
_UNSPACED_SCRIPTS = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Each Thai, Lao, Japanese, Chinese or Korean character is a token, as their segmentation varies.
_WORD = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W\d_{_UNSPACED_SCRIPTS}]+")


def parse_language(tag: str, origin: str) -> str:
    """Return the ISO 639 code of a tag such as `da` or `en-GB`.

    Raises:
        InputError: `tag` is no language tag. The message names `origin`, where it was given.
    """
    match = re.fullmatch(r"([a-z]{2,3})([-_][a-z\d]+)*", tag.strip().lower())
    if not match:
        raise InputError(
            f"{origin}: '{tag.strip()[:40]}' is not a language code. Use an ISO 639 code, such as "
            "en or da."
        )
    return "no" if match[1] in ("nb", "nn") else match[1]


def read_language(directory: Path) -> str | None:
    """Return the code in a data set's language.txt, or None if it has no such file."""
    path = directory / LANGUAGE_FILE
    return parse_language(" ".join(read_lines(path)), str(path)) if path.is_file() else None


def explain_language_mismatch(
    languages: tuple[str | None, str | None], texts: tuple[Text, Text]
) -> str | None:
    """Return the evidence that two data sets differ in language, or None if they do not.

    Args:
        languages: The stated code of each, or None.
        texts: The text of each, which decides unless both codes are stated and comparable.
    """
    first, second = languages
    # A two-letter and a three-letter code may name one language.
    if first and second and len(first) == len(second):
        return None if first == second else f"{first}, not {second}"
    key = ["word overlap", *(text.checksum for text in texts)]
    overlap = load_or_compute(key, lambda: _compute_word_overlap(*texts))
    if overlap >= MIN_WORD_OVERLAP:
        return None
    return f"word frequencies overlap by {overlap:.0%}; {LANGUAGE_FILE} in both overrides this"


def _compute_word_overlap(first: Text, second: Text) -> float:
    """Return the intersection of the two unigram distributions, from 0 to 1."""
    left, right = _compute_frequencies(first), _compute_frequencies(second)
    return sum(min(frequency, right.get(word, 0)) for word, frequency in left.items())


def _compute_frequencies(text: Text) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for form, count in zip(text.forms, text.type_counts.tolist(), strict=True):
        for word in _WORD.findall(form.casefold()):
            counts[word] += count
    total = max(counts.total(), 1)
    return {word: count / total for word, count in counts.items()}
