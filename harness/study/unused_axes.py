"""Detection of axes and `--set` options that affect no cell."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from harness.data.directory import DataDirectory
from harness.errors import InputError
from harness.gaze.planting import PLANTED
from harness.gaze.signals import RESIDUAL
from harness.methods.binned import BinnedMethod, GazeMethod
from harness.methods.registry import get_methods
from harness.models.config import DEFAULT_ENCODER, ENCODERS, get_encoder_family
from harness.study.axes import get_axis_parsers
from harness.study.cells import Cell, Grid
from harness.training.config import TrainingSettings


def get_used_axes(grids: Iterable[Grid], defaults: Grid) -> set[str]:
    """Return the axes that at least one cell of `grids` has, after applying `defaults`."""
    used = {"task", "encoder", "method", "k", *get_axis_parsers(TrainingSettings)}
    for grid in grids:
        merged: Mapping[str, Sequence[Any]] = {"encoder": [DEFAULT_ENCODER], **defaults, **grid}
        has_lora = "lora" in merged.get("adapter", ())
        for name in merged["encoder"]:
            axes = get_axis_parsers(get_encoder_family(name))
            used.update(axis for axis in axes if has_lora or not axis.startswith("lora_"))
        for name in merged["method"]:
            method = get_methods()[name]
            used.update(method().get_axes())
            if issubclass(method, BinnedMethod):
                for signal in merged.get("signal", ()):
                    used.update(method(signal=signal).get_axes())
            if issubclass(method, GazeMethod):
                for target in merged.get("target", ()):
                    used.update(method(target=target).get_axes())
    return used


def get_methods_with_axis(axis: str) -> list[str]:
    """Return the names of the methods that have `axis` under their default `signal`."""
    return [name for name, method in get_methods().items() if axis in method().get_axes()]


def describe_unused_axis(axis: str) -> str:
    """Return an error message that names the methods or encoders that have `axis`."""
    if methods := get_methods_with_axis(axis):
        owners = f"the method {' or '.join(methods)}"
    elif axis == "strength":
        owners = f"`signal: {PLANTED}`"
    elif axis.startswith("lora_"):
        owners = "`adapter: lora`"
    elif axis == "surprisal_model":
        owners = f"`signal: surprisal` and `signal: {RESIDUAL}`"
    else:
        names = [family.name for family in ENCODERS if axis in get_axis_parsers(family)]
        owners = f"a {' or '.join(names)} encoder"
    return f"'{axis}' affects no cell, because it applies only to {owners}. Remove it."


def check_options_affect_cells(
    options: Iterable[str], cells: Collection[Cell], data: DataDirectory
) -> None:
    """Check the `--set` options whose effect depends on the cells' tasks.

    Args:
        options: The `--set` options, as `AXIS=VALUES`.
        cells: The cells of the study that can run.
        data: The source of the cells' tasks.

    Raises:
        InputError: If an option affects none of `cells`.
    """
    for option in options:
        match option.partition("=")[0].strip().lower():
            case "model_seed":
                scope = "cells whose seed samples examples (a numeric k, or no development split)"
                is_used = any(
                    cell.k != "full" or data.get_task(cell.task).dev is None for cell in cells
                )
            case "max_tokens":
                scope = "transformers on sentence-level tasks"
                is_used = any(
                    "max_tokens" in cell.axes and data.get_task(cell.task).kind != "tagging"
                    for cell in cells
                )
            case "pooling":
                scope = "sentence-level tasks"
                is_used = any(data.get_task(cell.task).kind != "tagging" for cell in cells)
            case "vector_learning_rate":
                scope = "the bilstm encoder with update_vectors=true"
                is_used = any(cell.axes.get("update_vectors") for cell in cells)
            case _:
                continue
        if not is_used:
            raise InputError(
                f"--set {option} affects no cell, because it applies only to {scope}. Remove it."
            )
