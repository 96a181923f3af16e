"""The compute backend: the local machine or a remote Ray cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from harness.cluster.local_resources import detect_local_capacity
from harness.cluster.messages import LocalCluster
from harness.cluster.ray_process import RayProcess
from harness.cluster.resources import Capacity
from harness.errors import InputError

MIN_GPU_FRACTION = 0.05


@dataclass(frozen=True)
class Compute:
    capacity: Capacity
    remote_ray: RayProcess | None = None

    def get_ray_process(self, worker_count: int) -> RayProcess:
        """Return the remote cluster's process, or an unstarted local one for `worker_count`."""
        if self.remote_ray:
            return self.remote_ray
        (machine,) = self.capacity.node_types
        gpu_count = int(machine.resources.get("GPU", 0)) if self.capacity.uses_gpus else 0
        return RayProcess(LocalCluster(worker_count, gpu_count))


@contextmanager
def open_compute(address: str | None = None, gpu_share: float | None = None) -> Iterator[Compute]:
    """Yield the cluster at `address`, or the local machine, where Ray starts only on demand.

    A cluster is connected immediately, to detect its capacity. Raises InputError if it is
    unreachable, or if `gpu_share` is out of range.
    """
    if gpu_share and not MIN_GPU_FRACTION <= gpu_share <= 1:
        raise InputError(
            f"--gpu-share must be in [{MIN_GPU_FRACTION}, 1], or 0 for CPUs, got {gpu_share:g}."
        )
    if address:
        with closing(RayProcess(address)) as ray:
            yield Compute(replace(ray.detect_capacity(), gpu_share=gpu_share), ray)
    else:
        capacity = detect_local_capacity(with_gpus=gpu_share != 0)
        yield Compute(replace(capacity, gpu_share=gpu_share))
