"""Error analysis: selects the arms and runs whose gains are broken down by tag or chunk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.analysis.breakdown import compute_gain_breakdown
from harness.analysis.comparisons import BASELINE, Contrast
from harness.analysis.metrics import GoldLabels
from harness.analysis.paired_differences import RunTable
from harness.analysis.results import Results

ARMS_PER_TASK = 2
PredictionReader = Callable[[str], np.ndarray]
"""Maps a run id to its test predictions [items]."""
GoldReader = Callable[[str], tuple[GoldLabels, np.ndarray]]
"""Maps a task's checksum to its test labels and each word's gold tag or chunk label [items]."""


def add_error_analyses(
    results: Results,
    contrasts: Sequence[Contrast],
    read_predictions: PredictionReader,
    read_gold: GoldReader,
) -> Results:
    """Return `results` with `errors` set to the gain breakdown of the best tagging `contrasts`."""
    table, tasks = RunTable(results.runs), results.cells["task"].tolist()
    frames = []
    for index in _select_best_arms(results):
        (pair,) = contrasts[index].build_terms(tasks)
        task, seeds = results.metadata.tasks[pair.task], table.find_complete_seeds(pair)
        arm, reference = (
            list(map(read_predictions, table.run_id[table.select_best_runs(side)[seeds]]))
            for side in pair[1:]
        )
        gold, names = read_gold(task.checksum)
        groups = compute_gain_breakdown(
            task.metric, gold, names, arm, reference, results.metadata.alpha
        )
        frames.append(groups.assign(contrast=index))
    return replace(results, errors=pd.concat(frames, ignore_index=True)) if frames else results


def _select_best_arms(results: Results) -> Iterator[int]:
    """Yield the contrast indices with the highest dev gain at each tagging task's largest K."""
    rows = results.comparisons
    rows = rows[(rows["against"] == BASELINE) & (rows["seeds"] > 1) & ~rows["is_synthetic"]]
    rows = rows.join(results.cells["examples"], on="baseline")
    for name, task in results.metadata.tasks.items():
        if task.kind == "tagging":
            best = rows[rows["task"] == name].sort_values(
                ["examples", "dev_gain"], ascending=False, kind="stable"
            )
            yield from best.index[:ARMS_PER_TASK]
