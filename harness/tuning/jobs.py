"""The job that a worker executes for a search. Importing this module imports no torch."""

import time
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from harness.cluster.trials import Worker
from harness.store.records import TrainingSummary
from harness.sweep.jobs import fetch_inputs
from harness.training.spec import RunSpec


class Validation(NamedTuple):
    summary: TrainingSummary
    is_last: bool


def execute_search_trial(spec: RunSpec, worker: Worker) -> Iterator[Validation | str]:
    """Train `spec`, and yield each validation, or the traceback of an error."""
    from harness.training.run import Run

    try:
        started, run = time.time(), Run(spec, fetch_inputs(spec, worker), worker.device)
        for is_last in run.train_with_early_stopping():
            summary = TrainingSummary(
                params=spec.get_params(),
                curve=run.curve,
                dev_score=run.best_validation["dev_score"],
                best_epoch=run.best_validation["epoch"],
                started=started,
                seconds=time.time() - started,
            )
            yield Validation(summary, is_last)
    except Exception:  # one trial's error must not stop the others
        yield traceback.format_exc()
