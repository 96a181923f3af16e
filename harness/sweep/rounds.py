"""A sweep's rounds: the runs to train next, under staged allocation and a time budget."""

import bisect
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from harness.analysis.allocation import Allocation
from harness.cluster.resources import Capacity
from harness.store.allocation import allocate_planned_runs, read_dev_scores
from harness.store.manifest import Manifest
from harness.store.store import Store
from harness.study.plan import Plan
from harness.sweep.workload import SECONDS_PER_RECORD, Workload
from harness.training.spec import RunSpec

REMAINING_SHARE_PER_ROUND, MIN_BUDGET_SHARE_PER_ROUND = 0.25, 0.05
"""Each round recalibrates the estimates, so a budget holds if those stay within 4 times."""
MIN_BATCHES_PER_ROUND = 4
"""A round may last this many times its first batch, so that long runs still fill the workers."""
RunKind = tuple[str, str]
"""An encoder's fingerprint and a method, whose runs calibrate each other's estimates."""
Batch = list[int]
"""The indices in the plan of the runs that complete one seed of one contrast."""


@dataclass(frozen=True)
class Rounds:
    """The rounds of `plan`, whose manifest is `manifest`. Its budget is the manifest's."""

    plan: Plan
    manifest: Manifest
    capacity: Capacity
    notify: Callable[[str], None]

    def build_largest_workload(self, store: Store, done: Collection[str]) -> Workload:
        """Return the runs that the sweep may train, given the ids that are `done` in `store`."""
        allocation = self._allocate(self._read_scores(store, done), ())
        indices = (
            index
            for index, run in enumerate(self.plan.runs)
            if run.spec.id not in done and not allocation.is_skipped[index]
        )
        return self._build_workload(indices, store)

    def iterate_workloads(
        self, store: Store, done: Collection[str], get_time: Callable[[], float] = time.monotonic
    ) -> Iterator[Workload]:
        """Yield workloads until the allocation is complete or the budget is spent.

        Each must be trained before the next is requested: a run of it that is then not in `store`
        has failed. `done` has the ids that are stored already, and `get_time` returns seconds.
        """
        started, budget = get_time(), self.manifest.metadata.budget_hours
        dev_scores, finished = self._read_scores(store, done), set(done)
        timed_kinds: set[RunKind] = set()
        while batches := self._list_batches(self._allocate(dev_scores, finished), finished):
            workload = self._build_workload(sorted(chain(*batches)), store)
            if budget is not None:
                selector = _BudgetSelector(self.plan, workload, batches)
                selected = selector.select_runs(3600 * budget, get_time() - started, timed_kinds)
                if not selected:
                    self.notify(
                        "The budget is spent. Rerun the command to continue: the next seed needs "
                        f"a --budget of {math.ceil(selector.next_seconds / 3.6) / 1000:g} or more."
                    )
                    return
                workload = workload.select_runs(selected)
                timed_kinds.update(map(_get_kind, selected))
            if budget is not None or self.manifest.metadata.is_staged:
                self.notify(f"Next round: {len(workload.specs):,} to train.")
            yield workload
            run_ids = {spec.id for spec in workload.specs}
            finished |= run_ids
            dev_scores |= self._read_scores(store, run_ids & store.list_run_ids())

    def _read_scores(self, store: Store, run_ids: Collection[str]) -> dict[str, float | None]:
        return read_dev_scores(store, run_ids) if self.manifest.metadata.is_staged else {}

    def _allocate(self, scores: dict[str, float | None], finished: Collection[str]) -> Allocation:
        return allocate_planned_runs(self.manifest, scores, finished)

    def _list_batches(self, allocation: Allocation, finished: Collection[str]) -> list[Batch]:
        """Return the required runs that are not `finished`, by priority."""
        by_priority = defaultdict(list)
        for index in allocation.is_required.nonzero()[0].tolist():
            if self.plan.runs[index].spec.id not in finished:
                by_priority[allocation.priorities[index]].append(index)
        return [by_priority[priority] for priority in sorted(by_priority)]

    def _build_workload(self, indices: Iterable[int], store: Store) -> Workload:
        specs = [self.plan.runs[index].spec for index in indices]
        return Workload.from_specs(specs, self.plan.inputs.objects, self.capacity, store)


def _get_kind(spec: RunSpec) -> RunKind:
    return spec.encoder.fingerprint, spec.method.name


class _BudgetSelector:
    """Selects one round from the `batches` of `workload`. GPUs and CPUs each have a queue."""

    def __init__(self, plan: Plan, workload: Workload, batches: Sequence[Batch]) -> None:
        self._plan, self._workload = plan, workload
        queues = defaultdict(list)
        for batch in batches:
            has_fine_tune = any(spec.is_fine_tune for spec in self._list_specs([batch]))
            queues[workload.capacity.uses_gpus and has_fine_tune].append(batch)
        self._queues = list(queues.values())

    @property
    def next_seconds(self) -> float:
        """The duration of the shortest batch that leads a queue."""
        return min(self._estimate_seconds(queue[:1]) for queue in self._queues)

    def select_runs(
        self, budget: float, elapsed: float, timed_kinds: Collection[RunKind]
    ) -> list[RunSpec]:
        """Return the next round's runs, after `elapsed` of `budget` seconds."""
        remaining = budget - elapsed
        # A batch starts if at least half of it fits, which rounds the time spent to the budget.
        queues = [q for q in self._queues if self._estimate_seconds(q[:1]) < 2 * remaining]
        limit = max(
            REMAINING_SHARE_PER_ROUND * remaining,
            MIN_BUDGET_SHARE_PER_ROUND * budget,
            *(MIN_BATCHES_PER_ROUND * self._estimate_seconds(queue[:1]) for queue in queues),
        )
        limit = min(limit, remaining)
        # An estimate can be far off until a run of its kind is timed, so that run ends the round.
        for index, queue in enumerate(queues):
            for count, batch in enumerate(queue, start=1):
                if any(_get_kind(spec) not in timed_kinds for spec in self._list_specs([batch])):
                    queues[index] = queue[:count]
                    limit = min(limit, self._estimate_seconds(queues[index]))
                    break
        return self._list_specs([b for queue in queues for b in self._take_batches(queue, limit)])

    def _take_batches(self, batches: list[Batch], seconds: float) -> list[Batch]:
        """Return the most leading `batches` that fit into `seconds`, and at least one."""
        counts = range(1, len(batches) + 1)
        count = bisect.bisect(counts, seconds, key=lambda n: self._estimate_seconds(batches[:n]))
        return batches[: max(1, count)]

    def _estimate_seconds(self, batches: Sequence[Batch]) -> float:
        workload = self._workload.select_runs(self._list_specs(batches))
        return workload.prerequisite_seconds + workload.estimate_run_seconds(SECONDS_PER_RECORD)

    def _list_specs(self, batches: Sequence[Batch]) -> list[RunSpec]:
        return [self._plan.runs[index].spec for index in sorted(chain(*batches))]
