"""The sweep driver: trains the runs that the store lacks (resume), then writes the report."""

import logging
import math
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from harness.analysis.results import Results
from harness.cluster.compute import Compute
from harness.cluster.ray_process import RayExitError, RayProcess
from harness.errors import SweepStopped, format_error_cause
from harness.logs import LOG_FILES, log_to_directory
from harness.report_writer import (
    check_sweep_output,
    describe_replacement,
    write_report_to_directory,
)
from harness.results import load_results
from harness.signals import ShutdownSignal, ShutdownTimeout, handle_shutdown_signals
from harness.store.lease import Lease
from harness.store.manifest import Manifest
from harness.store.output import Output
from harness.store.records import CorruptRecordError
from harness.store.store import Store
from harness.study.manifest_builder import build_manifest
from harness.study.plan import Plan
from harness.sweep.execution import execute_runs
from harness.sweep.progress import format_duration
from harness.sweep.result_writer import ResultWriter
from harness.sweep.rounds import Rounds
from harness.sweep.workload import Confirm, Workload
from harness.tracking.database import TRACKING_FILES

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    results: Results | None
    """None if the shutdown timeout expired before the report was written."""
    interrupted: bool


def run_sweep(
    plan: Plan,
    output: Output,
    compute: Compute,
    console: Console,
    confirm: Confirm,
    budget_hours: float | None = None,
) -> SweepResult:
    """Train the runs of `plan` that `output` lacks on `compute`, and write the report.

    Raises InputError before training if `output` is unusable or locked, and SweepStopped if a fault
    ends the sweep. `confirm` may raise before anything is written. Training ends after about
    `budget_hours`.
    """
    check_sweep_output(output, plan.source.path)
    store, planned = output.open_store(), {run.spec.id for run in plan.runs}
    stored = planned & store.list_run_ids()
    done = _find_valid_run_ids(stored, store, console)
    manifest = build_manifest(plan, budget_hours)
    schedule = Rounds(plan, manifest, compute.capacity, console.print)
    workload = schedule.build_largest_workload(store, done)
    workload.check_gpus()
    _print_plan(plan, workload, len(done), console)
    confirm(min(workload.seconds, 3600 * (budget_hours or math.inf)))

    with (
        handle_shutdown_signals() as shutdown,
        output.acquire_lock() as lease,
        ExitStack() as stack,
    ):
        store = output.open_store(*TRACKING_FILES, *LOG_FILES)
        log_path = stack.enter_context(log_to_directory(output.directory))
        # A sweep that just ended may have stored runs, or prerequisites.
        new_ids = (planned & store.list_run_ids()) - stored
        if new_ids or any(workload.prerequisites):
            done |= _find_valid_run_ids(new_ids, store, console)
            workload = schedule.build_largest_workload(store, done)
        logger.info("Plan from %s: %s", plan.source.path, _format_plan(plan, workload, len(done)))
        with output.wrap_io_errors():
            _write_plan(plan, manifest, output, store, console)
        ray = stack.enter_context(closing(compute.get_ray_process(workload.worker_count)))
        if workload.specs:
            ray.start()  # in the background, while the writer imports MLflow
        del workload  # each round loads its own copy of the prerequisites' results
        writer = ResultWriter(output, store, plan.source.study.name, console.print, log_path)
        stack.enter_context(closing(writer))
        rounds = schedule.iterate_workloads(store, done)
        try:
            try:
                interrupted = not _train_rounds(rounds, done, ray, writer, lease, console, shutdown)
            except RayExitError:
                result = _finalize_sweep(store, output, writer, lease, console, shutdown, True)
                if shutdown.is_requested:
                    return result
                raise
            logger.info("Training %s.", "was interrupted" if interrupted else "finished")
            return _finalize_sweep(store, output, writer, lease, console, shutdown, interrupted)
        except OSError as error:
            location = Path(error.filename).parent if error.filename else output
            raise SweepStopped(
                f"Cannot write to {location} ({format_error_cause(error)}). "
                "Fix the error and rerun the command to resume; completed runs are kept."
            ) from None


def _train_rounds(
    rounds: Iterable[Workload],
    done: Collection[str],
    ray: RayProcess,
    writer: ResultWriter,
    lease: Lease,
    console: Console,
    shutdown: ShutdownSignal,
) -> bool:
    """Train each workload of `rounds`, and stop `ray`. Return False if training was interrupted.

    The next workload is requested only after each run of the previous one is stored or has failed.
    """

    def check_shutdown() -> None:
        shutdown.check()
        if lease.other_owner:
            raise SweepStopped(f"A sweep on {lease.other_owner.host} has taken over this output.")

    try:
        with closing(ray):
            writer.sync_stored_runs(done)
            for workload in rounds:
                if workload.specs:
                    execute_runs(workload, ray, writer, lease, console, check_shutdown)
    except KeyboardInterrupt:
        return False
    except Exception:
        if shutdown.is_requested:  # a library may convert KeyboardInterrupt to another error
            return False
        writer.check()
        raise
    return True


def _finalize_sweep(
    store: Store,
    output: Output,
    writer: ResultWriter,
    lease: Lease,
    console: Console,
    shutdown: ShutdownSignal,
    interrupted: bool,
) -> SweepResult:
    """Upload, report and track, in order of priority: the shutdown timeout may expire."""
    results, is_uploaded, is_complete = None, False, False
    lease.progress = "writing the report"
    with suppress(ShutdownTimeout, KeyboardInterrupt), shutdown.enforce_shutdown_timeout():
        try:
            writer.upload_records()
        except SweepStopped:
            write_report_to_directory(load_results(store), output.directory)
            raise
        is_uploaded = True
        loaded_results = load_results(store)
        writer.write_report(loaded_results, store.read_manifest().summarize().id)
        results, lease.progress = loaded_results, "logging to MLflow"
        writer.upload_log()
        writer.finish_tracking()
        is_complete = True
    if interrupted := interrupted or shutdown.is_requested or not is_complete:
        console.print("Stopped. Finished runs are stored. Rerun the command to resume.")
    if output.bucket and not is_uploaded:
        console.print(f"Until then, the latest records are only in {output.directory}.")
    elif results is None:
        console.print(f"The shutdown timed out before the report. Run `harness report {output}`.")
    return SweepResult(results, interrupted)


def _format_plan(plan: Plan, workload: Workload, stored_count: int) -> str:
    estimate = f" (about {format_duration(workload.seconds)}, {workload.worker_count} at a time)"
    bound = "up to " if workload.specs and plan.source.study.allocation == "staged" else ""
    return (
        f"{plan.source.study.name}: {len(plan.runs):,} runs, "
        f"{stored_count:,} stored, "
        f"{bound}{len(workload.specs):,} to train{estimate if workload.specs else ''}."
    )


def _print_plan(plan: Plan, workload: Workload, stored_count: int, console: Console) -> None:
    if plan.corpora:
        console.print(f"Gaze corpora: {', '.join(plan.corpora)}.")
    for reason, count in plan.left_out.items():
        console.print(f"Left out {count:,} cell{'' if count == 1 else 's'}: {reason}.")
    for note in plan.data_notes:
        console.print(note)
    console.print(_format_plan(plan, workload, stored_count))
    for request in {group.request for group in workload.groups if group.specs[0].is_fine_tune}:
        if request.gpu or request.memory_bytes:
            console.print(f"Each fine-tune takes {request}.")
    is_precision_pinned = plan.precision not in (None, workload.capacity.precision)
    if is_precision_pinned and any(group.specs[0].is_fine_tune for group in workload.groups):
        console.print(
            f"Fine-tunes stay in {plan.precision}, as those of this output are. In a new --out "
            f"they would use {workload.capacity.precision}, which is faster here."
        )


def _write_plan(
    plan: Plan, manifest: Manifest, output: Output, store: Store, console: Console
) -> None:
    if notice := describe_replacement(output, store, manifest.summarize().id):
        console.print(notice)
    store.create()
    for name in {planned.cell.task for planned in plan.cells}:
        store.write_test_labels(plan.inputs.data.get_task(name))
    if plan.precision and any(run.spec.is_fine_tune for run in plan.runs):
        store.write_precision(plan.precision)
    store.write_manifest(manifest)


def _find_valid_run_ids(run_ids: Collection[str], store: Store, console: Console) -> set[str]:
    valid_ids = set()
    for run_id in run_ids:
        try:
            store.read_record(run_id)
            valid_ids.add(run_id)
        except CorruptRecordError:
            console.print(f"The record of run {run_id} is corrupt, so the run will be retrained.")
    return valid_ids
