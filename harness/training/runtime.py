"""Process configuration for training: mixed precision, determinism, threads and the allocator."""

import ctypes
import os
import platform

import torch

from harness.models.config import Precision


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    """Return a context that runs matrix products in `precision`. Weights stay in float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


def enable_determinism(device: torch.device) -> None:
    """Select deterministic kernels if `device` is a GPU."""
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.allow_tf32 = False  # float32 must mean float32


M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def configure_worker_process() -> None:
    """Limit the process to one thread, and make its allocator reuse freed memory.

    glibc returns each large tensor to the system, and the page faults of reallocating it cost up to
    a third of a pass.
    """
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # oneDNN compiles an LSTM for each shape, and a tagger's batches have more than it caches.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")
    torch.set_num_threads(1)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # a checkpoint, which is larger, is still unmapped
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
