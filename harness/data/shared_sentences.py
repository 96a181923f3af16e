"""Find the sentences that two texts share, whatever their tokenisation, case and punctuation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from harness.data.cache import load_or_compute
from harness.data.text import Text

MIN_CONTAINED_LENGTH = 30
"""In letters and digits. A shorter sentence inside another may be a common phrase."""
_IGNORED = re.compile(r"-[lr][rsc]b-|[\W_]")  # Penn Treebank brackets, and punctuation


def normalize_word(word: str) -> str:
    """Return the letters and digits of `word`, in lower case and without accents."""
    return _IGNORED.sub("", unicodedata.normalize("NFKD", word).casefold())


def find_shared_sentences(first: Text, second: Text) -> list[tuple[int, int]]:
    """Return the index pairs of the sentences of `first` and `second` that match.

    Two sentences match if they are equal, or if one contains the other, as when the texts are
    segmented differently or an example has several sentences.
    """

    def find_pairs() -> list[tuple[int, int]]:
        left, right = _index_sentences(first), _index_sentences(second)
        matches = {(key, key) for key in left.keys() & right.keys()}
        matches.update(_find_contained(left, right))
        matches.update((outer, inner) for inner, outer in _find_contained(right, left))
        return sorted((i, j) for a, b in matches for i in left[a] for j in right[b])

    return load_or_compute(["shared sentences", first.checksum, second.checksum], find_pairs)


def _index_sentences(text: Text) -> dict[str, list[int]]:
    normalized = {form: normalize_word(form) for form in text.forms}
    indices = defaultdict(list)
    for index, words in enumerate(text.to_sentences()):
        if key := "".join(normalized[word] for word in words):
            indices[key].append(index)
    return indices


def _find_contained(
    inner_keys: dict[str, list[int]], outer_keys: dict[str, list[int]]
) -> Iterator[tuple[str, str]]:
    by_prefix = defaultdict(list)
    for inner in inner_keys:
        by_prefix[inner[:MIN_CONTAINED_LENGTH]].append(inner)
    for outer in outer_keys:
        for start in range(len(outer) - MIN_CONTAINED_LENGTH + 1):
            for inner in by_prefix.get(outer[start : start + MIN_CONTAINED_LENGTH], ()):
                if outer.startswith(inner, start):
                    yield inner, outer
