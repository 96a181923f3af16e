"""Shared test helpers that build studies and corpora, run the CLI and read outputs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml
from pypdf import PdfReader

from harness.data.corpora.registry import read_corpus
from harness.store.records import RunRecord
from harness.study.loader import load_study
from harness.study.plan import make_plan
from harness.study.unused_axes import get_used_axes
from harness.tracking.database import get_database_uri

HARNESS = str(Path(sys.executable).with_name("harness"))
TINY = {
    "task": "toy",
    "vectors": "none",
    "hidden": 12,
    "char_width": 8,
    "epochs": 2,
    "min_epoch_steps": 8,
    "batch_size": 16,
    "learning_rate": 0.03,
    "k": 32,
}


def _get_encoders(grids):
    return np.hstack([grid.get("encoder", "bilstm") for grid in grids]).tolist()


def write_study(directory, *grids, **keys):
    """Write a study of tiny taggers on the simulated data, and return its path."""
    used_axes = get_used_axes([{"encoder": _get_encoders(grids), "method": ["none"]}], {})
    defaults = {axis: value for axis, value in TINY.items() if axis in used_axes}
    content = {"simulation": 0, "seeds": 1, "defaults": defaults, "grids": list(grids), **keys}
    path = directory / "study.yaml"
    path.write_text(yaml.safe_dump({k: v for k, v in content.items() if v is not None}))
    return path


def build_plan(directory, *grids, only=(), data=None, **keys):
    study = load_study(write_study(directory, *grids, **keys), only=only)
    return make_plan(study, data)


def build_corpus(directory, **files):
    """Write and read a custom corpus. `files` maps each CSV stem to its text or bytes."""
    (directory / "own").mkdir(exist_ok=True, parents=True)
    for name, content in files.items():
        content = content.encode() if isinstance(content, str) else content
        (directory / "own" / f"{name}.csv").write_bytes(content)
    return read_corpus(directory, "own")


def install_plugin(directory, entry_points, source):
    """Install `source` as a package with `entry_points`, and return the environment."""
    ((group, entries),) = entry_points.items()
    ((name, target),) = entries.items()
    dist_info = directory / f"site/{name}-1.0.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
    (directory / f"site/{target.partition(':')[0]}.py").write_text(source)
    return os.environ | {"PYTHONPATH": str(directory / "site")}


def install_faulty_method(directory):
    """Install a method that logs to `directory/starts`, failing until `mended` exists there."""
    source = Path(__file__).with_name("faulty_method.py").read_text()
    entry_points = {"gaze_harness.methods": {"faulty": "faulty:Faulty"}}
    return install_plugin(directory, entry_points, source) | {
        "FAULTY_LOG": str(directory / "starts")
    }


def read_scores(out):
    runs = pd.read_csv(Path(out, "runs.csv"), dtype={"run_id": str}, index_col="run_id")
    return runs[["status", "dev_score", "test_score"]].to_dict("index")


def read_demo_verdicts(out):
    """Return whether each contrast has the verdict `helps`, for planted and for null contrasts."""
    rows = pd.read_csv(out / "comparisons.csv")
    helps = rows["verdict"] == "helps"
    is_null = (rows["corpus"] == "noise") & (rows["against"] != "baseline")
    is_null |= (rows["corpus"] == "lengths") & (rows["against"] == "surface")
    return helps[rows["corpus"] == "planted"], helps[is_null]


def read_report_text(out, pages=None):
    """Return the text of the first `pages` pages of the PDF, with whitespace collapsed."""
    selected_pages = PdfReader(Path(out, "report.pdf")).pages[:pages]
    return " ".join(word for page in selected_pages for word in page.extract_text().split())


def list_mlflow_runs(uri, experiment="study"):
    """Return the MLflow client and the runs of `experiment`. `uri` may be an output directory."""
    import mlflow

    client = mlflow.MlflowClient(get_database_uri(uri) if isinstance(uri, Path) else uri)
    mlflow_experiment = client.get_experiment_by_name(experiment)
    return client, client.search_runs(
        [mlflow_experiment.experiment_id]
    ) if mlflow_experiment else []


def get_unique_logged_ids(uri):
    """Return the run ids in MLflow, asserting that each is unique and finished."""
    runs = [run for run in list_mlflow_runs(uri)[1] if run.info.run_name != "report"]
    ids = {run.data.tags["harness.run_id"] for run in runs if run.info.status == "FINISHED"}
    assert len(ids) == len(runs)
    return ids


def start_interruptible_cli(*arguments, **options):
    """Start the CLI with SIGINT enabled: it would inherit SIG_IGN from a background pytest."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return psutil.Popen([HARNESS, *arguments], stdout=subprocess.PIPE, text=True, **options)


def run_cli(*arguments, **options):
    command = [HARNESS, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=400, **options
    )


def build_record(run_id, predictions, **fields):
    """Return a run record with placeholder values for the fields that are not given."""
    scores = dict.fromkeys(["dev_score", "test_score", "best_epoch", "started", "seconds"], 0.0)
    mappings = {name: {} for name in ("params", "inputs", "machine", "diagnostics")}
    defaults = scores | mappings | {"curve": [], "degenerate": False}
    return RunRecord(run_id=run_id, predictions=predictions, **defaults | fields)


def train_in_process(plan, out):
    """Store every run of `plan` in `out`, without Ray or MLflow."""
    from harness.store.checkpoints import Checkpoints
    from harness.store.filesystem import FileSystem
    from harness.store.store import Store
    from harness.study.manifest_builder import build_manifest
    from harness.sweep.run_executor import RunExecutor

    store, checkpoints = Store(out), Checkpoints(FileSystem(out) / "store")
    store.create()
    store.write_manifest(build_manifest(plan))
    for task in {run.spec.task for run in plan.runs}:
        store.write_test_labels(plan.inputs.data.get_task(task))
    for run in plan.runs:
        executor = RunExecutor(run.spec, checkpoints, print)
        store.write_record(executor.execute_run(plan.inputs.objects, "cpu", may_resume=False))
