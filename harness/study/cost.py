"""Cost estimates: the time and memory of a run. `objects` holds the runs' inputs by checksum."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.data.tasks.task import Task
from harness.models.config import EncoderInfo
from harness.training.prerequisite import CPU_MACS_PER_SECOND, PROCESS_BYTES
from harness.training.spec import RunSpec

SECONDS_PER_STEP, SECONDS_PER_WEIGHT_UPDATE = 0.002, 3e-9
GPU_MACS_PER_SECOND, GPU_SECONDS_PER_LAYER, GPU_GENERATOR_SECONDS = 5e13, 0.004, 0.09
BYTES_PER_WEIGHT, BYTES_PER_STATE = 28, 70
CHECKPOINT_BYTES_PER_WEIGHT, BYTES_PER_FROZEN_WEIGHT = 16, 4


def estimate_seconds(spec: RunSpec, objects: Mapping[str, Any]) -> float:
    """Estimate the duration of `spec` on one core, without early stopping."""
    load = _estimate_load(spec, objects)
    # bfloat16 is faster only in wide layers, and test predictions are in float32.
    speedup = 2 if spec.training.precision == "bfloat16" and load.info.width >= 512 else 1
    macs = load.training_macs / speedup + load.test_macs
    step = SECONDS_PER_STEP + SECONDS_PER_WEIGHT_UPDATE * load.info.dense_weights
    return macs / CPU_MACS_PER_SECOND + load.steps * step


def estimate_gpu_seconds(spec: RunSpec, objects: Mapping[str, Any]) -> float:
    """Estimate the duration of `spec` on one H100, where kernel launches dominate small steps."""
    load = _estimate_load(spec, objects)
    tunes_generator = spec.method.get_axes().get("generator") == "tuned"
    step = GPU_SECONDS_PER_LAYER * load.info.depth + (
        GPU_GENERATOR_SECONDS if tunes_generator else 0
    )
    return load.steps * step + (load.training_macs + load.test_macs) / GPU_MACS_PER_SECOND


def estimate_bytes(spec: RunSpec, objects: Mapping[str, Any]) -> float:
    """Estimate the peak memory of `spec` on any device: weights, optimizer and activations."""
    inputs = spec.select_inputs(objects)
    info, text = spec.encoder.get_info(inputs), inputs["task"].train.text
    tokens = 2 * spec.training.batch_size * len(text.tokens) / len(text)
    states = BYTES_PER_STATE * tokens * info.depth * info.width
    weights = BYTES_PER_WEIGHT * info.dense_weights + BYTES_PER_FROZEN_WEIGHT * info.frozen_weights
    return PROCESS_BYTES + weights + states


def estimate_checkpoint_bytes(spec: RunSpec, objects: Mapping[str, Any]) -> float:
    """Estimate the host memory that serializing a checkpoint of `spec` needs, on any device."""
    info = spec.encoder.get_info(spec.select_inputs(objects))
    return CHECKPOINT_BYTES_PER_WEIGHT * info.dense_weights


class _Load(NamedTuple):
    info: EncoderInfo
    steps: float
    """Counted in baseline steps."""
    training_macs: float
    test_macs: float


def _estimate_load(spec: RunSpec, objects: Mapping[str, Any]) -> _Load:
    inputs = spec.select_inputs(objects)
    task: Task = inputs["task"]
    training, info = spec.training, spec.encoder.get_info(inputs)
    examples = spec.k or task.max_train_size
    example_words = len(task.train.text.tokens) / len(task.train)
    dev_passes = task.get_dev_size(spec.k, training.dev_size) * training.count_rounds(examples)
    relative = spec.method.estimate_relative_cost(examples * example_words, info, inputs)
    # The backward pass takes about twice as long as the forward one, or as long if the weights
    # are frozen.
    step_passes = 2 if info.frozen_weights else 3
    passes = step_passes * relative * examples * training.count_passes(examples) + dev_passes
    forward = example_words * info.macs_per_word
    steps = training.epochs * training.count_epoch_steps(examples) * relative
    return _Load(info, steps, training.epochs * passes * forward, len(task.test) * forward)
