"""Results of a study whose scores are drawn around given gains, so that nothing is trained."""

import numpy as np
import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY, Contrast
from harness.analysis.metadata import Metadata, TaskMetadata
from harness.analysis.metrics import JackknifeScores
from harness.analysis.results import CORE_AXES, analyze_runs
from harness.reports.formatting import FormattedResults

MARGIN = 0.5
ARM = {"method": "lexicon", "corpus": "c", "measure": "total", "view": "mean", "signal": "gaze"}


def simulate_report(*arms, seeds=10, missing_count=0, degenerate=False, **metadata):
    """Return the formatted results of `arms`, with a baseline for each task.

    An arm is a mapping of cell columns, and of these keys: `gain` and `sd` of its score, `controls`
    (each control's gain over the baseline) and `primary`. The last `missing_count` are missing.
    `degenerate` applies to every run.
    """
    arms = [{"task": "t", "gain": 0, "sd": 0.1, "controls": {}} | ARM | arm for arm in arms]
    tasks = list(dict.fromkeys(arm["task"] for arm in arms))
    cells = [{"task": task, "method": "none", "gain": 0, "sd": 0.1} for task in tasks]
    pairs = []
    for arm in arms:
        index, controls = len(cells), arm.pop("controls")
        pairs.append((index, tasks.index(arm["task"]), BASELINE))
        pairs += [(index, index + n, name) for n, name in enumerate(controls, start=1)]
        settings = {key: arm[key] for key in ("task", "sd", *ARM)}
        cells += [arm, *(settings | {"signal": name, "gain": g} for name, g in controls.items())]
    families = [
        PRIMARY if cells[arm].get("primary") else f"{cells[arm]['signal']} {against}"
        for arm, _, against in pairs
    ]
    contrasts = [
        Contrast(
            *([arm], [reference], against, against != BASELINE, 1, MARGIN),
            *(family, families.count(family), f"{arm} {against}"),
            is_synthetic=cells[arm]["signal"] == "planted",
        )
        for (arm, reference, against), family in zip(pairs, families, strict=True)
    ]
    frame = pd.DataFrame(cells, dtype=object).assign(encoder="bilstm", k=100, examples=100)
    frame = frame.assign(
        baseline=frame["task"].map(tasks.index),
        group=frame["method"] + (", " + frame["view"]).fillna(""),
        **dict.fromkeys(["tuned", "choices", "lambda"]),
    )
    noise = np.random.default_rng(0).normal(size=(len(cells), seeds))
    noise -= noise.mean(axis=1, keepdims=True)
    scores = 80 + frame[["gain"]].to_numpy(float) + frame[["sd"]].to_numpy(float) * noise
    cell, seed = np.indices(scores.shape).reshape(2, -1)
    runs = pd.DataFrame({"cell": cell, "seed": seed, "test_score": scores.ravel()})
    runs = runs.join(frame[["task", "method"]], on="cell").assign(
        **{"run_id": runs.index, "choice": 0, "rerun": 0, "draw": np.nan, "dev_score": 0.0},
        **{"status": "done", "degenerate": degenerate, "known_faults": "", "machine": "cpu"},
    )
    runs.loc[len(runs) - missing_count :, ["status", "test_score"]] = "missing", np.nan
    task_metadata = {
        task: TaskMetadata(task.upper(), "accuracy", [100, 10, 10], 10, 50, "tagging", "", "", "")
        for task in tasks
    }
    extra_axes = [axis for axis in ("target", "readers", "adapter", "pooling") if axis in frame]
    results = analyze_runs(
        Metadata(
            "study", range(seeds), 0.05, {"accuracy": MARGIN}, tasks=task_metadata, **metadata
        ),
        [*CORE_AXES, *extra_axes],
        frame.drop(columns=["gain", "sd", "primary"], errors="ignore"),
        runs,
        contrasts,
        lambda run: JackknifeScores(scores.flat[run], np.zeros(0)),
    )
    return FormattedResults(results)
