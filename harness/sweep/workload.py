"""The workload: the runs still to train, with their resource requests and time estimates."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from harness.cluster.resources import Capacity, ComputeRequest
from harness.errors import SweepStopped
from harness.store.store import Store
from harness.study.calibration import Calibration
from harness.study.cost import estimate_bytes, estimate_checkpoint_bytes
from harness.sweep.prerequisites import Prerequisites, find_prerequisites
from harness.training.prerequisite import Prerequisite
from harness.training.spec import RunSpec

STARTUP_SECONDS, SECONDS_PER_RECORD = 15, 0.05
"""Overhead of starting Ray and writing the report, and of transferring and logging one run."""
Confirm = Callable[[float], None]
"""Receives the estimated seconds, and may raise before anything is written."""


class RunGroup(NamedTuple):
    """Runs that differ only in their seeds."""

    specs: list[RunSpec]
    request: ComputeRequest
    seconds_per_run: float


@dataclass(frozen=True)
class Workload:
    specs: list[RunSpec]
    groups: list[RunGroup]
    objects: dict[str, Any]
    prerequisites: Prerequisites
    prerequisite_requests: dict[str, ComputeRequest]
    """By id of each missing prerequisite."""
    capacity: Capacity

    @classmethod
    def from_specs(
        cls,
        specs: list[RunSpec],
        prepared: Mapping[str, Any],
        capacity: Capacity,
        store: Store | None = None,
    ) -> "Workload":
        """Build the workload of `specs` from the `prepared` inputs (by checksum).

        `store` is the output's, whose prerequisites are reused. Raises InputError if no node of
        `capacity` can satisfy the request of a run or a prerequisite.
        """
        by_config = defaultdict(list)
        for spec in specs:
            parts = (spec.encoder.fingerprint, spec.method.fingerprint, spec.training.fingerprint)
            by_config[spec.task, spec.k, parts].append(spec)
        objects = {key: prepared[key] for group in by_config.values() for _, key in group[0].inputs}
        sizes = {group[0]: estimate_bytes(group[0], objects) for group in by_config.values()}
        peaks = {s: size + estimate_checkpoint_bytes(s, objects) for s, size in sizes.items()}
        jobs = [value for value in objects.values() if isinstance(value, Prerequisite)]
        prerequisites = find_prerequisites(jobs, store, uses_gpus=capacity.uses_gpus)
        job_peaks = {missing.id: missing.job.estimate_bytes() for missing in prerequisites.missing}
        capacity = capacity.limit_by_memory(max(peaks.values(), default=0), job_peaks.values())

        def find_largest(bytes_by_spec: Mapping[RunSpec, float], is_fine_tune: bool) -> float:
            matching = (n for spec, n in bytes_by_spec.items() if spec.is_fine_tune == is_fine_tune)
            return max(matching, default=0)

        # All fine-tunes have one request, and so do all other runs: actor reuse needs equal ones.
        gpu_request = capacity.build_gpu_request(find_largest(sizes, True))
        devices = {False: capacity.cpu_request, True: gpu_request}
        calibrations, groups = {on_gpu: Calibration(on_gpu) for on_gpu in devices}, []
        requests = {
            is_fine_tune: capacity.add_memory(
                devices[capacity.uses_gpus and is_fine_tune], find_largest(peaks, is_fine_tune)
            )
            for is_fine_tune in (False, True)
        }
        for group in by_config.values():
            request = requests[group[0].is_fine_tune]
            seconds = calibrations[bool(request.gpu)].estimate_seconds(group[0], objects)
            groups.append(RunGroup(group, request, seconds))

        job_requests = {}
        for missing in prerequisites.missing:
            for item in missing.job.get_inputs().values():
                objects.setdefault(item.checksum, item)
            job_bytes, device = job_peaks[missing.id], capacity.cpu_request
            if missing.on_gpu:
                device = capacity.build_gpu_request(max(job_bytes, find_largest(sizes, True)))
            job_requests[missing.id] = capacity.add_memory(device, max(job_bytes, *peaks.values()))
        objects |= prerequisites.results
        for request in {*(group.request for group in groups), *job_requests.values()}:
            capacity.validate_request(request)
        return cls(specs, groups, objects, prerequisites, job_requests, capacity)

    def select_runs(self, specs: list[RunSpec]) -> "Workload":
        """Return the workload of `specs`, which are among this one's, without reading any file."""
        run_ids = {spec.id for spec in specs}
        groups = [
            group._replace(specs=selected)
            for group in self.groups
            if (selected := [spec for spec in group.specs if spec.id in run_ids])
        ]
        keys = {key for group in groups for _, key in group.specs[0].inputs}
        results, cached, missing = self.prerequisites
        jobs = {job.checksum: job for job in (*cached, *(spec.job for spec in missing))}
        unvisited = list(keys)
        while unvisited:
            if job := jobs.pop(unvisited.pop(), None):
                unvisited += [item.checksum for item in job.get_inputs().values()]
                keys.update(item.checksum for item in job.get_inputs().values())
        prerequisites = Prerequisites(
            {key: result for key, result in results.items() if key in keys},
            [job for job in cached if job.checksum in keys],
            [spec for spec in missing if spec.job.checksum in keys],
        )
        objects = {key: self.objects[key] for key in keys & self.objects.keys()}
        requests = {spec.id: self.prerequisite_requests[spec.id] for spec in prerequisites.missing}
        return Workload(specs, groups, objects, prerequisites, requests, self.capacity)

    def check_gpus(self) -> None:
        """Raise SweepStopped if work that belongs on a GPU would fall back to CPUs."""
        has_fine_tunes = any(group.specs[0].is_fine_tune for group in self.groups)
        has_gpu_jobs = any(spec.job.uses_gpu for spec in self.prerequisites.missing)
        if self.capacity.gpu_error and (has_fine_tunes or has_gpu_jobs):
            raise SweepStopped(self.capacity.gpu_error)

    @cached_property
    def group_by_run_id(self) -> dict[str, RunGroup]:
        return {spec.id: group for group in self.groups for spec in group.specs}

    @cached_property
    def worker_counts(self) -> dict[ComputeRequest, int]:
        """The number of concurrent runs for each request."""
        run_counts: dict[ComputeRequest, int] = defaultdict(int)
        for group in self.groups:
            run_counts[group.request] += len(group.specs)
        count_slots = self.capacity.count_slots
        return {request: min(count, count_slots(request)) for request, count in run_counts.items()}

    @property
    def worker_count(self) -> int:
        core_count = self.capacity.count_slots(ComputeRequest())
        return max(1, min(sum(self.worker_counts.values()), core_count))

    def estimate_run_seconds(self, overhead_per_run: float = 0) -> float:
        """Estimate the wall time of all runs, adding `overhead_per_run` seconds to each."""
        totals: dict[ComputeRequest, float] = defaultdict(float)
        for group in self.groups:
            totals[group.request] += len(group.specs) * (group.seconds_per_run + overhead_per_run)
        by_request = (total / self.worker_counts[request] for request, total in totals.items())
        return max([sum(totals.values()) / self.worker_count, *by_request])

    @property
    def prerequisite_seconds(self) -> float:
        """The wall time of the prerequisites. Three jobs on two workers take as long as four."""
        slot_counts = map(self.capacity.count_slots, self.prerequisite_requests.values())
        finish_times = [0.0] * min(len(self.prerequisites.missing), max(slot_counts, default=0))
        for spec in self.prerequisites.missing:
            finish_times[finish_times.index(min(finish_times))] += spec.job.estimate_seconds()
        return max(finish_times, default=0.0)

    @property
    def seconds(self) -> float:
        """The estimated wall time of the sweep."""
        training = self.prerequisite_seconds + self.estimate_run_seconds(SECONDS_PER_RECORD)
        return STARTUP_SECONDS + training if self.specs else 0.0
