"""The jobs that a sweep's workers execute. Importing this module imports no torch."""

import gc
import sys
import traceback
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from harness.cluster.trials import Worker
from harness.store.checkpoints import Checkpoints
from harness.training.prerequisite import TrainedPrerequisite
from harness.training.spec import RunSpec


class Outcome(NamedTuple):
    """The result of a run or of a prerequisite: its `value`, or else its `error`."""

    value: Any = None
    error: str = ""
    out_of_gpu_memory: bool = False
    has_saved: bool = False
    """Whether a checkpoint was written."""


class Epoch(NamedTuple):
    epoch: int
    dev_loss: float


def execute_bundle(
    specs: Sequence[RunSpec], resumable: Collection[str], checkpoints: Checkpoints, worker: Worker
) -> Iterator[Outcome]:
    """Yield the outcome of each run of `specs`, whose value is a serialized `RunRecord`.

    The runs whose ids are in `resumable` may have a checkpoint.
    """
    from harness.sweep.run_executor import RunExecutor

    for spec in specs:
        executor = RunExecutor(spec, worker.open_checkpoints(checkpoints), worker.warn)
        with _free_memory_after(worker.device):
            try:
                inputs, may_resume = fetch_inputs(spec, worker), spec.id in resumable
                record = executor.execute_run(inputs, worker.device, may_resume=may_resume)
                outcome = Outcome(record.to_bytes(), has_saved=executor.has_saved)
            except Exception as error:  # one run's error must not stop the others
                outcome = _build_failure(error)
        yield outcome


def execute_prerequisite(
    job_id: str, input_keys: Sequence[tuple[str, str]], checkpoints: Checkpoints, worker: Worker
) -> Iterator[Epoch | Outcome]:
    """Compute the `Prerequisite` that is the input `job_id`. A model resumes from its checkpoint.

    `input_keys` has the key of each of its inputs by role. Yields each epoch of a model but the
    last, and then the outcome, whose value is the result.
    """
    from harness.sweep.checkpointing import CheckpointFile
    from harness.training.checkpoint import CheckpointSaver

    def compute_result() -> Generator[Epoch, None, Any]:
        job = worker.fetch_input(job_id)
        inputs = {role: worker.fetch_input(key) for role, key in input_keys}
        if not isinstance(job, TrainedPrerequisite):
            return job.compute_result(inputs, worker.device)
        checkpoint = CheckpointFile(job_id, worker.open_checkpoints(checkpoints), worker.warn)
        training = job.start_training(inputs, worker.device)
        if state := checkpoint.read_state():
            training.restore(state)
        save_checkpoint = CheckpointSaver(training, checkpoint.write)
        training.train_epoch()
        while not training.is_finished:
            save_checkpoint()
            yield Epoch(len(training.curve), training.curve[-1])
            training.train_epoch()
        return training.get_result()

    with _free_memory_after(worker.device):
        try:
            outcome = Outcome((yield from compute_result()))
        except Exception as error:
            outcome = _build_failure(error)
    yield outcome


def fetch_inputs(spec: RunSpec, worker: Worker) -> dict[str, Any]:
    """Return the inputs of `spec` by checksum. Raise RuntimeError on a version mismatch."""
    for part in (spec.encoder, spec.method, spec.training):
        # `part` has the driver's cached fingerprint; a copy recomputes it on this node.
        if replace(part).fingerprint != part.fingerprint:
            raise RuntimeError(
                f"This node has another version of '{part.name}' than the driver. Install "
                "the same version on every node."
            )
    return {key: worker.fetch_input(key) for _, key in spec.inputs}


def _build_failure(error: Exception) -> Outcome:
    """Return the outcome for `error`, or raise it if the worker must exit."""
    import torch

    is_out_of_memory = is_out_of_gpu_memory(error)
    if isinstance(error, torch.AcceleratorError) and not is_out_of_memory:
        raise error  # the CUDA context is unusable
    text = "".join(traceback.format_exception(error))
    return Outcome(error=text, out_of_gpu_memory=is_out_of_memory)


@contextmanager
def _free_memory_after(device: str) -> Iterator[None]:
    import torch

    module_count = len(sys.modules)
    yield
    # Imports made during a run leave cycles that hold its weights and optimizer.
    if device == "cuda" or len(sys.modules) > module_count:
        gc.collect()
    if device == "cuda":  # other workers share the GPU
        torch.cuda.empty_cache()


def is_out_of_gpu_memory(error: Exception) -> bool:
    """Return whether `error` is a GPU OOM. CUDA libraries report it only in the message."""
    import torch

    messages = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(text in str(error) for text in messages)
