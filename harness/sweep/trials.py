"""The trial sources of a sweep, which turn a dispatcher's bundles into trials."""

from collections.abc import Callable
from functools import partial

from harness.cluster.trials import Trial
from harness.store.checkpoints import Checkpoints
from harness.store.records import RunRecord
from harness.sweep.jobs import Outcome, execute_bundle
from harness.sweep.scheduling import Dispatcher, Schedulable
from harness.training.spec import RunSpec


class DispatchedTrials[T: Schedulable]:
    """The part of a `TrialSource` that `dispatcher` implements."""

    def __init__(self, dispatcher: Dispatcher[T]) -> None:
        self.dispatcher = dispatcher

    @property
    def is_done(self) -> bool:
        return self.dispatcher.is_done

    def handle_start(self, trial_id: str) -> None:
        self.dispatcher.mark_started(trial_id)

    def handle_worker_failure(self, trial_id: str, error: str, was_preempted: bool) -> None:
        self.dispatcher.handle_worker_failure(trial_id, error, was_preempted)

    def _finish_current(self, trial_id: str, outcome: Outcome) -> bool:
        return self.dispatcher.mark_run_finished(
            trial_id, outcome.error, out_of_gpu_memory=outcome.out_of_gpu_memory
        )


class RunTrials(DispatchedTrials[RunSpec]):
    """Executes each bundle of runs as a trial.

    Args:
        dispatcher: The queue of bundles.
        checkpoints: Where the runs save their state.
        checkpointed: The ids of the runs that have a checkpoint from an earlier sweep.
        on_record: Receives each run's record, and whether the run may have saved a checkpoint.
    """

    def __init__(
        self,
        dispatcher: Dispatcher[RunSpec],
        checkpoints: Checkpoints,
        checkpointed: set[str],
        on_record: Callable[[RunRecord, bool], None],
    ) -> None:
        super().__init__(dispatcher)
        self._checkpoints, self._checkpointed = checkpoints, checkpointed
        self._on_record = on_record

    def suggest_trial(self, trial_id: str) -> Trial | None:
        if (bundle := self.dispatcher.assign_next_bundle(trial_id)) is None:
            return None
        run_ids = {spec.id for spec in bundle.specs}
        resumable = run_ids & self.dispatcher.tried | run_ids & self._checkpointed
        return Trial(
            bundle.request,
            {key for spec in bundle.specs for _, key in spec.inputs},
            partial(execute_bundle, list(bundle.specs), resumable, self._checkpoints),
        )

    def handle_result(self, trial_id: str, result: Outcome) -> bool:
        if not result.error:
            record = RunRecord.from_bytes(result.value)
            self._on_record(record, result.has_saved or record.run_id in self.dispatcher.tried)
        return self._finish_current(trial_id, result)
