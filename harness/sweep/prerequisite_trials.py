"""The trial source that computes the prerequisites of runs."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from rich.console import Console

from harness.cluster.trials import Trial
from harness.store.checkpoints import Checkpoints
from harness.sweep.jobs import Epoch, Outcome, execute_prerequisite
from harness.sweep.prerequisites import PrerequisiteSpec, list_dependencies
from harness.sweep.progress import format_duration
from harness.sweep.scheduling import Dispatcher
from harness.sweep.trials import DispatchedTrials
from harness.sweep.workload import Workload
from harness.training.prerequisite import PREREQUISITE_TITLES, Prerequisite
from harness.training.spec import RunSpec

logger = logging.getLogger(__name__)


class PrerequisiteTrials(DispatchedTrials[PrerequisiteSpec]):
    """Computes the missing prerequisites of `workload` into its `objects`, dependencies first.

    A result that only other prerequisites read is removed from `workload` once they have ended.

    Args:
        workload: The runs that need the prerequisites.
        checkpoints: Where a model in training saves its state.
        console: Receives progress messages.
        store_result: Called with each job and result that the store lacks, before any run uses it.
    """

    def __init__(
        self,
        workload: Workload,
        checkpoints: Checkpoints,
        console: Console,
        store_result: Callable[[Prerequisite, Any], None],
    ) -> None:
        super().__init__(Dispatcher({}, workload.capacity, self._handle_failure))
        self._objects, self._checkpoints, self._console = workload.objects, checkpoints, console
        self._requests, self._store_result = workload.prerequisite_requests, store_result
        self._epochs: dict[str, int] = {}
        self._errors: dict[str, str] = {}
        self._callbacks: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self._results, cached, specs = workload.prerequisites
        for job in cached:
            if result := self._results.get(job.checksum) or job.read_result(job.cache_path):
                store_result(job, result)
        self._run_keys = {key for group in workload.groups for _, key in group.specs[0].inputs}
        self._reader_counts = Counter(
            dependency.checksum for spec in specs for dependency in list_dependencies(spec.job)
        )
        self._pending = {spec.job.checksum: spec.job for spec in specs}
        self._objects.update((spec.id, spec.job.drop_inputs()) for spec in specs)
        self._jobs_by_id = {spec.id: spec.job for spec in specs}
        if specs:
            duration = format_duration(workload.prerequisite_seconds)
            console.print(f"Computing {self._format_counts()}, in about {duration}.")
        self.call_when_ready(specs, self._enqueue_jobs)

    def is_waiting(self, spec: RunSpec | PrerequisiteSpec) -> bool:
        """Return whether an input of `spec` is still being computed."""
        return any(key in self._pending for _, key in spec.inputs)

    def get_error(self, spec: RunSpec | PrerequisiteSpec) -> str:
        """Return the error of an input of `spec` that could not be computed, or ""."""
        return next((self._errors[key] for _, key in spec.inputs if key in self._errors), "")

    def call_when_ready[T: RunSpec | PrerequisiteSpec](
        self, specs: Iterable[T], on_ready: Callable[[Sequence[T]], None]
    ) -> None:
        """Pass each of `specs` to `on_ready` once, when all its inputs are computed or failed."""
        ready, waiting = [], defaultdict(list)
        for spec in specs:
            if key := next((key for _, key in spec.inputs if key in self._pending), ""):
                waiting[key].append(spec)
            else:
                ready.append(spec)
        for key, group in waiting.items():
            self._callbacks[key].append(partial(self.call_when_ready, group, on_ready))
        if ready:
            on_ready(ready)

    def format_status(self) -> str:
        """Return the number of pending jobs and their epochs, or "" if none is pending."""
        if not self._pending:
            return ""
        epochs = [str(epoch) for key, epoch in self._epochs.items() if key in self._pending]
        suffix = f" (at epoch {', '.join(epochs)})" if epochs else ""
        return f"waiting for {self._format_counts()}{suffix}"

    def suggest_trial(self, trial_id: str) -> Trial | None:
        if (bundle := self.dispatcher.assign_next_bundle(trial_id)) is None:
            return None
        (spec,) = bundle.specs
        job = partial(execute_prerequisite, spec.id, spec.inputs, self._checkpoints)
        return Trial(bundle.request, {spec.id, *(key for _, key in spec.inputs)}, job)

    def handle_result(self, trial_id: str, result: Epoch | Outcome) -> bool:
        spec = self.dispatcher.get_current_spec(trial_id)
        job = spec.job
        if isinstance(result, Epoch):
            self._epochs[job.checksum] = result.epoch
            logger.info("%s, epoch %d: development loss %.3f.", spec.id, *result)
            return False
        if not result.error:
            self._store_result(job, result.value)
            if spec.is_cacheable:
                with suppress(OSError):  # the store has it
                    job.write_result(result.value, job.cache_path)
            self._objects[job.checksum] = result.value
            if description := job.describe_result(result.value):
                self._console.print(description)
            self._end_job(job)
        return self._finish_current(trial_id, result)

    def _enqueue_jobs(self, specs: Sequence[PrerequisiteSpec]) -> None:
        for spec in specs:
            if error := self.get_error(spec):
                self._end_job(spec.job, error)
            else:
                self.dispatcher.add_bundles(self._requests[spec.id], [[spec]])

    def _handle_failure(self, spec_id: str, error: str, was_lost: bool) -> None:
        logger.error("%s failed:\n%s", spec_id, error)
        if not was_lost:  # the checkpoint may have caused the failure
            with suppress(OSError):
                self._checkpoints.delete(spec_id)
        self._end_job(self._jobs_by_id[spec_id], error)

    def _end_job(self, job: Prerequisite, error: str = "") -> None:
        del self._pending[job.checksum]
        if error:
            self._errors[job.checksum] = error
        dependency_keys = [dependency.checksum for dependency in list_dependencies(job)]
        self._reader_counts.subtract(dependency_keys)
        for key in (job.checksum, *dependency_keys):
            if not self._reader_counts[key] and key not in self._run_keys:
                self._objects.pop(key, None)
                self._results.pop(key, None)
        for callback in self._callbacks.pop(job.checksum, ()):
            callback()

    def _format_counts(self) -> str:
        counts = Counter(PREREQUISITE_TITLES[job.kind] for job in self._pending.values())
        return ", ".join(f"{title}s: {count:,}" for title, count in counts.items())
