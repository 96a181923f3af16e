"""Parser for GECO's monolingual English part, which has no fixation order and so no scanpaths."""

from pathlib import Path

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import add_measure_prefix
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import (
    Recordings,
    mask_skipped_first_pass,
    read_renamed_columns,
)
from harness.data.files import find_file
from harness.data.tables.table import Table

# The paper reports 54,364 words. The reading data has about 2,020 more.
GECO = CorpusSpec("geco", "GECO (Cop et al. 2017), no licence stated", 14, 588, 56_381)
COLUMNS = {
    "reader": "PP_NR",
    "text": "PART+TRIAL",
    "position": "WORD_ID_WITHIN_TRIAL",
    "word": "WORD",
    "first_pass": "WORD_GAZE_DURATION",
    "selective_go_past": "WORD_SELECTIVE_GO_PAST_TIME",
    "total": "WORD_TOTAL_READING_TIME",
    "skip": "WORD_SKIP",
    "id": "WORD_ID",
    **add_measure_prefix(
        {
            "first_fixation": "WORD_FIRST_FIXATION_DURATION",
            "go_past": "WORD_GO_PAST_TIME",
            "fixation_count": "WORD_FIXATION_COUNT",
        }
    ),
}
MISPLACED_WORD = "1-41-87"
"""The id of a word that the material assigns to the wrong sentence."""


def read_geco(directory: Path) -> Corpus:
    """Read the reading data in `directory`, with the material's sentence boundaries if present."""
    path = GECO.find_file(directory, "MonolingualReadingData.xlsx", "MonolingualReadingData.csv")
    words = mask_skipped_first_pass(
        read_renamed_columns(path, COLUMNS, ["selective_go_past"], sheet="DATA")
    )
    labels = words.cells["word"]
    is_boolean = labels.isin(["TRUE", "FALSE"])
    words = words.assign(word=labels.mask(is_boolean, labels.str.lower()))
    words = words.add_note(
        "words that Excel had made booleans, put in lower case", is_boolean.sum()
    )
    if material := find_file(directory, "**/EnglishMaterial.xlsx", "**/EnglishMaterial.csv"):
        words = _assign_sentences(words, material)
    return GECO.build_corpus(Recordings(None, words))


def _assign_sentences(words: Table, path: Path) -> Table:
    """Add `sentence` from the material at `path`. Unlisted ids are forward- then back-filled."""
    material = read_renamed_columns(
        path, {"id": "WORD_ID", "sentence": "SENTENCE_ID"}, sheet="ALL"
    ).cells
    material = material[(material["id"] != MISPLACED_WORD) & (material["sentence"] != "")]
    sentence_by_id = material.drop_duplicates("id").set_index("id")["sentence"]
    unique_words = words.cells.assign(number=words.parse_numbers("position")).drop_duplicates("id")
    unique_words = unique_words.sort_values(["text", "number"]).set_index("id")
    listed = sentence_by_id.reindex(unique_words.index)
    filled = listed.groupby(unique_words["text"]).ffill().groupby(unique_words["text"]).bfill()
    sentences = words.cells["id"].map(filled.fillna("unlisted"))
    note = "words in no sentence of the material, joined to their neighbours'"
    return words.assign(sentence=sentences).add_note(note, listed.isna().sum())
