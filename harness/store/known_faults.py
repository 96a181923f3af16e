"""Known bugs of earlier versions that affect stored runs, so that a report can list those runs."""

from collections.abc import Mapping
from typing import Any

UNEQUAL_TUNING = "unequal tuning"
DESCRIPTIONS = {
    "memorised gaze": "auxiliary could memorise a small corpus, which lowers its score",
    "uncentred lexicon": "the lexicon's input acted as a large bias, which lowers its score",
    "short scanpaths": "generated paths were too short, or read punctuation as words",
    UNEQUAL_TUNING: "an arm's choices shared one noise stream, which favours its reference",
    "GECO gaze duration": "Early was GECO's gaze duration, not the paper's selective go-past time",
}
_METHOD_FAULTS = {
    "auxiliary": (2, "memorised gaze"),
    "lexicon": (2, "uncentred lexicon"),
    "scanpath": (4, "short scanpaths"),
}
"""By method: the first `version` without the fault, and the fault's name."""


def find_known_faults(params: Mapping[str, Any], part_versions: Mapping[str, int]) -> list[str]:
    """Return the keys of `DESCRIPTIONS` that apply to one run.

    Args:
        params: The run's axes.
        part_versions: The `version` of each part that trained it. Empty for a record of 0.2.0 or
            earlier, which stored none.
    """
    faults, method = [], params["method"]
    if method in _METHOD_FAULTS:
        fixed_version, fault = _METHOD_FAULTS[method]
        # The fixes did not change these settings, so their results are valid.
        is_unaffected = params.get("ratio") == "paper" or params.get("signal") in (
            "linear",
            "random",
        )
        if part_versions.get(method, 0) < fixed_version and not is_unaffected:
            faults.append(fault)
    follows_klerke = params.get("bins") == "paper" and params.get("measure") in ("early", "late")
    if not part_versions and follows_klerke and "geco" in params.get("corpus", "").split("+"):
        faults.append("GECO gaze duration")
    return faults
