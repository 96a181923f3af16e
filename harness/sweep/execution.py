"""Execution of a workload on Ray: each run starts once its prerequisites are computed."""

from collections.abc import Callable, Sequence
from functools import cache

from rich.console import Console

from harness.cluster.ray_process import RayProcess
from harness.store.lease import Lease
from harness.store.records import RunRecord
from harness.study.calibration import Calibration
from harness.sweep.prerequisite_trials import PrerequisiteTrials
from harness.sweep.progress import SweepProgress
from harness.sweep.result_writer import ResultWriter
from harness.sweep.scheduling import Dispatcher, IdleTimeout, build_bundles
from harness.sweep.trials import RunTrials
from harness.sweep.workload import Workload
from harness.training.spec import RunSpec


def execute_runs(
    workload: Workload,
    ray: RayProcess,
    writer: ResultWriter,
    lease: Lease,
    console: Console,
    check_shutdown: Callable[[], None],
) -> None:
    """Train the runs of `workload` on `ray`, and pass records and failures to `writer`.

    `check_shutdown` is polled, and raises to stop. Raises SweepStopped if no worker is available
    for `IDLE_TIMEOUT_SECONDS`, if workers fail to start, or if Ray stops.
    """
    specs, groups = {spec.id: spec for spec in workload.specs}, workload.group_by_run_id
    estimates = {run_id: groups[run_id].seconds_per_run for run_id in specs}
    calibrations = {on_gpu: Calibration(on_gpu) for on_gpu in (False, True)}
    progress = SweepProgress(estimates, workload.worker_count, console)
    idle_timeout = IdleTimeout()

    def on_record(record: RunRecord, has_saved: bool) -> None:
        run_id, seconds = record.run_id, record.seconds
        writer.write_record(record, has_saved)
        on_gpu = bool(groups[run_id].request.gpu)
        calibrations[on_gpu].record_run(specs[run_id], workload.objects, seconds)
        progress.advance(run_id, seconds)

    def on_failure(run_id: str, error: str, was_lost: bool) -> None:
        check_shutdown()  # workers killed by a shutdown signal are not run failures
        writer.write_failure(run_id, error, was_lost=was_lost)
        progress.advance(run_id, None)

    def enqueue_runs(unblocked: Sequence[RunSpec]) -> None:
        ready = []
        for spec in unblocked:
            if error := prerequisites.get_error(spec):
                on_failure(spec.id, error, True)
            else:
                ready.append(spec)
        for request, worker_count in workload.worker_counts.items():
            matching = [spec for spec in ready if groups[spec.id].request == request]
            bundles = build_bundles(matching, estimates, worker_count, writer.previous_failures)
            dispatcher.add_bundles(request, bundles)

    def on_step() -> None:
        check_shutdown()
        writer.check()
        dispatchers = (prerequisites.dispatcher, dispatcher)
        unserved = sorted({str(r) for each in dispatchers for r in each.unserved_requests})
        lease.progress = progress.show(unserved, prerequisites.format_status())
        idle_timeout.check(all(each.is_idle for each in dispatchers), unserved)

    dispatcher: Dispatcher[RunSpec] = Dispatcher({}, workload.capacity, on_failure)
    prerequisites = PrerequisiteTrials(
        workload, writer.checkpoints, console, writer.write_prerequisite
    )
    prerequisites.call_when_ready(workload.specs, enqueue_runs)
    runs = RunTrials(dispatcher, writer.checkpoints, writer.checkpointed, on_record)
    try:
        with progress.bar:
            ray.run_trials([prerequisites, runs], workload.objects, on_step, cache(writer.warn))
    finally:
        for calibration in calibrations.values():
            calibration.save()
