"""A fault-injection plug-in: it trains as the baseline, and fails on a worker as `fault` says."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import harness


@dataclass(frozen=True)
class Faulty(harness.Method):
    name: ClassVar[str] = "faulty"
    fault: Literal["raises", "crashes", "needs_a_whole_gpu", "fits_no_gpu", "stalls"] = "raises"

    def attach(self, setup):
        import ray
        import torch

        resources = ray.get_runtime_context().get_assigned_resources()
        gpu_fraction = max(
            (amount for name, amount in resources.items() if name.startswith("GPU")), default=0
        )
        with Path(os.environ["FAULTY_LOG"]).open("a") as log:
            print(self.fault, gpu_fraction, file=log)
        if Path(os.environ["FAULTY_LOG"]).with_name("mended").exists():
            return harness.Treatment(setup.train)
        if self.fault == "raises":
            raise IndexError("as it was told to")
        if self.fault == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "fits_no_gpu" or (self.fault == "needs_a_whole_gpu" and gpu_fraction < 1):
            raise torch.OutOfMemoryError("CUDA out of memory, as it was told")
        return (_StallingTreatment if self.fault == "stalls" else harness.Treatment)(setup.train)


class _StallingTreatment(harness.Treatment):
    is_stateless = True  # its count decides only when it stalls
    round_count = 0

    def loss_function(self, streams, steps):
        self.round_count += 1
        if self.round_count == 2:
            time.sleep(600)
        return super().loss_function(streams, steps)
