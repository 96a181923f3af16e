"""The harness runs that the speed benchmarks time."""

from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from harness.config import get_axis_name
from harness.models.config import get_encoder_family
from harness.training.config import TrainingSettings
from harness.training.method import Method
from harness.training.run import Run
from harness.training.runtime import configure_worker_process
from harness.training.spec import RunSpec

Data = Any
"""The path of a data directory, or `SyntheticData`."""


@cache
def open_data(data: Data) -> Any:
    """Open `data`. Readers are imported lazily: the GPU rows run without their dependencies."""
    if not isinstance(data, Path):
        return data
    from harness.data.directory import DataDirectory

    return DataDirectory(data)


@cache
def create_view_cache(data: Data) -> Any:
    if not isinstance(data, Path):
        return data
    from harness.gaze.view_cache import ViewCache

    return ViewCache(open_data(data))


def get_method_class(name: str) -> type[Method]:
    if name == Method.name:
        return Method
    from harness.methods.registry import METHODS

    return METHODS[name]


def build_run(data: Data, *, device: str = "cpu", **axes: Any) -> Run:
    """Build a run on `device` as a sweep's worker does, from the arguments of `build_spec`."""
    return Run(*build_spec(data, **axes), device)


def build_spec(
    data: Data, *, seed: int = 0, trained: Any = None, **axes: Any
) -> tuple[RunSpec, dict[str, Any]]:
    """Return the spec and the inputs for `axes` and an optional `trained` generator."""
    configure_worker_process()
    axes = {"encoder": "bilstm", "method": "none", "k": "full"} | axes

    def build_settings(settings_class: Any) -> Any:
        values = settings_class.get_defaults(axes) | axes
        axis_names = {field.name: get_axis_name(field.name) for field in fields(settings_class)}
        return settings_class(
            **{name: values[axis] for name, axis in axis_names.items() if axis in values}
        )

    classes = (
        get_encoder_family(axes["encoder"]),
        get_method_class(axes["method"]),
        TrainingSettings,
    )
    encoder, method, training = map(build_settings, classes)
    directory = open_data(data)
    inputs = {"task": directory.get_task(axes["task"]), "generator": trained}
    if axes["encoder"] == "bilstm":
        inputs["vectors"] = directory.get_vectors(encoder.vectors, axes["task"])
    else:
        inputs["weights"] = inputs["generator_weights"] = directory.get_encoder(axes["encoder"])
    if request := method.get_input_requests().get("gaze"):
        inputs["gaze"] = create_view_cache(data).get_view(request)
    if request := method.get_input_requests().get("paths"):
        inputs["paths"] = create_view_cache(data).get_paths(request)
    if "synonyms" in method.get_input_requests():
        inputs["synonyms"] = directory.get_synonyms(axes["task"])
    roles, k = tuple((role, role) for role in inputs), None if axes["k"] == "full" else axes["k"]
    return RunSpec(axes["task"], encoder, method, training, roles, k, seed, seed), inputs


def time_harness_run(data: Data, **axes: Any) -> tuple[float, float]:
    """Return the seconds from loading weights to test predictions, and the test score."""
    result = build_run(data, **axes).finish()
    return result.seconds, result.test_score
