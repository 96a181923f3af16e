"""Execution of one run, resumed from its checkpoint if there is one, into a `RunRecord`."""

import platform
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import torch

from harness.store.checkpoints import CheckpointStorage
from harness.store.records import RunRecord
from harness.sweep.checkpointing import CheckpointFile
from harness.training.checkpoint import CheckpointSaver
from harness.training.run import Run
from harness.training.spec import RunSpec

VERSIONS = {
    "gaze-harness": version("gaze-harness"),
    "torch": str(torch.__version__),
    "transformers": version("transformers"),
}


def get_processor_name(device: str) -> str:
    """Return the GPU's name if `device` is "cuda", and otherwise the CPU architecture."""
    return torch.cuda.get_device_name() if device == "cuda" else platform.machine()


class RunExecutor:
    """Executes `spec`. Checkpoint I/O errors cost only time, so they are passed to `warn`."""

    def __init__(
        self, spec: RunSpec, checkpoints: CheckpointStorage, warn: Callable[[str], None]
    ) -> None:
        self._spec, self._checkpoint = spec, CheckpointFile(spec.id, checkpoints, warn)

    @property
    def has_saved(self) -> bool:
        return self._checkpoint.has_saved

    def execute_run(self, inputs: Mapping[str, Any], device: str, *, may_resume: bool) -> RunRecord:
        """Train on `device` with `inputs` (by checksum), and return the run's record."""
        spec, started = self._spec, time.time()
        run = Run(spec, inputs, device)
        if may_resume and run.can_resume and (state := self._checkpoint.read_state()):
            run.restore(state)
        resumed_at = run.curve[-1]["epoch"] if run.curve else None
        return RunRecord(
            **vars(run.finish(CheckpointSaver(run, self._checkpoint.write))),
            run_id=spec.id,
            params=spec.get_params(),
            inputs=dict(spec.inputs),
            part_versions={p.name: p.version for p in (spec.encoder, spec.method, spec.training)},
            started=started,
            resumed_at=resumed_at,
            machine={
                "processor": get_processor_name(device),
                "threads": torch.get_num_threads(),
                **VERSIONS,
            },
        )
