"""The process that is Ray's driver. It is the other end of the connection of a `RayProcess`.

python -m harness.cluster.ray_driver CONNECTION_FD SCRATCH_DIRECTORY
"""

import logging
import os
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness.cluster.local import init_local_ray
from harness.cluster.messages import Event, LocalCluster
from harness.errors import InputError, SweepStopped, format_error_cause
from harness.logs import redact_secrets

logger = logging.getLogger("harness.cluster.ray_driver")  # `__name__` is "__main__"


class _Parent(logging.Handler):
    """Sends events and log records to the process that started the sweep."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection, self._send_lock = connection, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.send(Event.LOG, record.name, record.levelno, redact_secrets(self.format(record)))
        except Exception:  # a library's malformed record must not stop the sweep
            self.handleError(record)

    def send(self, event: Event, *arguments: Any) -> None:
        with self._send_lock:
            self._connection.send((event, arguments))

    def call(self, event: Event, *arguments: Any) -> Any:
        """Send `event`, and return the parent's reply."""
        self.send(event, *arguments)
        return self._connection.recv()


def serve_trials(connection: Connection, scratch: Path) -> None:
    """Start or join the cluster that `connection` names, and run trials until it closes."""
    cluster, parent = connection.recv(), _Parent(connection)
    logging.getLogger("harness").addHandler(parent)
    try:
        if isinstance(cluster, LocalCluster):
            init_local_ray(scratch, *cluster)
        else:
            from harness.cluster.remote import detect_cluster_capacity, init_remote_ray

            init_remote_ray(scratch, cluster)
            parent.send(Event.CAPACITY, detect_cluster_capacity())
        from harness.cluster.tuner import run_tuners

        run_tuners(parent.call, scratch, is_remote=not isinstance(cluster, LocalCluster))
    except InputError as error:
        parent.send(Event.ERROR, error)
    except Exception as error:
        logger.exception("Ray failed")
        cause = redact_secrets(format_error_cause(error))
        parent.send(Event.ERROR, SweepStopped(cause))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve_trials(Connection(int(sys.argv[1])), Path(sys.argv[2]))
