"""Sweep status, computed from the manifest, the records' file names and the allocation."""

import time
from dataclasses import dataclass
from itertools import compress

from harness.errors import get_exception_line
from harness.store.allocation import read_allocation
from harness.store.checkpoints import Checkpoints
from harness.store.lease import EXPIRY_SECONDS, read_lease_owner
from harness.store.output import Output


@dataclass(frozen=True)
class Status:
    study: str
    running_on: str | None
    """The host of the sweep that holds the lease."""
    progress: str | None
    """That sweep's progress message, with the remaining time."""
    runs: int
    done: int
    failed: int
    missing: int
    skipped: int
    """The runs that staged allocation decided against."""
    pending: int
    """The runs that staged allocation has not decided about."""
    checkpointed: int
    """The number of unfinished runs that will resume from a checkpoint."""
    seeds: int
    whole_seeds: int
    """The seeds that lack no required run."""
    errors: dict[str, list[str]]
    """The ids of the failed runs, by error, the most frequent first."""


def get_status(output: Output) -> Status:
    """Return the run counts and errors of the latest plan in `output`, or raise InputError."""
    store = output.open_remote_store()
    with output.wrap_io_errors():
        manifest, stored = store.read_manifest(), store.list_run_ids()
        allocation = read_allocation(manifest, store, stored)
        failures = store.read_failures()
        owner = read_lease_owner(output.files / "store")
        checkpointed = Checkpoints(output.files / "store").list_run_ids()
    if owner and time.time() - owner.renewed > 2 * EXPIRY_SECONDS:
        owner = None
    seed_by_run = dict(zip(manifest.runs["run_id"], manifest.runs["seed"], strict=True))
    required = set(compress(manifest.runs["run_id"], allocation.is_required))
    unfinished, other_count = required - stored, len(seed_by_run) - len(required)
    failed = sorted(unfinished & failures.keys())
    errors: dict[str, list[str]] = {}
    for run_id in failed:
        errors.setdefault(get_exception_line(failures[run_id]), []).append(run_id)
    seeds = set(seed_by_run.values())
    return Status(
        study=manifest.metadata.name,
        running_on=owner.host if owner else None,
        progress=owner.progress if owner else None,
        runs=len(seed_by_run),
        done=len(required) - len(unfinished),
        failed=len(failed),
        missing=len(unfinished) - len(failed),
        skipped=other_count if allocation.is_final else 0,
        pending=0 if allocation.is_final else other_count,
        checkpointed=len(unfinished & checkpointed),
        seeds=len(seeds),
        whole_seeds=len(seeds - {seed_by_run[run_id] for run_id in unfinished}),
        errors=dict(sorted(errors.items(), key=lambda item: -len(item[1]))),
    )
