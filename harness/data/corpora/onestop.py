"""Parser for OneStop's ordinary reading: first readings with no question preview."""

from pathlib import Path

import numpy as np

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.data_viewer import FIXATION_REPORT, WORD_REPORT
from harness.data.corpora.numbering import normalize_word_indices
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import (
    Recordings,
    mask_skipped_first_pass,
    read_renamed_columns,
)
from harness.data.files import find_file
from harness.data.tables.table import Table
from harness.errors import InputError

ONESTOP = CorpusSpec("onestop", "OneStop (Berzak et al. 2025), CC BY 4.0", 180, 324)
COLUMNS = {
    "reader": "participant_id",
    "text": "article_batch+article_id+paragraph_id+difficulty_level",
    **{flag: flag for flag in ("question_preview", "repeated_reading_trial", "practice_trial")},
}
FILE_NAMES = [
    f"Paragraph{regime}.csv{archive}" for regime in ("_ordinary", "") for archive in ("", ".zip")
]
"""In order of preference, after `ia_` or `fixations_`."""
EXCLUDED_TRIAL_FLAGS = {
    "practice_trial": "practice",
    "question_preview": "reading after a question",
    "repeated_reading_trial": "repeated reading",
}


def read_onestop(directory: Path) -> Corpus:
    """Read the ordinary trials in `directory`, raising `InputError` if there are none."""
    path = ONESTOP.find_file(directory, *(f"ia_{name}" for name in FILE_NAMES))
    words = mask_skipped_first_pass(_read_ordinary_trials(path, WORD_REPORT, "words"))
    fixations = None
    if fixation_path := find_file(directory, *(f"**/fixations_{name}" for name in FILE_NAMES)):
        fixations = _read_ordinary_trials(fixation_path, FIXATION_REPORT, "fixations")
    return ONESTOP.build_corpus(normalize_word_indices(Recordings(None, words, fixations)))


def _read_ordinary_trials(path: Path, report: dict[str, str], noun: str) -> Table:
    optional = list(EXCLUDED_TRIAL_FLAGS) if "_ordinary" in path.name else ["practice_trial"]
    table = read_renamed_columns(path, report | COLUMNS, optional)
    for flag, kind in EXCLUDED_TRIAL_FLAGS.items():
        if flag in table:
            table = table.filter_rows(
                np.logical_not(table.parse_flags(flag)), f"{noun} of {kind}, dropped"
            )
    if table.cells.empty:
        raise InputError(
            f"{path} has no ordinary reading: every trial is a practice, a repeat or one with a "
            "question preview. To use those, give the files to `harness data add` under a new name."
        )
    return table
