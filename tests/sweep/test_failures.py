"""Run failures, worker crashes and a full disk, on real Ray."""

import json
import sys
from collections import Counter

import pandas as pd
import pytest

from harness.sweep.scheduling import MAX_WORKER_FAILURES
from tests.support.builders import (
    HARNESS,
    get_unique_logged_ids,
    install_faulty_method,
    read_report_text,
    read_scores,
    run_cli,
    write_study,
)
from tests.support.sandbox import Sandbox, require_namespaces

LEXICON = {"method": "lexicon", "corpus": "noise"}
FILL_DISK_SCRIPT = """
import contextlib, pathlib, subprocess, sys, time
sweep = subprocess.Popen(sys.argv[1:])
while len(list(pathlib.Path("disk/out/store/runs").glob("*.parquet"))) < 5:
    assert sweep.poll() is None
    time.sleep(0.01)
with open("disk/filler", "wb", buffering=0) as filler:
    with contextlib.suppress(OSError):
        while True:
            filler.write(bytes(2**20))
sys.exit(sweep.wait())
"""


def test_failed_runs_are_recorded_logged_and_retried(tmp_path):
    study = write_study(tmp_path, LEXICON, {"method": "faulty", "fault": ["raises", "crashes"]})
    environment, out = install_faulty_method(tmp_path), tmp_path / "out"
    out.mkdir()
    (out / "sweep.log").write_text("user")
    failed = run_cli("sweep", study, "--out", out, env=environment)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
    runs = pd.read_csv(out / "runs.csv", dtype={"run_id": str})
    assert runs["status"].tolist() == ["done", "done", "failed", "failed"]
    starts = Counter(line.split()[0] for line in (tmp_path / "starts").read_text().splitlines())
    assert starts == {"raises": 1, "crashes": MAX_WORKER_FAILURES}

    status = json.loads(run_cli("status", out, "--json").stdout)
    assert [status[key] for key in ("done", "failed", "missing", "running_on")] == [2, 2, 0, None]
    assert status["errors"]["IndexError: as it was told to"] == [runs["run_id"][2]]
    assert f"worker was lost {MAX_WORKER_FAILURES} times" in run_cli("status", out).stdout
    assert "as it was told to" in read_report_text(out)

    log = (out / "harness-sweep.log").read_text()
    assert "4 runs, 0 stored, 4 to train" in log
    assert all(f"Run {run_id} finished" in log for run_id in runs["run_id"][:2])
    assert f"Run {runs['run_id'][2]} failed:\nTraceback" in log
    assert "IndexError: as it was told to" in log
    assert log.count("Worker lost") == MAX_WORKER_FAILURES
    assert log.count(f"Retrying run {runs['run_id'][3]}") == MAX_WORKER_FAILURES - 1
    assert "ERROR ray.tune" in log

    (tmp_path / "mended").touch()
    resumed = run_cli("sweep", study, "--out", out, env=environment)
    assert (resumed.returncode, "2 stored, 2 to train" in resumed.stdout) == (0, True)
    assert json.loads(run_cli("status", out, "--json").stdout)["errors"] == {}
    assert resumed.stderr == ""
    appended_log = (out / "harness-sweep.log").read_text()
    assert appended_log.startswith(log) and "2 stored, 2 to train" in appended_log
    assert (out / "sweep.log").read_text() == "user"


@pytest.mark.cluster
def test_full_disk_stops_sweep_without_data_loss(tmp_path):
    require_namespaces()
    (tmp_path / "disk").mkdir()
    sweep = [HARNESS, "sweep", write_study(tmp_path, LEXICON, seeds=60), "--out", "disk/out"]
    with Sandbox() as sandbox:

        def run_in_sandbox(*command):
            return sandbox.run(*command, cwd=tmp_path)

        run_in_sandbox("mount", "-t", "tmpfs", "-o", "size=30m", "none", "disk").check_returncode()
        stopped = run_in_sandbox(sys.executable, "-c", FILL_DISK_SCRIPT, *sweep)
        assert (stopped.returncode, "Traceback" in stopped.stderr) == (1, False), stopped.stderr
        assert "No space left on device" in stopped.stderr
        stored = json.loads(run_in_sandbox(HARNESS, "status", "disk/out", "--json").stdout)["done"]
        assert 5 < stored < 120

        run_in_sandbox("sh", "-c", "cat /dev/zero >> disk/filler")
        rejected = run_in_sandbox(*sweep)
        assert (rejected.returncode, "No space left on device" in rejected.stderr) == (2, True)

        run_in_sandbox("rm", "disk/filler")
        resumed = run_in_sandbox(*sweep)
        assert (resumed.returncode, "corrupt" in resumed.stdout) == (0, False)
        assert f"{stored} stored" in resumed.stdout
        run_in_sandbox("cp", "-r", "disk/out", "out")
    assert get_unique_logged_ids(tmp_path / "out") == set(read_scores(tmp_path / "out"))
