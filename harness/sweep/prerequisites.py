"""The prerequisites of an output: which have a result, and on which device to compute the rest.

A CPU and a GPU give different results. So an output stores the results that its runs use, and the
cache, which all outputs share, holds only those that no GPU had a part in.
"""

import filecmp
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.store.records import CorruptRecordError
from harness.store.store import Store, get_prerequisite_id
from harness.training.prerequisite import Prerequisite, TrainedPrerequisite, complete_training


class PrerequisiteSpec(NamedTuple):
    """A prerequisite that is still to be computed."""

    job: Prerequisite
    on_gpu: bool
    is_cacheable: bool

    @property
    def id(self) -> str:
        return get_prerequisite_id(self.job.kind, self.job.checksum)

    @property
    def seed(self) -> int:
        return self.job.seed

    @property
    def inputs(self) -> tuple[tuple[str, str], ...]:
        """The checksum of each input by role, as in a `RunSpec`."""
        return tuple((role, item.checksum) for role, item in self.job.get_inputs().items())


class Prerequisites(NamedTuple):
    results: dict[str, Any]
    """By checksum, the results in the store or the cache that a run or a missing job reads."""
    cached: list[Prerequisite]
    """In the cache, and not yet in the store."""
    missing: list[PrerequisiteSpec]


def list_dependencies(job: Prerequisite) -> list[Prerequisite]:
    """Return the prerequisites among the inputs of `job`."""
    return [item for item in job.get_inputs().values() if isinstance(item, Prerequisite)]


def find_prerequisites(
    jobs: Collection[Prerequisite], store: Store | None, *, uses_gpus: bool
) -> Prerequisites:
    """Return the results of `jobs` in `store` and in the cache, and the jobs to compute.

    The dependencies of a job that `store` lacks are included. Jobs may run on GPUs if `uses_gpus`,
    unless a record in `store` used a result that the store lacks: that record is from a version
    that stored no generators, and trained them on CPUs.
    """
    found = Prerequisites({}, [], [])
    requested_checksums = {job.checksum for job in jobs}
    paths: dict[str, Path] = {}
    matches_cache: dict[str, bool] = {}
    get_used_checksums = cache(lambda: _list_used_checksums(store) if store else ())

    def load_result(job: Prerequisite, path: Path) -> bool:
        """Return whether `path` has a valid result of `job`, and keep it if `job` is requested."""
        if (result := job.read_result(path)) is None:
            return False
        paths[job.checksum] = path
        if job.checksum in requested_checksums:  # a pretrained predictor's weights are large
            found.results[job.checksum] = result
        return True

    def visit_job(job: Prerequisite) -> bool:
        """Add `job` to `found`, and return whether its result is the one that the cache holds."""
        if job.checksum in matches_cache:
            return matches_cache[job.checksum]
        path = store.get_prerequisite_file(job.kind, job.checksum) if store else None
        if path and load_result(job, path):
            is_cacheable = _have_equal_content(path, job.cache_path)
        else:
            dependency_matches = [visit_job(dependency) for dependency in list_dependencies(job)]
            on_gpu = uses_gpus and job.uses_gpu and job.checksum not in get_used_checksums()
            is_cacheable = all(dependency_matches) and not on_gpu
            if is_cacheable and load_result(job, job.cache_path):
                found.cached.append(job)
            else:
                found.missing.append(PrerequisiteSpec(job, on_gpu, is_cacheable))
        matches_cache[job.checksum] = is_cacheable
        return is_cacheable

    for job in jobs:
        visit_job(job)
    for dependency in (item for spec in found.missing for item in list_dependencies(spec.job)):
        if (key := dependency.checksum) in paths and key not in found.results:
            found.results[key] = dependency.read_result(paths[key])
    return found


def resolve_input(
    prepared: Any,
    store: Store | None = None,
    on_epoch: Callable[[int, float], None] | None = None,
) -> Any:
    """Return the result of `prepared` if it is a prerequisite, and otherwise `prepared` itself.

    Args:
        prepared: One of a plan's inputs.
        store: A local store, whose results take precedence over the cache's. What neither has is
            computed in this process, on one CPU core, and cached.
        on_epoch: Receives each epoch of any training, and its development loss.
    """
    if not isinstance(prepared, Prerequisite):
        return prepared
    results, _, missing = find_prerequisites([prepared], store, uses_gpus=False)
    for job, _, is_cacheable in missing:  # dependencies come first
        from harness.training.runtime import configure_worker_process

        configure_worker_process()
        inputs = {role: results.get(item.checksum, item) for role, item in job.get_inputs().items()}
        if isinstance(job, TrainedPrerequisite):
            results[job.checksum] = complete_training(job.start_training(inputs, "cpu"), on_epoch)
        else:
            results[job.checksum] = job.compute_result(inputs, "cpu")
        if is_cacheable:
            with suppress(OSError):  # a read-only cache only costs time
                job.write_result(results[job.checksum], job.cache_path)
    return results[prepared.checksum]


def _have_equal_content(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _list_used_checksums(store: Store) -> Collection[str]:
    checksums: set[str] = set()
    for run_id in store.list_run_ids():
        with suppress(CorruptRecordError):
            checksums.update(store.read_record(run_id).inputs.values())
    return checksums
