"""The Ray Tune trainable that executes jobs on a worker. Import only after Ray is initialized."""

import os
import pickle
from functools import lru_cache
from typing import Any

import ray
from ray import tune

from harness.cluster.checkpoint_relay import RelayedCheckpoints
from harness.cluster.gpu_probe import has_nvidia_device, probe_gpus
from harness.cluster.trials import Worker
from harness.store.checkpoints import Checkpoints, CheckpointStorage

MAX_CACHED_INPUTS = 64


class JobTrainable(tune.Trainable):
    """An actor that is reused across trials. Each step returns the next result of the job."""

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], driver_node_id: str | None
    ) -> None:
        """Select the device and load `config`. Raise UnusableGpuError if the GPU is faulty."""
        from harness.training.runtime import configure_worker_process

        configure_worker_process()
        self._driver_node_id = driver_node_id
        self._warnings: list[str] = []
        fetch_input = lru_cache(MAX_CACHED_INPUTS)(lambda key: self._input_refs.fetch(key))
        self._worker = Worker(
            self._select_device(), fetch_input, self._open_checkpoints, self._warnings.append
        )
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._input_refs = pickle.loads(new_config["inputs"])
        self._results = pickle.loads(new_config["job"])(self._worker)
        return True

    def step(self) -> dict[str, Any]:
        result = {"payload": pickle.dumps(next(self._results)), "warnings": list(self._warnings)}
        self._warnings.clear()
        return result

    def _select_device(self) -> str:
        import torch

        if not ray.get_gpu_ids():
            return "cpu"
        # The GPUs of Ray's fake provider are only labels, even on a machine that has real ones.
        is_real = has_nvidia_device() and "RAY_FAKE_CLUSTER" not in os.environ
        if is_real or torch.cuda.is_available():
            probe_gpus()  # a faulty GPU fails here, before any run
            return "cuda"
        self._warnings.append("A node offers a GPU that it does not have, and trains on a CPU.")
        return "cpu"

    def _open_checkpoints(self, checkpoints: Checkpoints) -> CheckpointStorage:
        if self._driver_node_id and not checkpoints.is_remote:
            return RelayedCheckpoints(checkpoints, self._driver_node_id)
        return checkpoints
