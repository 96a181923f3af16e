"""The merge driver: validates the inputs, copies their stores into one, and writes its report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from harness.analysis.allocation import PENDING
from harness.analysis.results import Results
from harness.merging.plans import MergedPlan, merge_plans
from harness.merging.prerequisites import check_same_prerequisites
from harness.merging.records import RecordSummary, check_same_code, select_records
from harness.merging.sources import Source, open_sources
from harness.report_writer import check_sweep_output, describe_replacement
from harness.results import load_results
from harness.store.output import LOCK_FILES, Output
from harness.store.store import get_record_path
from harness.sweep.result_writer import ResultWriter
from harness.tracking.database import TRACKING_FILES

MERGED_PATHS = {"format.json", "manifest.json", "plans", "precision.json"}
MERGED_PATHS |= {"failures", "runs", "tasks"}
SKIPPED_PATHS = {"checkpoints", *LOCK_FILES}
"""A checkpoint is no result, and is large. Any path of a store in neither set is copied as is."""


def run_merge(
    outs: Sequence[str | Path],
    output: Output,
    data: Path | None,
    warn: Callable[[str], None],
    *,
    keep_first: bool,
) -> Results:
    """Merge `outs`, and any sweep that `output` holds, into `output`, and return the results.

    The arguments and errors are those of `harness.merge`. `warn` receives messages for the user.
    """

    def validate_inputs(target: Source) -> tuple[MergedPlan, dict[str, RecordSummary]]:
        planned = [target, *sources] if target.store.has_manifest() else sources
        plan = merge_plans(planned, data, warn)
        records = select_records([target, *sources], warn, keep_first=keep_first)
        check_same_code(plan.manifest.runs["run_id"], records)
        if not keep_first:
            check_same_prerequisites([target, *sources])
        return plan, records

    def read_state(target: Source) -> tuple[object, ...]:
        return target.store.list_plans(), target.store.list_run_ids()

    sources = open_sources(outs, output)
    check_sweep_output(output, None)
    with output.wrap_io_errors():
        target = Source(output, output.open_store())
        state = read_state(target)
    plan, records = validate_inputs(target)  # before the lock, so that a refusal creates nothing

    with output.acquire_lock() as lease, output.wrap_io_errors():
        lease.progress = "merging"
        target = Source(output, output.open_store(*TRACKING_FILES))
        if read_state(target) != state:  # a sweep has just ended
            plan, records = validate_inputs(target)
        manifest, store = plan.manifest, target.store
        plan_id = manifest.summarize().id
        if notice := describe_replacement(output, store, plan_id):
            warn(notice)
        store.create()
        _copy_other_files(output, sources, warn)  # no record may lack its prerequisites
        _write_store(target, sources, plan, records)
        with closing(ResultWriter(output, store, manifest.metadata.name, warn, None)) as writer:
            writer.sync_stored_runs(records.keys() & manifest.runs["run_id"])
            results = load_results(store)
            writer.write_report(results, plan_id)
            writer.finish_tracking()
    if manifest.metadata.is_staged and results.runs["status"].isin(["missing", PENDING]).any():
        warn(
            "The study is staged, and all its seeds together need other runs than its parts did. "
            f"Sweep it with --out {output} to train them."
        )
    return results


def _write_store(
    target: Source,
    sources: Sequence[Source],
    plan: MergedPlan,
    records: Mapping[str, RecordSummary],
) -> None:
    """Write the manifest last, so that an interrupted merge leaves the previous plan valid."""
    store = target.store

    def copy_file(source: Source, name: str) -> None:
        with source.wrap_read_errors():
            content = source.local_files.read(name)
        target.local_files.write(name, content)

    for run_id, record in records.items():
        if record.source.output is not target.output:
            copy_file(record.source, get_record_path(run_id))
    for source in sources:
        for checksum in source.local_files.list_stems("tasks", ".parquet"):
            if not target.local_files.exists(name := f"tasks/{checksum}.parquet"):
                copy_file(source, name)
        for run_id, error in source.store.read_failures().items():
            if run_id not in records:
                store.write_failure(run_id, error)
        for manifest in source.store.read_manifests():
            store.archive_manifest(manifest)
    for task in plan.tasks:
        store.write_test_labels(task)
    if plan.precision:
        store.write_precision(plan.precision)
    store.write_manifest(plan.manifest)


def _copy_other_files(
    output: Output, sources: Sequence[Source], warn: Callable[[str], None]
) -> None:
    """Copy the store files that need no merging, such as generators. None is overwritten."""
    target, differing = output.files / "store", set()
    for source in sources:
        files = source.output.files / "store"
        with source.wrap_read_errors():
            names = files.list_files()
        for name in names:
            parts = name.split("/")
            if parts[0] in MERGED_PATHS | SKIPPED_PATHS or parts[-1].startswith("."):
                continue
            with source.wrap_read_errors():
                content = files.read(name)
            if not target.exists(name):
                target.write(name, content)
            elif target.read(name) != content:
                differing.add(name)
    if differing:
        warn(
            f"Files that differ between the inputs: {len(differing):,}, such as "
            f"store/{min(differing)}. The earlier input's are kept. No stored result changes."
        )
