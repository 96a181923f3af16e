"""The columns of EyeLink Data Viewer's word and fixation reports."""

from harness.data.corpora.extra_measures import add_measure_prefix

WORD_MEASURES = add_measure_prefix(
    {
        "first_fixation": "IA_FIRST_FIXATION_DURATION",
        "go_past": "IA_REGRESSION_PATH_DURATION",
        "selective_go_past": "IA_SELECTIVE_REGRESSION_PATH_DURATION",
        "fixation_count": "IA_FIXATION_COUNT",
        "regression_in": "IA_REGRESSION_IN",
    }
)
WORD_REPORT = {
    "position": "IA_ID",
    "word": "IA_LABEL",
    "first_pass": "IA_FIRST_RUN_DWELL_TIME",
    "total": "IA_DWELL_TIME",
    "skip": "IA_SKIP",
    **WORD_MEASURES,
}
FIXATION_REPORT = {
    "position": "CURRENT_FIX_INTEREST_AREA_ID",
    "word": "CURRENT_FIX_INTEREST_AREA_LABEL",
    "duration": "CURRENT_FIX_DURATION",
    "fixation": "CURRENT_FIX_INDEX",
}
AREA_INDEX = "CURRENT_FIX_INTEREST_AREA_INDEX"
SESSION, TRIAL = "RECORDING_SESSION_LABEL", "TRIAL_INDEX"
"""`TRIAL` is the presentation order, not a text id."""
