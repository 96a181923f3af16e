"""Ctrl-C, a scheduler's SIGTERM, and a second sweep on the same output."""

import json
import random
import signal
import time

import psutil
import pytest

from benchmarks import job_termination
from harness import signals
from harness.store.store import Store
from tests.support.builders import run_cli, start_interruptible_cli, write_study
from tests.support.sandbox import require_namespaces, wait_until

GRID = {"method": "auxiliary", "corpus": "planted", "lambda": [0.5, 2]}
TIMEOUT_SECONDS = 60
"""Far above the 10 s that a stop may take, as tests share their cores."""


def test_sigterm_to_whole_job_ends_cleanly(tmp_path):
    require_namespaces()
    assert job_termination.run_round(tmp_path, "children first", random.Random(0)).problems == []


def test_ctrl_c_keeps_stored_runs_and_stops_workers(tmp_path):
    study, output_directory = write_study(tmp_path, GRID, seeds=1500), tmp_path / "out"
    sweep = start_interruptible_cli("sweep", study, "--out", output_directory, "--yes")
    try:
        assert wait_until(lambda: len(Store(output_directory).list_run_ids()) >= 20, 400)
        second = run_cli("sweep", study, "--out", output_directory, "--yes")
        assert (second.returncode, "Another sweep" in second.stderr) == (2, True)
        assert "A sweep is running on" in run_cli("status", output_directory).stdout
        children = sweep.children(recursive=True)
        sweep.send_signal(signal.SIGINT)
        stdout, _ = sweep.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        if sweep.poll() is None:
            sweep.kill()
    assert (sweep.returncode, "Stopped. Finished runs are stored" in stdout) == (130, True)
    assert ("These results are partial" in stdout) != ("timed out before the report" in stdout)
    _, alive = psutil.wait_procs(children, timeout=20)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    status = json.loads(run_cli("status", output_directory, "--json").stdout)
    assert (status["failed"], status["running_on"]) == (0, None)
    # Only the seeds at the edges of the bundles in progress are incomplete.
    assert status["done"] - 4 * status["whole_seeds"] <= 8 * (psutil.cpu_count() + 1)


def test_shutdown_times_out_and_ignores_second_signal(monkeypatch):
    monkeypatch.setattr(signals, "SHUTDOWN_TIMEOUT_SECONDS", 0.1)
    before = signal.getsignal(signal.SIGTERM)
    with signals.handle_shutdown_signals() as shutdown:
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(signals.ShutdownTimeout), shutdown.enforce_shutdown_timeout():
            time.sleep(TIMEOUT_SECONDS)
    assert signal.getsignal(signal.SIGTERM) == before


def test_signal_during_finalization_starts_timeout_without_interrupt(monkeypatch):
    monkeypatch.setattr(signals, "SHUTDOWN_TIMEOUT_SECONDS", 0.1)
    with signals.handle_shutdown_signals() as shutdown:
        with pytest.raises(signals.ShutdownTimeout), shutdown.enforce_shutdown_timeout():
            signal.raise_signal(signal.SIGTERM)
            time.sleep(TIMEOUT_SECONDS)
        assert shutdown.is_requested
