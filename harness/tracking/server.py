"""The MLflow UI server, as a subprocess on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from harness.errors import InputError, format_error_cause

HOST = "127.0.0.1"
PORTS = range(5000, 5020)
DISABLED_SERVICES = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")


def run_server(
    uri: str, experiment: str | None, port: int | None, notify: Callable[[str], None]
) -> None:
    """Serve the database at `uri` until interrupted, and `notify` the URL of `experiment`.

    With `port` None, the first free one of `PORTS` is used. Raises InputError if the database is
    unreadable, the port is in use, or the server exits.
    """
    page, port = _build_runs_url_path(uri, experiment), _find_free_port(port)
    options = ["--backend-store-uri", uri, "--host", HOST, "--port", str(port), "--workers", "1"]
    # MLflow imports from its working directory and writes there, so use an empty one.
    with (
        tempfile.TemporaryDirectory(prefix="harness-ui-") as empty_directory,
        tempfile.TemporaryFile() as log,
    ):
        server = psutil.Popen(
            [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options],
            cwd=empty_directory,
            env=os.environ | dict.fromkeys(DISABLED_SERVICES, "false"),
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        try:
            while server.poll() is None and not _is_listening(server, port):
                time.sleep(0.2)
            if server.poll() is None:
                notify(f"MLflow is at http://{HOST}:{port}/{page}\nCtrl-C stops it.")
            server.wait()
            log.seek(0)
            raise InputError(
                f"MLflow's server exited:\n{log.read()[-2000:].decode(errors='replace')}"
            )
        finally:
            with suppress(psutil.Error):
                for process in [*server.children(recursive=True), server]:
                    with suppress(psutil.Error):
                        process.kill()


def _is_listening(server: psutil.Popen, port: int) -> bool:
    """Return whether `server` listens on `port`; another server may have bound it first."""
    with suppress(psutil.Error):
        processes = [server, *server.children(recursive=True)]
        sockets = (entry for process in processes for entry in process.net_connections("tcp"))
        return port in (entry.laddr.port for entry in sockets if entry.status == psutil.CONN_LISTEN)
    return False


def _build_runs_url_path(uri: str, name: str | None) -> str:
    """Link to the runs of experiment `name`, or of the newest. MLflow's default shows traces."""
    import mlflow

    try:
        client = mlflow.MlflowClient(uri)
        found = client.get_experiment_by_name(name) if name else None
        experiment = found or client.search_experiments(max_results=1)[0]
    except Exception as error:  # from MLflow or any database driver
        raise InputError(
            f"MLflow cannot read its database ({format_error_cause(error)})."
        ) from None
    return f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"


def _find_free_port(requested_port: int | None) -> int:
    for port in [requested_port] if requested_port else PORTS:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise InputError(f"Port {port} is in use. Give another with --port.")
