"""The interface between a scheduler of work and the Ray cluster that executes it, without Ray."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from harness.cluster.resources import ComputeRequest
from harness.store.checkpoints import Checkpoints, CheckpointStorage


@dataclass(frozen=True)
class Worker:
    """The services that a worker process offers to a job."""

    device: str
    fetch_input: Callable[[str], Any]
    """Returns the object of one of the trial's `input_keys`."""
    open_checkpoints: Callable[[Checkpoints], CheckpointStorage]
    """Returns a storage that reaches the given checkpoints from this node."""
    warn: Callable[[str], None]


class Trial(NamedTuple):
    request: ComputeRequest
    input_keys: Collection[str]
    job: Callable[[Worker], Iterator[Any]]
    """Runs on a worker and yields results. The job and its results must be picklable."""


class TrialSource(Protocol):
    """Supplies trials and receives their events, in the process that started the sweep."""

    @property
    def is_done(self) -> bool:
        """Whether no trial is active and none will be suggested."""

    def suggest_trial(self, trial_id: str) -> Trial | None:
        """Return the trial to run as `trial_id`, or None if there is none at present."""

    def handle_start(self, trial_id: str) -> None:
        """Record that `trial_id` has a worker."""

    def handle_result(self, trial_id: str, result: Any) -> bool:
        """Process a `result` of the job, and return whether the trial is finished."""

    def handle_worker_failure(self, trial_id: str, error: str, was_preempted: bool) -> None:
        """End `trial_id`, whose worker failed to start, crashed, or was on a drained node."""
