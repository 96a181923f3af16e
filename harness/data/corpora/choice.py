"""Choose the corpora that `all` and `auto` stand for: one language, and each recording once."""

from collections.abc import Mapping
from typing import NamedTuple

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.duplicates import have_common_recordings
from harness.data.languages import explain_language_mismatch
from harness.data.text import Text


class CorpusChoice(NamedTuple):
    names: list[str]
    omitted: dict[str, str]
    """The reason for each corpus that was not chosen."""


def choose_corpora(
    corpora: Mapping[str, Corpus], target: str, language: str | None, text: Text
) -> CorpusChoice:
    """Choose the corpora in a target's language, without any that repeats another's recordings.

    Args:
        corpora: The candidates by name. Of two duplicates, the earlier is chosen.
        target: The name of the task or corpus to match, for the reasons.
        language: The target's stated language, if any.
        text: The target's text.

    Returns:
        The chosen names, sorted, and the reason for each omission.
    """
    names: list[str] = []
    omitted = {}
    for name, corpus in corpora.items():
        if evidence := explain_language_mismatch((corpus.language, language), (corpus.text, text)):
            omitted[name] = f"{name} is not in the language of {target} ({evidence})"
        elif originals := [
            other for other in names if have_common_recordings(corpus, corpora[other])
        ]:
            omitted[name] = f"{name} repeats recordings of {' and '.join(sorted(originals))}"
        else:
            names.append(name)
    return CorpusChoice(sorted(names), omitted)
