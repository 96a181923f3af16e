"""WordNet synonyms of a task's words."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from harness.data.text import strip_punctuation
from harness.errors import InputError
from harness.hashing import compute_checksum

CREDIT = "WordNet (Princeton University), WordNet licence"
FUNCTION_WORDS = """
    a about above after again against all also am an and any are as at be because been before
    being below between both but by can could did do does doing down during each either few for
    from further had has have having he her here hers herself him himself his how i if in into
    is it its itself just may me might more most must my myself neither no nor not now of off on
    once only or other ought our ours ourselves out over own same shall she should so some such
    than that the their theirs them themselves then there these they this those through to too
    under until up upon us very was we were what when where which while who whom whose why will
    with would you your yours yourself yourselves ca d ll m n't re s t ve wo
"""


@dataclass(frozen=True, eq=False)
class Synonyms:
    by_word: dict[str, list[str]]
    """By lower-case word, sorted. Function words, and words that have none, are not listed."""

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.by_word)


def get_synonym_key(form: str) -> str:
    """Return the key of the word `form` in `Synonyms`: lower case, without outer punctuation."""
    return strip_punctuation(form).lower()


def read_synonyms(directory: Path, forms: Iterable[str]) -> Synonyms:
    """Return the synonyms of `forms`. Raise InputError if `directory` has no WordNet."""
    wordnet, by_word = _open_wordnet(directory), {}
    for word in sorted(set(map(get_synonym_key, forms)) - set(FUNCTION_WORDS.split())):
        if word.replace("-", "").isalpha():
            names = {name for synset in wordnet.synsets(word) for name in synset.lemma_names()}
            if synonyms := {name.replace("_", " ").lower() for name in names} - {word}:
                by_word[word] = sorted(synonyms)
    return Synonyms(by_word)


@cache
def _open_wordnet(directory: Path) -> Any:
    import nltk.data
    from nltk.corpus.reader import WordNetCorpusReader

    class EnglishWordNet(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "wordnet") -> None:
            """The mapping serves other languages only, and would read WordNet a second time."""

    # NLTK opens only files under its search path.
    nltk.data.path.append(str(directory))
    for resource in ("corpora/wordnet.zip/wordnet/", "corpora/wordnet/"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return EnglishWordNet(nltk.data.find(resource, [str(directory)]), None)
        except LookupError:
            continue
    raise InputError(
        f"Missing data: the eda method needs {directory / 'corpora' / 'wordnet.zip'}. "
        f"Put it there, or move {directory} away and run `harness data fetch wordnet`."
    )
