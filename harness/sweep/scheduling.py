"""Scheduling: batching runs into bundles, dispatch, and retry after worker failure."""

import heapq
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

from harness.cluster.resources import Capacity, ComputeRequest
from harness.errors import SweepStopped, get_exception_line
from harness.training.spec import RunSpec

logger = logging.getLogger(__name__)

MAX_WORKER_FAILURES = 5
"""Per run and sweep."""
MAX_EXTRA_FAILED_STARTS = 5
IDLE_TIMEOUT_SECONDS = 3600


class Schedulable(Protocol):
    """A run, or a prerequisite of runs."""

    @property
    def id(self) -> str: ...
    @property
    def seed(self) -> int: ...


@dataclass
class Bundle[T: Schedulable]:
    request: ComputeRequest
    specs: deque[T]
    """The unfinished runs, in execution order."""
    has_started: bool = False


class Dispatcher[T: Schedulable]:
    """Assigns bundles to Tune trials, and requeues the runs of failed workers.

    Per request it dispatches one bundle more than fits, which triggers autoscaling and keeps
    workers from being released. With more, seeds would finish out of order. `on_failure` receives a
    run id, its error, and whether the cause was worker loss.
    """

    def __init__(
        self,
        bundles: Mapping[ComputeRequest, Iterable[Sequence[T]]],
        capacity: Capacity,
        on_failure: Callable[[str, str, bool], None],
    ) -> None:
        self._capacity, self._on_failure = capacity, on_failure
        self._waiting = {request: deque(queue) for request, queue in bundles.items()}
        self._active: dict[str, Bundle[T]] = {}
        self._counts: Counter[ComputeRequest] = Counter()
        self._failed_starts = 0
        self._worker_failures: Counter[str] = Counter()
        self.tried: set[str] = set()
        """The ids of runs that were started and requeued, and so may have a checkpoint."""

    @property
    def is_done(self) -> bool:
        return not self._active and not any(self._waiting.values())

    @property
    def unserved_requests(self) -> list[ComputeRequest]:
        """The requests for which no dispatched bundle has a worker."""
        served = {bundle.request for bundle in self._active.values() if bundle.has_started}
        return [request for request in +self._counts if request not in served]

    @property
    def is_idle(self) -> bool:
        return not any(bundle.has_started for bundle in self._active.values())

    def add_bundles(self, request: ComputeRequest, bundles: Iterable[Sequence[T]]) -> None:
        """Merge `bundles`, which are in seed order, into the queue of `request`."""
        waiting = self._waiting.get(request, ())
        self._waiting[request] = deque(heapq.merge(waiting, bundles, key=lambda b: b[0].seed))

    def get_current_spec(self, trial_id: str) -> T:
        """Return the run that `trial_id` is executing."""
        return self._active[trial_id].specs[0]

    def assign_next_bundle(self, trial_id: str) -> Bundle[T] | None:
        """Assign the next bundle to `trial_id` and return it, or None if no slot is available."""
        for request in sorted(self._waiting, key=lambda request: (not request.gpu, request.gpu)):
            if self._waiting[request] and self._counts[request] <= self._count_slots(request):
                self._counts[request] += 1
                self._active[trial_id] = Bundle(request, deque(self._waiting[request].popleft()))
                return self._active[trial_id]
        return None

    def mark_started(self, trial_id: str) -> None:
        """Record that `trial_id` has a worker."""
        self._active[trial_id].has_started, self._failed_starts = True, 0

    def mark_run_finished(
        self, trial_id: str, error: str = "", *, out_of_gpu_memory: bool = False
    ) -> bool:
        """Finish the current run of `trial_id`, and return whether it was the bundle's last.

        `error` is set if the run failed. A run that was `out_of_gpu_memory` on a fractional GPU is
        retried on a whole one.
        """
        bundle = self._active[trial_id]
        spec = bundle.specs.popleft()
        if out_of_gpu_memory and 0 < bundle.request.gpu < 1:
            logger.warning("Run %s ran out of GPU memory; retrying on a whole GPU.", spec.id)
            self._waiting.setdefault(bundle.request._replace(gpu=1.0), deque()).append([spec])
            self.tried.add(spec.id)
        elif error:
            self._on_failure(spec.id, error, False)
        if not bundle.specs:
            self._release_bundle(trial_id)
        return not bundle.specs

    def handle_worker_failure(self, trial_id: str, error: str, was_preempted: bool = False) -> None:
        """Requeue the unfinished runs of `trial_id`, with the current run in a separate bundle.

        If the node `was_preempted`, the run is not at fault, and keeps all its retries. Raises
        SweepStopped, with `error`, if workers repeatedly fail to start.
        """
        bundle = self._release_bundle(trial_id)
        waiting, (current, *others) = self._waiting[bundle.request], bundle.specs
        event = "preempted" if was_preempted else "lost"
        logger.warning("Worker %s; the current run is %s:\n%s", event, current.id, error)
        if was_preempted:
            waiting.appendleft(bundle.specs)
            self.tried.add(current.id)
            return
        if not bundle.has_started:
            waiting.appendleft(bundle.specs)
            self._failed_starts += 1
            if self._failed_starts > len(self._active) + MAX_EXTRA_FAILED_STARTS:
                raise SweepStopped(f"Workers keep failing to start: {get_exception_line(error)}")
            return
        if others:
            waiting.appendleft(others)
        self._worker_failures[current.id] += 1
        self.tried.add(current.id)
        failure_count = self._worker_failures[current.id]
        if failure_count < MAX_WORKER_FAILURES:
            logger.info("Retrying run %s (retry %d).", current.id, failure_count)
        if failure_count == 1:
            waiting.appendleft([current])
        elif failure_count < MAX_WORKER_FAILURES:
            waiting.append([current])  # otherwise one faulty node exhausts each run's retries
        else:
            summary = f"This run's worker was lost {failure_count} times, possibly out of memory"
            self._on_failure(current.id, f"{error}\n{summary}: {get_exception_line(error)}", True)

    def _release_bundle(self, trial_id: str) -> Bundle[T]:
        self._counts[self._active[trial_id].request] -= 1
        return self._active.pop(trial_id)

    def _count_slots(self, request: ComputeRequest) -> int:
        slots = self._capacity.count_slots
        fractional = [other for other in self._waiting if 0 < other.gpu < request.gpu]
        if any(self._waiting[other] for other in fractional):  # a whole GPU would never become free
            return -1
        if request.gpu or request.off_gpu_nodes:
            return slots(request)
        on_gpus = sum(
            min(count, slots(other)) for other, count in self._counts.items() if other.gpu
        )
        return max(0, slots(request) - on_gpus)


class IdleTimeout:
    """Stops a sweep that has had no worker for `IDLE_TIMEOUT_SECONDS`."""

    def __init__(self) -> None:
        self._last_busy = time.monotonic()

    def check(self, is_idle: bool, unserved: Sequence[str]) -> None:
        """Raise SweepStopped, naming the `unserved` requests, if the timeout has expired."""
        if not is_idle:
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > IDLE_TIMEOUT_SECONDS:
            raise SweepStopped(
                f"Timed out after {IDLE_TIMEOUT_SECONDS} s waiting for a worker with "
                f"{' or '.join(unserved)}. Check the cluster's quotas and the autoscaler log, "
                "and rerun the command to resume."
            )


MAX_BUNDLE_SECONDS, MAX_BUNDLE_RUNS = 120, 100
MIN_BUNDLE_SECONDS = 5


def build_bundles(
    specs: Sequence[RunSpec],
    seconds: Mapping[str, float],
    worker_count: int,
    isolated_ids: Collection[str] = (),
) -> list[list[RunSpec]]:
    """Group `specs` into bundles in seed order, which shrink so that workers finish together.

    A bundle's runs have the same encoder, task and seed, and so the same weights and data, unless
    it would be shorter than `MIN_BUNDLE_SECONDS`. `seconds` has the estimates by run id. A run in
    `isolated_ids` failed before, and gets a separate bundle so that a crash affects no other run.
    """
    bundles: list[list[RunSpec]] = []
    remaining_seconds = sum(seconds[spec.id] for spec in specs)
    free_seconds = bundle_seconds = 0.0
    for _, seed_specs in groupby(specs, key=lambda spec: spec.seed):
        ordered = sorted(seed_specs, key=lambda spec: (_get_input_key(spec), -seconds[spec.id]))
        for _, group in groupby(ordered, key=_get_input_key):
            if bundle_seconds >= MIN_BUNDLE_SECONDS:
                free_seconds = 0
            for spec in group:
                if (
                    seconds[spec.id] > free_seconds
                    or spec.id in isolated_ids
                    or len(bundles[-1]) == MAX_BUNDLE_RUNS
                ):
                    bundles.append([])
                    limit = min(MAX_BUNDLE_SECONDS, remaining_seconds / (3 * worker_count))
                    free_seconds = 0 if spec.id in isolated_ids else limit
                    bundle_seconds = 0
                bundles[-1].append(spec)
                free_seconds -= seconds[spec.id]
                bundle_seconds += seconds[spec.id]
                remaining_seconds -= seconds[spec.id]
    return bundles


def _get_input_key(spec: RunSpec) -> tuple[str, str]:
    return spec.encoder.title, spec.task
