"""Detection of NVIDIA GPUs, and a test of whether torch can run kernels on them.

python -m harness.cluster.gpu_probe
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from harness.errors import format_error_cause, get_exception_line

NVIDIA_PCI_VENDOR = "0x10de"
NVIDIA_SMI_NO_DEVICES = 6
"""Its exit code if the driver works and this process may use no GPU."""
MIN_BFLOAT16_CAPABILITY = 8


class Gpu(NamedTuple):
    memory_bytes: float
    has_bfloat16: bool


class UnusableGpuError(RuntimeError):
    """torch cannot use a GPU. The message names the cause, in one line."""


def probe_gpus() -> list[Gpu]:
    """Run a matrix product on each visible GPU, and return them. Raise UnusableGpuError if not."""
    import torch

    subject = f"torch {torch.__version__} cannot use the GPU"
    if not torch.backends.cuda.is_built():
        raise _build_error(subject, "this build has no CUDA support")
    gpus = []
    try:
        torch.cuda.init()  # unlike `is_available`, it raises an error with the cause
        for index in range(torch.cuda.device_count()):
            properties = torch.cuda.get_device_properties(index)
            subject = (
                f"torch {torch.__version__}, built for {' '.join(torch.cuda.get_arch_list())}, "
                f"cannot use the GPU {properties.name}, sm_{properties.major}{properties.minor}"
            )
            # An allocation, such as `torch.zeros`, launches no kernel and succeeds on any GPU.
            matrix = torch.ones(8, 8, device=f"cuda:{index}")
            (matrix @ matrix).sum().item()
            gpus.append(Gpu(properties.total_memory, properties.major >= MIN_BFLOAT16_CAPABILITY))
    except Exception as error:  # torch raises several types during initialization
        raise _build_error(subject, format_error_cause(error)) from None
    return gpus


def probe_local_gpus() -> list[Gpu]:
    """Return this process's GPUs, if any. Raise UnusableGpuError if torch cannot use them.

    The probe runs in a subprocess, because a CUDA context holds GPU memory until its process exits.
    """
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    if is_hidden or not shutil.which("nvidia-smi"):
        return []
    exit_code = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).returncode
    # It also fails where a driver is installed without a GPU, as in a shared system image.
    if exit_code == NVIDIA_SMI_NO_DEVICES or (exit_code and not has_nvidia_device()):
        return []
    probe = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, text=True)
    if probe.returncode:
        cause = get_exception_line(probe.stderr) or f"exit code {probe.returncode}"
        raise _build_error("torch cannot use the GPU", cause)
    result = json.loads(probe.stdout.splitlines()[-1])
    if isinstance(result, str):
        raise UnusableGpuError(result)
    return [Gpu(*fields) for fields in result]


def query_gpus() -> list[Gpu]:
    """Return the GPUs that the driver reports, without torch, or none if the query fails."""
    query = ["nvidia-smi", "--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True).stdout
        rows = [map(float, line.split(",")) for line in lines.splitlines()]
        return [Gpu(mib * 2**20, capability >= MIN_BFLOAT16_CAPABILITY) for mib, capability in rows]
    except (OSError, subprocess.CalledProcessError, ValueError):
        return []


def has_nvidia_device() -> bool:
    """Return whether this machine has an NVIDIA PCI device, with or without a driver."""
    vendors = (path.read_text().strip() for path in Path("/sys/bus/pci/devices").glob("*/vendor"))
    return NVIDIA_PCI_VENDOR in vendors


def _build_error(subject: str, cause: str) -> UnusableGpuError:
    return UnusableGpuError(
        f"{subject} ({cause}). Install an NVIDIA driver and a build of torch that support it, or "
        "pass --gpu-share 0 to use CPUs."
    )


if __name__ == "__main__":
    try:
        print(json.dumps(probe_gpus()))
    except UnusableGpuError as error:
        print(json.dumps(str(error)))
