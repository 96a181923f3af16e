"""Tests whether human eye movements help an NLP model."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Disable telemetry and implicit network requests. The libraries read these variables on import.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    DISABLE_SAFETENSORS_CONVERSION="1",
)

if TYPE_CHECKING:
    from harness.api import (
        Report,
        Study,
        compare,
        list_plans,
        load_report,
        load_study,
        merge,
        register_method,
    )
    from harness.config import setting
    from harness.errors import InputError, SweepStopped
    from harness.gaze.requests import ReadingTimesRequest
    from harness.gaze_api import predict_gaze
    from harness.methods.binned import BinnedMethod
    from harness.training.method import Method, Setup, TaskPass, Treatment

_LAZY_EXPORTS = {
    "harness.api": (
        "Report",
        "Study",
        "compare",
        "list_plans",
        "load_report",
        "load_study",
        "merge",
        "register_method",
    ),
    "harness.errors": ("InputError", "SweepStopped"),
    "harness.config": ("setting",),
    "harness.gaze.requests": ("ReadingTimesRequest",),
    "harness.gaze_api": ("predict_gaze",),
    "harness.methods.binned": ("BinnedMethod",),
    "harness.training.method": ("Method", "Setup", "TaskPass", "Treatment"),
}
__all__ = [
    "BinnedMethod",
    "InputError",
    "Method",
    "ReadingTimesRequest",
    "Report",
    "Setup",
    "Study",
    "SweepStopped",
    "TaskPass",
    "Treatment",
    "compare",
    "list_plans",
    "load_report",
    "load_study",
    "merge",
    "predict_gaze",
    "register_method",
    "setting",
]


def __getattr__(name: str) -> Any:
    """Import a public name lazily, so that the CLI starts quickly."""
    for module, names in _LAZY_EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'harness' has no attribute '{name}'")
