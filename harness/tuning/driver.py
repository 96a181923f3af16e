"""`harness tune`: hyperparameter search for each cell on development data."""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from harness.cluster.compute import Compute
from harness.data.tasks.task import Task
from harness.errors import get_exception_line
from harness.hashing import compute_checksum
from harness.logs import log_to_directory
from harness.reports.tables import render_csv
from harness.signals import handle_shutdown_signals
from harness.store.ledger import TUNING_LEDGER, Ledger
from harness.store.output import Output
from harness.study.plan import Plan
from harness.sweep.progress import format_duration
from harness.sweep.workload import Confirm, Workload
from harness.tracking.database import SEARCH_DATABASE, find_database
from harness.tracking.tracker import Tracker
from harness.tuning.optuna_studies import OptunaStudyManager, read_trial_summary
from harness.tuning.searches import apply_best_trials, build_searches
from harness.tuning.trials import run_searches

logger = logging.getLogger(__name__)

STUDY_FILE_HEADER = "# Written by harness tune.\n"
STUDY_FILE, TRIALS_FILE = "tuned.yaml", "trials.csv"


@dataclass(frozen=True)
class TuningResult:
    trials: pd.DataFrame
    """A row for each trial: its cell, its settings, `dev_score`, `pruned` and `winner`."""
    study_file: Path | None
    """None if trials failed, so that some cell has not used its full trial budget."""


def run_tuning(
    plan: Plan, output: Output, compute: Compute, console: Console, confirm: Confirm
) -> TuningResult:
    """Run or resume the searches of `plan`, and write `tuned.yaml` and `trials.csv` to `output`.

    Raises InputError if the study cannot be tuned or an output name is a user's file. `confirm` may
    raise before anything is written.
    """
    output_directory, searches, study = output.directory, build_searches(plan), plan.source.study
    assert study.tune is not None
    origin = {"study": study.name, "searches": compute_checksum([search.id for search in searches])}
    with output.wrap_io_errors():
        ledger = _open_ledger(output)
        ledger.check_writable([STUDY_FILE, TRIALS_FILE])
    if ledger.origin and ledger.origin != origin:
        console.print(
            f"This replaces the files of another search, of {ledger.origin['study']}. Its trials "
            "stay in the database, and rerunning its command rewrites the files."
        )
    objects = {key: _drop_test_data(value) for key, value in plan.inputs.objects.items()}
    specs = [search.start for search in searches]
    workload = Workload.from_specs(specs, objects, compute.capacity, output.open_store())
    workload.check_gpus()
    seconds = workload.prerequisite_seconds + study.tune.trials * workload.estimate_run_seconds()
    description = (
        f"{study.name}: {study.tune.trials} trials for each of {len(searches):,} cells "
        f"(about {format_duration(seconds)} in all, before pruning)."
    )
    console.print(description)
    confirm(seconds)

    with handle_shutdown_signals() as shutdown, output.acquire_lock(), ExitStack() as stack:
        stack.enter_context(log_to_directory(output_directory))
        logger.info("Plan from %s: %s", plan.source.path, description)
        manager = OptunaStudyManager(searches, study.tune.trials, output_directory)
        ray = stack.enter_context(closing(compute.get_ray_process(workload.worker_count)))
        if manager.trials_left:
            ray.start()  # in the background, while the tracker imports MLflow
        tracker = Tracker(output_directory, f"{study.name}-tune", console.print)
        stack.callback(tracker.close)

        def on_end(search_index: int, error: str) -> None:
            _track_trials(manager, search_index, tracker)
            if error:
                logger.error("A trial of search %d failed:\n%s", search_index, error)
            else:
                logger.info("A trial of search %d finished.", search_index)
            outcome = f"A trial failed: {get_exception_line(error)} " if error else ""
            console.print(f"{outcome}{manager.trials_left:,} trials left.")

        for search_index in range(len(searches)):
            _track_trials(manager, search_index, tracker)
        if manager.trials_left:
            with closing(ray):
                run_searches(manager, workload, output, ray, console, on_end, shutdown.check)

        trials = _build_trials_table(manager, plan)
        winners = [manager.get_best_trial(index) for index in range(len(searches))]
        contents = {TRIALS_FILE: render_csv(trials)}
        if all(winners):
            best_params = [winner.params for winner in winners if winner]
            tuned_study = apply_best_trials(study, list(zip(searches, best_params, strict=True)))
            text = replace(plan.source, study=tuned_study).to_yaml()
            contents[STUDY_FILE] = (STUDY_FILE_HEADER + text).encode()
        names = _open_ledger(output).write_files(
            contents, console.print, origin=origin, rename_conflicts=True
        )
        study_file = output_directory / names[STUDY_FILE] if STUDY_FILE in names else None
        if study_file:
            tracker.log_report([study_file, output_directory / names[TRIALS_FILE]])
        tracker.wait()
    return TuningResult(trials, study_file)


def _open_ledger(output: Output) -> Ledger:
    """Version 0.2.0 kept no ledger for a search, so its files are recognized by their headers."""
    has_search = find_database(output.directory, SEARCH_DATABASE).exists()
    unverified = []
    for name, header in ((STUDY_FILE, STUDY_FILE_HEADER), (TRIALS_FILE, "cell,")):
        path = output.directory / name
        if has_search and path.is_file() and path.read_bytes().startswith(header.encode()):
            unverified.append(name)
    return Ledger(output.files, TUNING_LEDGER, unverified)


def _drop_test_data(prepared: Any) -> Any:
    if not isinstance(prepared, Task):
        return prepared
    return replace(prepared, test=prepared.test.select(np.arange(0)))


def _track_trials(manager: OptunaStudyManager, search_index: int, tracker: Tracker) -> None:
    search = manager.searches[search_index].id
    summaries = {
        f"{search}-{trial.number}": read_trial_summary(trial)
        for trial in manager.list_scored_trials(search_index)
    }
    tracker.log_runs(summaries, summaries.__getitem__)


def _build_trials_table(manager: OptunaStudyManager, plan: Plan) -> pd.DataFrame:
    rows = []
    for search_index in range(len(manager.searches)):
        winner = manager.get_best_trial(search_index)
        for trial_index, trial in enumerate(manager.list_scored_trials(search_index)):
            summary = read_trial_summary(trial)
            outcome = {"dev_score": summary.dev_score, "pruned": trial.state.name == "PRUNED"}
            is_winner = winner is not None and trial.number == winner.number
            rows.append(
                summary.params
                | {"cell": search_index, "trial": trial_index, **outcome, "winner": is_winner}
            )
    axes = [
        *plan.source.study.named_axes,
        *(axis for search in manager.searches for axis in search.ranges),
    ]
    return pd.DataFrame(
        rows, columns=["cell", *dict.fromkeys(axes), "trial", "dev_score", "pruned", "winner"]
    )
