"""Parser for the UCL corpus. It has no total-time column, so totals come from its fixations."""

from pathlib import Path

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import add_measure_prefix
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import Recordings, read_renamed_columns

UCL = CorpusSpec("ucl", "UCL corpus (Frank et al. 2013), no licence stated", 43, 205, 1931)
COLUMNS = {"reader": "subj_nr", "text": "sent_nr", "position": "word_pos", "word": "word"}
WORD_MEASURES = add_measure_prefix(
    {"first_fixation": "RTfirstfix", "go_past": "RTgopast", "selective_go_past": "RTrightbound"}
)


def read_ucl(directory: Path) -> Corpus:
    """Read the reading-time and fixation tables in `directory`."""
    word_path = UCL.find_file(directory, "eyetracking.RT.txt")
    fixation_path = UCL.find_file(directory, "eyetracking.fix.txt")
    fixations = read_renamed_columns(
        fixation_path, COLUMNS | {"duration": "fix_duration"}, optional=["word"]
    )
    measures = read_renamed_columns(
        word_path, COLUMNS | WORD_MEASURES | {"first_pass": "RTfirstpass", "sentence": "sent_nr"}
    )
    return UCL.build_corpus(Recordings(None, measures, fixations))
