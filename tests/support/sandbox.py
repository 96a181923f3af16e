"""A sandbox of Linux network and PID namespaces: loopback only, with every process listed."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
# PID 1 of a namespace must reap orphans. Its exit kills every other process there.
INIT_SCRIPT = """
import os, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(flush=True)
sys.stdin.read()
"""


def require_namespaces(*tools):
    has_tools = all(map(shutil.which, ["unshare", "nsenter", "ip", *tools]))
    probe = "ip link add one type veth peer name other && nsenter --help | grep -q wdns"
    if not (has_tools and subprocess.run([*UNSHARE, "sh", "-c", probe]).returncode == 0):
        assert "CI" not in os.environ, "CI must be able to run this test"
        pytest.skip(f"needs Linux namespaces, veth, nsenter --wdns and {', '.join(['ip', *tools])}")


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


class Sandbox:
    def __enter__(self):
        start = [
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            sys.executable,
            "-c",
            INIT_SCRIPT,
        ]
        self._unshare = psutil.Popen(
            [*UNSHARE, *start], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._unshare.stdout.readline()
        (self._init,) = self._unshare.children()
        self._namespace = Path(f"/proc/{self._init.pid}/ns/pid").readlink()
        return self

    def __exit__(self, *_):
        self._unshare.communicate()

    def start(self, *command, cwd, **options):
        """Start `command` under nsenter. Send signals to the only child of the returned process."""
        enter = ["nsenter", f"--target={self._init.pid}", "--user", "--net", "--pid", "--mount"]
        return psutil.Popen(
            [*enter, "--preserve-credentials", f"--wdns={cwd}", *map(str, command)],
            stdin=subprocess.DEVNULL,
            text=True,
            **options,
        )

    def run(self, *command, **options):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        streams = process.communicate(timeout=900)
        return subprocess.CompletedProcess(command, process.returncode, *streams)

    def list_processes(self, pattern="", exclude=None):
        """Return the live processes whose command line contains `pattern` and not `exclude`."""
        matches = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                is_inside = Path(f"/proc/{process.pid}/ns/pid").readlink() == self._namespace
                line = " ".join(process.cmdline())
                is_match = line and pattern in line and not (exclude and exclude in line)
                if is_inside and process != self._init and is_match:
                    matches.append(process)
        return matches
