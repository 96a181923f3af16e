"""The views that the axis `signal` derives from real gaze."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from harness.data.requests import InputRequest
from harness.gaze.controls import build_surface_control, permute_view
from harness.gaze.planting import PLANTED
from harness.gaze.requests import ViewRequest
from harness.gaze.surprisal import (
    build_residual_view,
    build_surprisal_control,
    compute_explained_variance,
)
from harness.gaze.surprisal_inputs import get_surprisal, list_surprisal_requests
from harness.gaze.views import View
from harness.registries.aggregations import AGGREGATIONS

RESIDUAL, PERMUTED_RESIDUAL = "residual", "permuted_residual"
ARM_SIGNALS = ("gaze", RESIDUAL, PLANTED)
"""Every other signal is a negative control."""
SURPRISAL_SIGNALS = ("surprisal", RESIDUAL, PERMUTED_RESIDUAL)
"""The signals that read `surprisal_model`."""


def list_signal_requests(
    signal: str, view: ViewRequest, surprisal_model: str
) -> dict[str, InputRequest]:
    """Return the requests, by role, from which `signal` is derived for the real `view`."""
    requests: dict[str, InputRequest] = {"gaze": view}
    if signal in SURPRISAL_SIGNALS:
        requests |= list_surprisal_requests(view, surprisal_model)
    if signal in (RESIDUAL, PERMUTED_RESIDUAL):
        # Within one bin, the residuals of bins would be ordered by the prediction alone. A local
        # view's mean bin has enough levels.
        is_local = AGGREGATIONS[view.view].is_local
        requests["gaze_values"] = view if is_local else replace(view, target="continuous")
    return requests


def build_signal_view(signal: str, inputs: Mapping[str, Any], rng: np.random.Generator) -> View:
    """Return the view of `signal`, which is any value of that axis but `planted`.

    A control's held-out rows are those of its arm.

    Args:
        signal: The value of the axis.
        inputs: The prepared data by role: `task`, and those of `list_signal_requests`.
        rng: Draws a control's permutation, and breaks its ties.
    """
    view: View = inputs["gaze"]
    if signal == "surface":
        return build_surface_control(view, inputs["task"].train.text, rng)
    if signal == "surprisal":
        return build_surprisal_control(view, get_surprisal(inputs), inputs["task"].train.text, rng)
    if signal in (RESIDUAL, PERMUTED_RESIDUAL):
        # An arm has no draws, so its ties have one order in every run.
        view = build_residual_view(
            view,
            inputs["gaze_values"],
            get_surprisal(inputs),
            inputs["task"].train.text,
            np.random.default_rng(0),
        )
    return permute_view(view, rng) if signal in ("permuted", PERMUTED_RESIDUAL) else view


def compute_signal_diagnostics(signal: str, inputs: Mapping[str, Any]) -> dict[str, float]:
    """Return the held-out fit of the regression of `signal`, if it reads surprisal.

    `inputs` is as in `build_signal_view`.
    """
    if signal not in SURPRISAL_SIGNALS:
        return {}
    values, task_text = inputs["token_values"].view, inputs["task"].train.text
    return compute_explained_variance(values, get_surprisal(inputs), task_text)
