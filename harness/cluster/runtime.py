"""Ray initialization, for both local and remote clusters."""

import contextlib
import logging
from pathlib import Path
from typing import Any

from harness.logs import redirect_library_warnings

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
}


def init_ray(scratch: Path, **options: Any) -> None:
    """Call `ray.init(**options)` from the directory `scratch`, and redirect Ray's warnings."""
    import ray

    redirect_library_warnings("ray")
    # Workers import from the directory that Ray starts in, which must not be the user's.
    with contextlib.chdir(scratch):
        ray.init(log_to_driver=False, logging_level=logging.WARNING, **options)
