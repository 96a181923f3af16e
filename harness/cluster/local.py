"""A local Ray cluster that listens only on loopback and makes no external connection."""

import contextlib
import os
import secrets
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from harness.cluster import runtime

ENVIRONMENT = runtime.ENVIRONMENT | {
    # Despite its name, this is the only switch that keeps Ray on loopback under Linux.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Only the dashboard uses task events, and flushing them delays shutdown after Ray is killed.
    "RAY_task_events_report_interval_ms": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


def disable_cloud_probes() -> contextlib.AbstractContextManager:
    """Patch out the head's API server, which probes cloud metadata even without a dashboard."""
    from ray._private.node import Node

    return mock.patch.object(Node, "start_api_server", return_value=None)


@contextlib.contextmanager
def _disable_unused_services() -> Iterator[None]:
    """Patch out the autoscaler, log forwarding and metrics, which take seconds of CPU to start."""
    from ray._private import utils
    from ray._private.node import Node

    with (
        mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT),
        # The node's agent then starts as it does where only ray[tune] is installed.
        mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
    ):
        yield


def _patch_python_executable(scratch: Path) -> contextlib.AbstractContextManager:
    """Avoid spaces in `sys.executable`, which Ray passes unquoted to a shell to start workers."""
    if shlex.quote(sys.executable) == sys.executable:
        return contextlib.nullcontext()
    python, link = Path(sys.executable), scratch / "python"
    link.symlink_to(python.parents[1])  # the whole environment, located from the executable path
    return mock.patch.object(sys, "executable", str(link.joinpath(*python.parts[-2:])))


def init_local_ray(scratch: Path, cores: int, gpus: int = 0) -> None:
    """Start Ray with `cores` and `gpus`, and with its temporary files in `scratch`.

    This process becomes Ray's driver. Raises RuntimeError if it has already imported Ray.
    """
    if "ray" in sys.modules and os.environ.get("RAY_AUTH_TOKEN") != ENVIRONMENT["RAY_AUTH_TOKEN"]:
        raise RuntimeError("Ray was imported too early, and would listen on every interface.")
    os.environ.update(ENVIRONMENT)
    with disable_cloud_probes(), _disable_unused_services(), _patch_python_executable(scratch):
        runtime.init_ray(
            scratch,
            address="local",
            include_dashboard=False,
            num_cpus=cores,
            num_gpus=gpus,
            resources={"TPU": 0},
            _temp_dir=str(scratch),
        )
