"""The allocation of a stored plan, from its manifest and its records' development scores."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from harness.analysis.allocation import Allocation, AllocationDesign, Weights, allocate_runs
from harness.analysis.comparisons import BASELINE
from harness.analysis.effects import build_difference_effects
from harness.store.manifest import Manifest
from harness.store.records import CorruptRecordError
from harness.store.store import Store

READER_THREAD_COUNT = 16
"""In a bucket, each record is a request."""


def read_dev_scores(store: Store, run_ids: Iterable[str]) -> dict[str, float | None]:
    """Return the development score of each of `run_ids` whose record in `store` is valid."""

    def read_score(run_id: str) -> list[tuple[str, float | None]]:
        try:
            return [(run_id, store.read_record(run_id).dev_score)]
        except CorruptRecordError:
            return []

    with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
        return dict(item for items in executor.map(read_score, run_ids) for item in items)


def allocate_planned_runs(
    manifest: Manifest, dev_scores: Mapping[str, float | None], failed_ids: Collection[str]
) -> Allocation:
    """Return the allocation of the runs of `manifest`, in its order.

    `dev_scores` has the stored runs by id. A run in `failed_ids` does not delay a decision.
    """
    metadata, run_ids = manifest.metadata, manifest.runs["run_id"]
    size_ratios = {
        name: min(task.drawn_sizes[1] if task.drawn_sizes else task.sizes[1:2]) / task.sizes[2]
        for name, task in metadata.tasks.items()
    }
    design = AllocationDesign(
        runs=manifest.runs,
        contrasts=manifest.contrasts,
        size_ratios=[size_ratios[cell.axes["task"]] for cell in manifest.cells],
        alpha=metadata.alpha,
        is_staged=metadata.is_staged,
        primary_effects=_build_primary_effects(manifest),
    )
    return allocate_runs(
        design,
        np.array([dev_scores.get(run_id) for run_id in run_ids], float),
        np.array([run_id in dev_scores or run_id in failed_ids for run_id in run_ids]),
    )


def read_allocation(manifest: Manifest, store: Store, stored_ids: Collection[str]) -> Allocation:
    """Return the allocation of `manifest` that the `stored_ids` and failures of `store` give."""
    if not manifest.metadata.is_staged:
        return allocate_planned_runs(manifest, {}, ())
    planned_ids = set(manifest.runs["run_id"]).intersection(stored_ids)
    dev_scores = read_dev_scores(store, planned_ids)
    return allocate_planned_runs(manifest, dev_scores, store.read_failures())


def _build_primary_effects(manifest: Manifest) -> dict[str, Weights]:
    metadata = manifest.metadata
    if metadata.only or not metadata.primary_effects:  # a filtered study tests no effect
        return {}
    tasks = [cell.axes["task"] for cell in manifest.cells]
    index_by_pair = {
        next(iter(contrast.build_terms(tasks))): index
        for index, contrast in enumerate(manifest.contrasts)
        if contrast.against == BASELINE and len(contrast.arms) == 1 and not contrast.is_synthetic
    }
    selected_axes = (*metadata.tuned_axes, *metadata.searched_axes)
    axes = [axis for axis in manifest.axes if axis not in selected_axes]
    rows = [{**manifest.cells[pair.arm.cell].axes, "pair": pair} for pair in index_by_pair]
    arms = pd.DataFrame(rows, columns=[*axes, "pair"], dtype=object).dropna(subset="signal")
    return {
        effect.name: {index_by_pair[pair]: weight for pair, weight in effect.terms.items()}
        for effect in build_difference_effects(arms, axes)
        if effect.name in metadata.primary_effects
    }
