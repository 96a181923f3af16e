"""The cost of a plan's remaining runs: in total, and by task, encoder and method."""

from collections import defaultdict
from dataclasses import dataclass

from harness.study.calibration import Calibration
from harness.sweep.workload import Workload


@dataclass
class Cost:
    """The fields are those of `PlanSummary`, for a part of the runs."""

    runs: int = 0
    cpu_hours: float = 0.0
    gpu_hours: float = 0.0
    cpu_hours_beside_gpu: float = 0.0


@dataclass(frozen=True)
class WorkloadCosts:
    total: Cost
    """Only its `cpu_hours` include prerequisites, whose time on a GPU has no estimate."""
    breakdown: dict[str, dict[str, Cost]]
    """By `task`, `encoder` or `method`, and then by its value."""
    hours_here: float
    calibrated_share: float


def estimate_costs(workload: Workload) -> WorkloadCosts:
    """Estimate the costs of `workload`, on CPUs alone and with fine-tuning on a GPU."""
    on_cpu, on_gpu = Calibration(), Calibration(on_gpu=True)
    prerequisite_seconds = sum(
        spec.job.estimate_seconds() for spec in workload.prerequisites.missing
    )
    total = Cost(cpu_hours=prerequisite_seconds / 3600)
    breakdown: dict[str, dict[str, Cost]] = defaultdict(dict)
    calibrated_hours = 0.0
    for group in workload.groups:
        spec, count = group.specs[0], len(group.specs)
        cpu_hours = count * on_cpu.estimate_seconds(spec, workload.objects) / 3600
        gpu_hours = count * on_gpu.estimate_seconds(spec, workload.objects) / 3600
        calibrated_hours += cpu_hours * on_cpu.is_calibrated(spec)
        values = {"task": spec.task, "encoder": spec.encoder.title, "method": spec.method.name}
        parts = [breakdown[axis].setdefault(value, Cost()) for axis, value in values.items()]
        for cost in (total, *parts):
            cost.runs += count
            cost.cpu_hours += cpu_hours
            if spec.is_fine_tune:
                cost.gpu_hours += gpu_hours
            else:
                cost.cpu_hours_beside_gpu += cpu_hours
    calibrated_share = calibrated_hours / total.cpu_hours if workload.specs else 1.0
    return WorkloadCosts(total, dict(breakdown), workload.seconds / 3600, calibrated_share)
