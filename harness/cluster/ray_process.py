"""Ray in a child process, because Ray's C++ code ends its driver without a Python exception."""

import logging
import multiprocessing
import os
import pickle
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle

from harness.cluster.messages import Event, LocalCluster, TrialMessage
from harness.cluster.resources import Capacity
from harness.cluster.trials import TrialSource
from harness.errors import InputError, SweepStopped
from harness.logs import forward_record

logger = logging.getLogger(__name__)

POLL_SECONDS, STOP_TIMEOUT_SECONDS = 0.2, 5
SIGNAL_GRACE_SECONDS = 3
"""A job scheduler may signal Ray's processes before this one."""


class RayExitError(SweepStopped):
    """Ray's driver failed or was killed."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Ray stopped unexpectedly ({cause}). Rerun the command to resume.")


class RayProcess:
    """Runs trials on `cluster`: a local one, or the one at an address ("auto" or HOST:PORT).

    Its processes and their temporary directory are removed by `close`, or when this process exits.
    """

    def __init__(self, cluster: LocalCluster | str) -> None:
        self._cluster, self._is_started, self._cleanup = cluster, False, ExitStack()
        self._sent_keys: set[str] = set()

    def start(self) -> None:
        """Start Ray in the background, unless it is started already."""
        if self._is_started:
            return
        self._is_started = True
        # Ray's sockets go in this directory, and a socket path is limited to about 100 characters.
        scratch = f"/tmp/ray-{secrets.token_hex(4)}"
        self._driver_output = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._connection, driver_end = multiprocessing.Pipe()
        self._cleanup.enter_context(self._connection)
        self._connection.send(self._cluster)
        arguments = map(str, (os.getpid(), driver_end.fileno(), scratch))
        # Workers must find the modules that this process finds. "" is the working directory.
        python_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        with driver_end:
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.cluster.supervisor", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._driver_output,
                stderr=subprocess.STDOUT,
                pass_fds=[driver_end.fileno()],
                env=os.environ | {"PYTHONPATH": python_path},
                process_group=0,  # so that it outlives a SIGKILL to this process group
            )
        self._cleanup.callback(_stop_supervisor, supervisor, scratch)

    def close(self) -> None:
        """Stop all trials. A local cluster stops too."""
        self._cleanup.close()

    def detect_capacity(self) -> Capacity:
        """Join the remote cluster and return its capacity. Raise InputError if that fails."""
        self.start()
        while (message := self._receive_event()) is None:
            pass
        _, (capacity,) = message
        return capacity

    def run_trials(
        self,
        sources: Sequence[TrialSource],
        objects: Mapping[str, Any],
        on_step: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        """Run trials until every source is done. A later call reuses the same Ray session.

        Args:
            sources: The suppliers of trials, in order of priority.
            objects: The trials' inputs by key. Each is read once, when a trial first needs it.
            on_step: Called several times per second. It may raise to stop.
            warn: Receives the warnings of workers.

        Raises:
            RayExitError: Ray's driver ended.
        """
        self.start()
        owners: dict[str, TrialSource] = {}
        while not all(source.is_done for source in sources):
            on_step()
            reply: TrialMessage | bool | None = None
            match self._receive_event():
                case None:
                    continue
                case Event.TRIAL_REQUESTED, (trial_id,):
                    reply = self._assign_trial(trial_id, sources, owners, objects)
                case Event.TRIAL_STARTED, (trial_id,):
                    owners[trial_id].handle_start(trial_id)
                case Event.TRIAL_RESULT, (trial_id, result, warnings):
                    for warning in warnings:
                        warn(warning)
                    if reply := owners[trial_id].handle_result(trial_id, pickle.loads(result)):
                        del owners[trial_id]
                case Event.WORKER_FAILED, (trial_id, error, was_preempted) if trial_id in owners:
                    owners.pop(trial_id).handle_worker_failure(trial_id, error, was_preempted)
            with self._detect_driver_exit():
                self._connection.send(reply)

    def _assign_trial(
        self,
        trial_id: str,
        sources: Sequence[TrialSource],
        owners: dict[str, TrialSource],
        objects: Mapping[str, Any],
    ) -> TrialMessage | None:
        for source in sources:
            if trial := source.suggest_trial(trial_id):
                owners[trial_id], keys = source, list(trial.input_keys)
                new_inputs = {key: objects[key] for key in keys if key not in self._sent_keys}
                self._sent_keys.update(keys)
                job = cloudpickle.dumps(trial.job)
                return TrialMessage(trial.request.resources, keys, new_inputs, job)
        return None

    def _receive_event(self) -> tuple[Event, tuple[Any, ...]] | None:
        """Return the driver's next event, or None after a log record or `POLL_SECONDS`."""
        with self._detect_driver_exit():
            if not self._connection.poll(POLL_SECONDS):
                return None
            event, arguments = self._connection.recv()
        if event is Event.LOG:
            forward_record(*arguments)
            return None
        if event is Event.ERROR:
            if isinstance(arguments[0], InputError):
                raise arguments[0]
            raise self._build_exit_error(str(arguments[0]))
        return event, arguments

    @contextmanager
    def _detect_driver_exit(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise self._build_exit_error("its driver process ended") from None

    def _build_exit_error(self, cause: str) -> RayExitError:
        time.sleep(SIGNAL_GRACE_SECONDS)  # a shutdown signal raises KeyboardInterrupt here
        self._driver_output.seek(0)
        if output := self._driver_output.read().decode(errors="replace"):
            logger.error("The output of Ray's driver:\n%s", output)
        return RayExitError(cause)


def _stop_supervisor(supervisor: subprocess.Popen, scratch: str) -> None:
    supervisor.terminate()
    with suppress(subprocess.TimeoutExpired):  # it continues to clean up
        if supervisor.wait(STOP_TIMEOUT_SECONDS) < 0:  # it was killed
            shutil.rmtree(scratch, ignore_errors=True)
