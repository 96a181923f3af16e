"""The summary for `harness plan`: counts, cost estimates and minimum detectable effects."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from harness.cluster.resources import Capacity
from harness.store.allocation import read_allocation
from harness.store.store import Store
from harness.study.manifest_builder import build_manifest
from harness.study.plan import Plan
from harness.study.power import estimate_power
from harness.sweep.plan_costs import WorkloadCosts, estimate_costs
from harness.sweep.workload import Workload


@dataclass(frozen=True)
class PlanSummary:
    study: str
    file: str
    corpora: list[str]
    seeds: int
    cells: int
    contrasts: int
    runs: int
    done: int
    skipped: int
    """The runs that staged allocation decided against."""
    left_out: dict[str, int]
    """The number of cells that cannot exist, by reason."""
    data_notes: list[str]
    """Gaze data that some cells run without, and why."""
    cpu_hours: float
    """For the runs not done, all on CPUs, in core-hours."""
    hours_here: float
    """How long a sweep would take on this machine, or on the cluster at its largest."""
    gpu_hours: float
    """For the fine-tuning runs not done, if they ran sequentially on one GPU instead of CPUs."""
    cpu_hours_beside_gpu: float
    calibrated_share: float
    """The fraction of `cpu_hours` calibrated by finished runs of the same encoder."""
    least: WorkloadCosts
    """The costs of the runs that are required so far, by task, encoder and method too."""
    most: WorkloadCosts
    """Those of all the runs that may be required, as the hours above are."""
    smallest_gains: dict[str, float | None]
    """By family or primary effect: the minimum detectable effect at 80% power, if one exists."""
    seeds_needed: dict[str, int | None]
    """The seeds that detect a gain of the margin, if a practical number does."""
    would_help: dict[str, str]
    """What the design lacks to detect a gain of the margin, or ""."""


def summarize_plan(plan: Plan, store: Store, capacity: Capacity) -> PlanSummary:
    """Summarize `plan`, with the cost on `capacity` of the runs that `store` lacks."""
    stored = store.list_run_ids()
    is_required, is_skipped = np.ones(len(plan.runs), bool), np.zeros(len(plan.runs), bool)
    if plan.source.study.allocation == "staged":
        allocation = read_allocation(build_manifest(plan), store, stored)
        is_required, is_skipped = allocation.is_required, allocation.is_skipped
    is_done = np.array([bool(stored) and run.spec.id in stored for run in plan.runs]) & ~is_skipped

    def estimate_remaining_costs(is_included: np.ndarray) -> WorkloadCosts:
        specs = [run.spec for run in compress(plan.runs, is_included & ~is_done)]
        return estimate_costs(Workload.from_specs(specs, plan.inputs.objects, capacity, store))

    most = estimate_remaining_costs(~is_skipped)
    least = most if (is_required | is_skipped).all() else estimate_remaining_costs(is_required)
    power = estimate_power(plan, store, stored)
    return PlanSummary(
        study=plan.source.study.name,
        file=str(plan.source.path),
        corpora=plan.corpora,
        seeds=len(plan.source.study.seeds),
        cells=len(plan.cells),
        contrasts=len(plan.contrasts),
        runs=len(plan.runs),
        done=int(is_done.sum()),
        skipped=int(is_skipped.sum()),
        left_out=plan.left_out,
        data_notes=plan.data_notes,
        cpu_hours=most.total.cpu_hours,
        hours_here=most.hours_here,
        gpu_hours=most.total.gpu_hours,
        cpu_hours_beside_gpu=most.total.cpu_hours_beside_gpu,
        calibrated_share=most.calibrated_share,
        least=least,
        most=most,
        smallest_gains={family: item.smallest_gain for family, item in power.items()},
        seeds_needed={family: item.seeds_needed for family, item in power.items()},
        would_help={family: item.would_help for family, item in power.items()},
    )
