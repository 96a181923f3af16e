"""Metadata of published corpora, and the parsing steps that they have in common."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.corpora.assemble import assemble_corpus
from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import drop_unusable_measures
from harness.data.corpora.layouts import merge_layouts
from harness.data.corpora.recordings import Recordings
from harness.data.corpora.repair import repair_recordings
from harness.data.downloads.sources import SOURCES
from harness.data.files import find_file, require_file
from harness.data.languages import ENGLISH

WORD_COUNT_TOLERANCE = 0.01
"""Relative. Papers count words in slightly different ways."""


@dataclass(frozen=True)
class CorpusSpec:
    source: str
    credit: str
    readers: int | None = None
    texts: int | None = None
    words: int | None = None
    readings: int | None = None
    language: str | None = ENGLISH
    text_tolerance: int = 0
    """The accepted deviation from `texts`, where the count of the released files is approximate."""

    def find_file(self, directory: Path, *patterns: str) -> Path:
        """Return the file matching `patterns` in `directory`, or raise `InputError`.

        Subdirectories are searched too, because extracting an archive may create one.
        """
        recursive_patterns = [f"**/{pattern}" for pattern in patterns]
        return find_file(directory, *patterns, *recursive_patterns) or require_file(
            directory, *patterns, source=SOURCES[self.source].download_instructions
        )

    def build_corpus(self, recordings: Recordings) -> Corpus:
        """Repair and assemble `recordings`. Deviations from the published sizes become `caveat`."""
        if recordings.measures is not None:
            recordings = recordings._replace(measures=drop_unusable_measures(recordings.measures))
        corpus = assemble_corpus(repair_recordings(merge_layouts(recordings)), self.credit)
        sizes, mismatches = corpus.sizes, []
        tolerances = {
            "texts": self.text_tolerance,
            "words": WORD_COUNT_TOLERANCE * (self.words or 0),
        }
        if corpus.fixations is not None:
            sizes["readings"] = corpus.fixations.groupby(["reader", "text"]).ngroups
        for noun in ("readers", "texts", "words", "readings"):
            expected, actual = getattr(self, noun), sizes.get(noun, 0)
            if expected and abs(actual - expected) > tolerances.get(noun, 0):
                mismatches.append(f"{actual:,} {noun} in place of {expected:,}")
        return replace(corpus, caveat=" and ".join(mismatches), language=self.language)
