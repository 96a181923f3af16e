"""The supervisor process, which runs Ray's driver and cleans up after it.

    python -m harness.cluster.supervisor PARENT_PID CONNECTION_FD SCRATCH_DIRECTORY

It imports no Ray, so it survives whatever ends the driver or the parent, including SIGKILL.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from harness.signals import SIGNALS

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.05


def supervise_driver(parent_pid: int, connection_fd: int, scratch: str) -> None:
    """Run the driver until it or `parent_pid` exits, or until a shutdown signal arrives.

    Then kill every descendant, and delete the directory `scratch`, which is created here.
    """
    received_signals = []
    for number in SIGNALS:
        signal.signal(number, lambda number, _: received_signals.append(number))
    if sys.platform == "linux":  # orphaned descendants become children of this process
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    Path(scratch).mkdir(0o700)
    try:
        driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "harness.cluster.ray_driver", str(connection_fd), scratch],
            pass_fds=[connection_fd],
        )
        os.close(connection_fd)
        while not received_signals and os.getppid() == parent_pid:
            if os.waitpid(-1, os.WNOHANG)[0] == driver.pid:  # also reaps the orphans
                break
            time.sleep(POLL_SECONDS)
    finally:
        _kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)


def _kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=POLL_SECONDS)


if __name__ == "__main__":
    supervise_driver(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
