"""The canonical columns of a gaze corpus, and the names that other programs give them."""

from harness.data.corpora import meco
from harness.data.corpora.corpus import TIME_COLUMNS
from harness.data.corpora.data_viewer import (
    AREA_INDEX,
    FIXATION_REPORT,
    SESSION,
    TRIAL,
    WORD_MEASURES,
    WORD_REPORT,
)
from harness.data.corpora.extra_measures import MEASURE_PREFIX, PLAIN_COLUMNS, add_measure_prefix
from harness.data.tables.selection import Dialect

COLUMN_ALIASES = {
    "reader": [SESSION, "participant_id"],
    "text": [],
    "trial": [TRIAL],
    "position": [FIXATION_REPORT["position"], AREA_INDEX, WORD_REPORT["position"]],
    "word": [FIXATION_REPORT["word"], WORD_REPORT["word"]],
    "sentence": [],
    "first_pass": [],
    "first_run": [WORD_REPORT["first_pass"]],
    "skip": [WORD_REPORT["skip"], "WORD_SKIP", "firstrun.skip"],
    "progressive": ["IA_FIRST_FIX_PROGRESSIVE"],
    "total": [WORD_REPORT["total"]],
    "selective_go_past": [],
    "duration": [FIXATION_REPORT["duration"]],
    "eye": ["EYE_USED"],
    "fixation": [FIXATION_REPORT["fixation"], "CURRENT_FIX_START"],
}
"""Maps each canonical column to the other source names that are recognized for it."""
MEASURE_ALIASES = {
    column: [source, *{column.removeprefix(MEASURE_PREFIX)}.intersection(PLAIN_COLUMNS)]
    for column, source in WORD_MEASURES.items()
}
"""The same for the standard measures other than the times."""
EXPLICIT_COLUMNS = ("group", "surprisal")
"""The columns that are read only if `--column` maps them."""
COLUMNS_BY_KIND = {
    "texts": ["text", "position", "word", "sentence"],
    "measures": ["reader", "text", "trial", "position", "word", "sentence", *TIME_COLUMNS],
    "fixations": ["reader", "text", "trial", "position", "word", "duration", "fixation", "eye"],
}
STRICT_FIRST_PASS = "FPRT"
"""pymovements' first-pass reading time, which is 0 after a skip. Its FRT is the first run."""
_POPEYE_KEYS = {
    "reader": ["uniform_id", "subid"],
    "text": ["itemid", "trialid"],
    "position": ["wordnum", "ianum"],
    "word": ["ia"],
    "sentence": ["sentnum"],
}
DIALECTS = (
    Dialect(
        [STRICT_FIRST_PASS, "TFT"],
        {
            "reader": ["subject_id", "reader_id"],
            "text": ["text_id", "item_id", "stimulus+page", "trial+page"],
            "position": ["word_index_in_text", "word_index", "word_idx", "word_id"],
            "sentence": ["sent_index_in_text"],
            "first_pass": [STRICT_FIRST_PASS],
            "total": ["TFT"],
            **add_measure_prefix(
                {
                    "first_fixation": ["FFD"],
                    "go_past": ["RPD_inc"],
                    "selective_go_past": ["RBRT"],
                    "fixation_count": ["TFC"],
                    "regression_in": ["TRC_in"],
                }
            ),
        },
    ),
    Dialect(["fixid", "dur"], _POPEYE_KEYS | {"fixation": ["fixid"], "duration": ["dur"]}),
    Dialect(
        ["firstrun.dur", "dur"],
        _POPEYE_KEYS
        | {"first_run": ["firstrun.dur"], "total": ["dur"]}
        | {column: [source] for column, source in meco.WORD_MEASURES.items()},
    ),
)
"""pymovements' reading measures, and the fixations and words of popEye, which MECO uses."""
