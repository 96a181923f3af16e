"""Resource accounting: node capacity, and the CPU and fractional GPU request of each run."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from harness.errors import InputError
from harness.models.config import Precision

CPU_RUNS = "cpu_runs"
"""Nodes that offer this resource take all runs that need no GPU, which keeps them off the GPUs."""
GPU_FRACTIONS = (0.25, 0.5, 1.0)
DEFAULT_GPU_BYTES = 22e9
"""Assumed for a card of unknown type on a node that is not yet launched."""
MEMORY = "memory"


class NodeType(NamedTuple):
    resources: Mapping[str, float]
    max_nodes: int = 1


class ComputeRequest(NamedTuple):
    gpu: float = 0
    off_gpu_nodes: bool = False
    memory_bytes: int = 0

    @property
    def resources(self) -> dict[str, float]:
        """The Ray resources. Every run uses one core, so that it is reproducible on any node."""
        amounts = {"CPU": 1, "GPU": self.gpu, CPU_RUNS: int(self.off_gpu_nodes)}
        amounts[MEMORY] = self.memory_bytes
        return {name: amount for name, amount in amounts.items() if amount}

    def __str__(self) -> str:
        return " and ".join(
            f"{amount / 1e9:.1f} GB of memory" if name == MEMORY else f"{amount:g} {name}"
            for name, amount in self.resources.items()
        )


@dataclass(frozen=True)
class Capacity:
    """The resources of a machine, or of a cluster at its maximum size."""

    node_types: Sequence[NodeType]
    gpu_bytes: float = DEFAULT_GPU_BYTES
    gpus_have_bfloat16: bool = True
    cpus_have_bfloat16: bool = False
    gpu_error: str = ""
    """Why torch cannot use this machine's GPUs, which `node_types` then omits."""
    memory_bytes: float | None = None
    """Known only for this machine."""
    gpu_share: float | None = None
    """The `--gpu-share` of each fine-tune. With 0 they run on CPUs."""

    def count_slots(self, request: ComputeRequest) -> int:
        """Return the number of runs with `request` that can execute concurrently."""
        total = 0
        for resources, max_nodes in self.node_types:
            slot_limits = [
                resources.get(name, 0) // request.resources[name]
                for name in request.resources
                if name != "GPU"
            ]
            if request.gpu:  # a fraction cannot span two GPUs
                slot_limits.append(resources.get("GPU", 0) * math.floor(1 / request.gpu + 1e-9))
            total += max_nodes * int(min(slot_limits))
        return total

    @property
    def uses_gpus(self) -> bool:
        if self.gpu_share is not None:
            return self.gpu_share > 0
        return any(max_nodes and resources.get("GPU") for resources, max_nodes in self.node_types)

    @property
    def precision(self) -> Precision:
        """The fastest precision for fine-tuning on this hardware."""
        has_bfloat16 = self.gpus_have_bfloat16 if self.uses_gpus else self.cpus_have_bfloat16
        return "bfloat16" if has_bfloat16 else "float32"

    @property
    def cpu_request(self) -> ComputeRequest:
        return ComputeRequest(
            off_gpu_nodes=self.count_slots(ComputeRequest(off_gpu_nodes=True)) > 0
        )

    def build_gpu_request(self, required_bytes: float) -> ComputeRequest:
        """Request `gpu_share`, or else the smallest GPU fraction that holds `required_bytes`."""
        fitting = (size for size in GPU_FRACTIONS if required_bytes <= size * self.gpu_bytes)
        return ComputeRequest(self.gpu_share or next(fitting, 1.0))

    def add_memory(self, request: ComputeRequest, required_bytes: float) -> ComputeRequest:
        """Return `request` with `required_bytes` of memory, or with all of the largest node's.

        It is unchanged if a suitable node type states no memory, as Ray would never launch one.
        """
        amounts = [
            node_type.resources.get(MEMORY, 0)
            for node_type in self.node_types
            if Capacity([node_type]).count_slots(request)
        ]
        if not (amounts and all(amounts)):
            return request
        return request._replace(memory_bytes=int(min(required_bytes, max(amounts))))

    def limit_by_memory(self, bytes_per_run: float, job_bytes: Iterable[float] = ()) -> "Capacity":
        """Return a copy with only as many cores as fit in memory, whatever each one executes.

        `job_bytes` has the peak of each job that executes once, beside runs of `bytes_per_run`.
        """
        if not (self.memory_bytes and bytes_per_run):
            return self
        ((resources, _),) = self.node_types
        core_count = int(resources["CPU"])
        peaks = heapq.nlargest(core_count, [*job_bytes, *[bytes_per_run] * core_count])
        cores = max(1, sum(total <= self.memory_bytes for total in accumulate(peaks)))
        return replace(self, node_types=[NodeType({**resources, "CPU": cores})])

    def validate_request(self, request: ComputeRequest) -> None:
        """Raise InputError if no node type satisfies `request`; Ray would wait indefinitely."""
        if not self.count_slots(request):
            if request.gpu and self.gpu_error:
                raise InputError(self.gpu_error)
            available = "; ".join(
                f"{count} with {resources.get('CPU', 0):g} CPU and {resources.get('GPU', 0):g} GPU"
                for resources, count in self.node_types
            )
            remedy = ", or pass --gpu-share 0 to use CPUs" if request.gpu else ""
            raise InputError(
                f"Runs need {request} each, which no node can provide. Maximum node counts: "
                f"{available}. Add such a node{remedy}."
            )
