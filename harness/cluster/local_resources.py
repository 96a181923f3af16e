"""Detection of the local CPU, memory and GPU allocation, also under Slurm, PBS, LSF and SGE."""

import math
import os
from dataclasses import replace

import joblib
import psutil

from harness.cluster.gpu_probe import UnusableGpuError, probe_local_gpus
from harness.cluster.resources import Capacity, NodeType
from harness.models.config import detect_cpu_precision

JOB_ID_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID")
CORE_LIMIT_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "LSB_DJOB_NUMPROC",
    "NSLOTS",
)


def count_available_cores() -> int:
    """Return the usable core count. A job scheduler's limit applies even without CPU affinity."""
    limits = (os.environ.get(name, "") for name in CORE_LIMIT_VARIABLES)
    return max(1, min([joblib.cpu_count(), *(int(limit) for limit in limits if limit.isdigit())]))


def detect_memory_limit() -> float:
    """Return the bytes available to workers: 80%, to leave memory for the driver and the OS."""
    limit = os.environ.get("SLURM_MEM_PER_NODE", "")
    megabytes = int(limit) if limit.isdigit() and int(limit) else math.inf
    return 0.8 * min(psutil.virtual_memory().total, megabytes * 2**20)


def can_use_gpus() -> bool:
    """Return False in a scheduler job without CUDA_VISIBLE_DEVICES: it was allocated no GPU."""
    is_job = any(name in os.environ for name in JOB_ID_VARIABLES)
    return not is_job or "CUDA_VISIBLE_DEVICES" in os.environ


def detect_local_capacity(*, with_gpus: bool = True) -> Capacity:
    """Return the capacity of this machine. Its GPUs are probed only if `with_gpus`."""
    cores = count_available_cores()
    capacity = Capacity(
        [NodeType({"CPU": cores})],
        cpus_have_bfloat16=detect_cpu_precision() == "bfloat16",
        memory_bytes=detect_memory_limit(),
    )
    try:
        gpus = probe_local_gpus() if with_gpus and can_use_gpus() else []
    except UnusableGpuError as error:
        return replace(capacity, gpu_error=str(error))
    if not gpus:
        return capacity
    return replace(
        capacity,
        node_types=[NodeType({"CPU": cores, "GPU": len(gpus)})],
        gpu_bytes=min(gpu.memory_bytes for gpu in gpus),
        gpus_have_bfloat16=all(gpu.has_bfloat16 for gpu in gpus),
    )
