"""Parser for the two EyeLink Data Viewer reports of the Provo corpus."""

from pathlib import Path

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.data_viewer import (
    AREA_INDEX,
    FIXATION_REPORT,
    SESSION,
    TRIAL,
    WORD_REPORT,
)
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import (
    Recordings,
    mask_skipped_first_pass,
    read_renamed_columns,
)
from harness.data.files import find_file

PROVO = CorpusSpec("provo", "Provo Corpus (Luke & Christianson 2018), CC BY 4.0", 84, 55, 2743)
WORD_FILE = "Provo_Corpus-Eyetracking_Data.csv"
FIXATION_FILE = "Provo_Corpus-Additional_Eyetracking_Data-Fixation_Report.csv"
REPEATED_TRIAL = 56


def read_provo(directory: Path) -> Corpus:
    """Read the word report and, if present, the fixation report in `directory`."""
    # Word_Number is wrong in five texts and missing for first words, so IA_ID is the position.
    columns = WORD_REPORT | {"reader": SESSION, "text": "Text_ID"}
    words = read_renamed_columns(
        PROVO.find_file(directory, WORD_FILE), columns, encoding="mac_roman"
    )
    fixations = None
    if path := find_file(directory, FIXATION_FILE, f"**/{FIXATION_FILE}"):
        overrides = {"reader": SESSION, "text": "trial", "trial": TRIAL, "position": AREA_INDEX}
        columns = FIXATION_REPORT | overrides
        fixations = read_renamed_columns(path, columns, encoding="mac_roman", optional=["word"])
        fixations = fixations.filter_rows(
            fixations.parse_positions("trial") != REPEATED_TRIAL,
            "fixations of each reader's 56th trial, a repeat, dropped",
        )
    return PROVO.build_corpus(Recordings(None, mask_skipped_first_pass(words), fixations))
