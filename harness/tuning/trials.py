"""The trial source for Optuna's suggestions, with pruning."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from rich.console import Console

from harness.cluster.ray_process import RayProcess
from harness.cluster.trials import Trial
from harness.errors import get_exception_line
from harness.store.checkpoints import Checkpoints
from harness.store.output import Output
from harness.store.store import get_prerequisite_id
from harness.sweep.prerequisite_trials import PrerequisiteTrials
from harness.sweep.progress import PRINT_INTERVAL_SECONDS
from harness.sweep.scheduling import IdleTimeout
from harness.sweep.workload import Workload
from harness.training.prerequisite import Prerequisite
from harness.tuning.jobs import Validation, execute_search_trial
from harness.tuning.optuna_studies import OptunaStudyManager

logger = logging.getLogger(__name__)


def run_searches(
    manager: OptunaStudyManager,
    workload: Workload,
    output: Output,
    ray: RayProcess,
    console: Console,
    on_end: Callable[[int, str], None],
    check_shutdown: Callable[[], None],
) -> None:
    """Run the remaining trials of `manager` on `ray`, and store their prerequisites in `output`.

    `on_end` receives each finished trial's search index and its error, or "". `check_shutdown` is
    polled, and raises to stop. Raises SweepStopped if no worker is available for
    `IDLE_TIMEOUT_SECONDS`, or if Ray stops.
    """
    idle_timeout, printed_at = IdleTimeout(), time.monotonic()

    def on_step() -> None:
        nonlocal printed_at
        check_shutdown()
        status = prerequisites.format_status()
        if status and time.monotonic() - printed_at > PRINT_INTERVAL_SECONDS:
            printed_at = time.monotonic()
            console.print(f"{status.capitalize()}.")
        is_idle = prerequisites.dispatcher.is_idle and not trials.started_ids
        idle_timeout.check(is_idle, [str(request) for request in workload.worker_counts])

    def store_result(job: Prerequisite, result: Any) -> None:
        job.write_result(result, store.get_prerequisite_file(job.kind, job.checksum))
        checkpoints.delete(get_prerequisite_id(job.kind, job.checksum))

    store, checkpoints = output.open_store(), Checkpoints(output.files / "store")
    if any(workload.prerequisites):
        store.create()
    prerequisites = PrerequisiteTrials(workload, checkpoints, console, store_result)
    trials = SearchTrials(manager, workload, prerequisites, on_end)
    ray.run_trials([prerequisites, trials], workload.objects, on_step, cache(console.print))


class SearchTrials:
    """A `TrialSource`. A search waits while `prerequisites` computes its inputs."""

    def __init__(
        self,
        manager: OptunaStudyManager,
        workload: Workload,
        prerequisites: PrerequisiteTrials,
        on_end: Callable[[int, str], None],
    ) -> None:
        self._manager, self._workload, self._on_end = manager, workload, on_end
        self._prerequisites = prerequisites
        self._active: dict[str, tuple[int, dict[str, Any]]] = {}
        self._preempted: deque[tuple[int, dict[str, Any]]] = deque()
        self.started_ids: set[str] = set()

    @property
    def is_done(self) -> bool:
        return not self._manager.trials_left

    def suggest_trial(self, trial_id: str) -> Trial | None:
        if len(self._active) > self._workload.worker_count:
            return None
        suggestion = self._preempted.popleft() if self._preempted else self._ask_manager()
        if suggestion is None:
            return None
        self._active[trial_id] = search_index, values = suggestion
        search = self._manager.searches[search_index]
        return Trial(
            self._workload.group_by_run_id[search.start.id].request,
            {key for _, key in search.start.inputs},
            partial(execute_search_trial, search.build_spec(values)),
        )

    def handle_start(self, trial_id: str) -> None:
        self.started_ids.add(trial_id)

    def handle_result(self, trial_id: str, result: Validation | str) -> bool:
        if isinstance(result, str):
            self._fail_trial(self._release_trial(trial_id)[0], result)
            return True
        (search_index, _), (summary, is_last) = self._active[trial_id], result
        is_pruned = not is_last and self._manager.should_prune(
            search_index, len(summary.curve), summary.dev_score
        )
        if is_last or is_pruned:
            self._release_trial(trial_id)
            self._manager.tell(search_index, summary, pruned=is_pruned)
            self._on_end(search_index, "")
        return is_last or is_pruned

    def handle_worker_failure(self, trial_id: str, error: str, was_preempted: bool) -> None:
        suggestion = self._release_trial(trial_id)
        if was_preempted:
            logger.warning("A node was preempted, so its trial restarts:\n%s", error)
            self._preempted.append(suggestion)
        else:
            summary = f"The trial's worker was lost: {get_exception_line(error)}"
            self._fail_trial(suggestion[0], f"{error}\n{summary}")

    def _ask_manager(self) -> tuple[int, dict[str, Any]] | None:
        specs = [search.start for search in self._manager.searches]
        is_waiting = self._prerequisites.is_waiting
        blocked = {index for index, spec in enumerate(specs) if is_waiting(spec)}
        while suggestion := self._manager.ask(blocked):
            if not (error := self._prerequisites.get_error(specs[suggestion[0]])):
                return suggestion
            self._fail_trial(suggestion[0], error)
        return None

    def _release_trial(self, trial_id: str) -> tuple[int, dict[str, Any]]:
        self.started_ids.discard(trial_id)
        return self._active.pop(trial_id)

    def _fail_trial(self, search_index: int, error: str) -> None:
        self._manager.tell(search_index, None)
        self._on_end(search_index, error)
