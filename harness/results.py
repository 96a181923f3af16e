"""Loading and analyzing the stored runs that a manifest lists."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from harness.analysis.allocation import PENDING, SKIPPED, Allocation
from harness.analysis.error_analysis import add_error_analyses
from harness.analysis.metrics import METRICS, JackknifeScores
from harness.analysis.results import Results, analyze_runs
from harness.analysis.staged_results import apply_allocation
from harness.errors import get_exception_line
from harness.store import known_faults
from harness.store.allocation import read_allocation
from harness.store.manifest import Manifest
from harness.store.records import CorruptRecordError
from harness.store.store import Store

logger = logging.getLogger(__name__)

RECORD_FIELDS = ["dev_score", "test_score", "seconds", "best_epoch", "degenerate"]
OUTCOME_COLUMNS = [*RECORD_FIELDS, "status", "error", "machine", "known_faults"]


def load_results(store: Store, target_gain: float | None = None) -> Results:
    """Analyze the runs of the manifest in `store`. `target_gain` defaults to the margin."""
    manifest = store.read_manifest()
    allocation = read_allocation(manifest, store, store.list_run_ids())
    runs, diagnostics = _build_run_table(store, manifest, allocation)
    fault_names = {name for names in runs["known_faults"] for name in names.split("; ")}
    metadata = replace(
        manifest.metadata,
        target_gain=target_gain,
        setting_axes=list(dict.fromkeys(axis for cell in manifest.cells for axis in cell.axes)),
        diagnostics=diagnostics,
        known_faults={k: v for k, v in known_faults.DESCRIPTIONS.items() if k in fault_names},
    )
    read_test_labels = cache(store.read_test_labels)
    task_by_run = dict(zip(runs["run_id"], runs["task"], strict=True))

    def read_predictions(run_id: str) -> np.ndarray:
        return store.read_record(run_id).predictions

    def compute_scores(run_id: str) -> JackknifeScores:
        task = metadata.tasks[task_by_run[run_id]]
        return METRICS[task.metric].jackknife(
            read_test_labels(task.checksum), read_predictions(run_id)
        )

    cells = _build_cell_table(manifest).join(runs.groupby("cell")[diagnostics].mean())
    if "gaze_head_advantage" in diagnostics:  # a check of the runs that the contrasts select
        ranked = runs.sort_values("dev_score", ascending=False, kind="stable")
        selected = ranked.drop_duplicates(["cell", "seed"])
        cells["gaze_head_advantage"] = selected.groupby("cell")["gaze_head_advantage"].mean()
    contrasts = manifest.contrasts
    results = analyze_runs(metadata, manifest.axes, cells, runs, contrasts, compute_scores)
    if metadata.is_staged:
        results = apply_allocation(results, allocation)
    return add_error_analyses(
        results,
        contrasts,
        read_predictions,
        lambda task: (read_test_labels(task), store.read_item_names(task)),
    )


def _build_cell_table(manifest: Manifest) -> pd.DataFrame:
    rows = []
    for cell in manifest.cells:
        axes = cell.axes
        examples = (
            manifest.metadata.tasks[axes["task"]].sizes[0] if axes["k"] == "full" else axes["k"]
        )
        group = ", ".join(axes[name] for name in ("method", "view") if name in axes)
        if axes.get("signal") in ("residual", "permuted_residual"):  # never pooled with gaze
            group += ", residual"
        design_fields = {"baseline": cell.baseline, "tuned": cell.tuned, "choices": cell.choices}
        rows.append(
            {**axes, **design_fields, "group": group, "examples": examples, **(cell.view or {})}
        )
    frame = pd.DataFrame(rows, dtype=object)
    return frame.reindex(columns=list(dict.fromkeys([*manifest.axes, *frame.columns])))


def _build_run_table(
    store: Store, manifest: Manifest, allocation: Allocation
) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each planned run, and the names of the columns that hold diagnostics."""
    planned = pd.DataFrame(manifest.runs).astype({"draw": "Int64"})
    # Choice n must use the random stream of rerun n. A mismatch affects its whole cell.
    unequally_tuned = set(planned["cell"][planned["choice"] != planned["rerun"]])
    stored_ids, failures = store.list_run_ids(), store.read_failures()
    # A stored run that is not required is left out too, or an earlier sweep could select cells.
    required_ids = set(planned["run_id"][allocation.is_required])
    axes, outcomes = [], []
    diagnostics: list[dict[str, float]] = []
    for run_id, cell_index, choice in planned[["run_id", "cell", "choice"]].itertuples(index=False):
        cell = manifest.cells[cell_index]
        axes.append({**cell.axes, cell.tuned: cell.choices[choice]})
        outcome = {"status": "failed" if run_id in failures else "missing", "known_faults": ""}
        outcome["error"] = get_exception_line(failures.get(run_id, ""))
        diagnostics.append({})
        if run_id not in required_ids:
            outcome |= {"status": SKIPPED if allocation.is_final else PENDING, "error": ""}
        elif run_id in stored_ids:
            try:
                record = store.read_record(run_id)
            except CorruptRecordError:  # the next sweep reports and retrains it
                logger.info("Counting run %s as missing: its record is corrupt", run_id)
            else:
                outcome |= {"status": "done"} | {
                    name: getattr(record, name) for name in RECORD_FIELDS
                }
                outcome["machine"] = ", ".join(f"{k} {v}" for k, v in record.machine.items())
                faults = known_faults.find_known_faults(record.params, record.part_versions)
                if cell_index in unequally_tuned:
                    faults.append(known_faults.UNEQUAL_TUNING)
                outcome["known_faults"] = "; ".join(faults)
                diagnostics[-1] = dict(record.diagnostics)
        outcomes.append(outcome)
    results = pd.DataFrame(outcomes, columns=OUTCOME_COLUMNS).astype({"degenerate": "boolean"})
    runs = planned.join([pd.DataFrame(axes, columns=manifest.axes, dtype=object), results])
    diagnostic_table = pd.DataFrame(diagnostics, runs.index).apply(pd.to_numeric, errors="coerce")
    # A plug-in's diagnostic may have the name of an axis or of another column.
    reserved = {*runs, *_build_cell_table(manifest)}
    diagnostic_table = diagnostic_table.rename(
        columns=lambda name: f"diagnostic_{name}" if name in reserved else name
    )
    return runs.join(diagnostic_table), list(diagnostic_table)
