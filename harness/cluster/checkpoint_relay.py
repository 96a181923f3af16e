"""A checkpoint proxy for workers without the driver's disk. Import only after `ray.init`."""

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.errors import get_exception_line
from harness.store.checkpoints import Checkpoints


class RelayedCheckpoints:
    """Runs each read and write as a task on the driver's node. Failures raise OSError."""

    def __init__(self, checkpoints: Checkpoints, driver_node_id: str) -> None:
        self._checkpoints, self._node_id = checkpoints, driver_node_id

    def write(self, run_id: str, content: bytes) -> None:
        self._call_on_driver("write", run_id, content)

    def read(self, run_id: str) -> bytes | None:
        return self._call_on_driver("read", run_id)

    def _call_on_driver(self, method: str, *arguments: object) -> bytes | None:
        strategy = NodeAffinitySchedulingStrategy(self._node_id, soft=False)
        try:
            task = _call_method.options(scheduling_strategy=strategy)
            return ray.get(task.remote(self._checkpoints, method, *arguments))
        except ray.exceptions.RayError as error:
            raise OSError(get_exception_line(str(error))) from None


@ray.remote(num_cpus=0)
def _call_method(checkpoints: Checkpoints, method: str, *arguments: object) -> bytes | None:
    return getattr(checkpoints, method)(*arguments)
