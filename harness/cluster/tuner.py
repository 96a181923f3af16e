"""Ray Tune, driven by the parent process's trials. Import only after Ray is initialized."""

import logging
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray._private.state import state as cluster_state
from ray.core.generated.common_pb2 import NodeDeathInfo  # type: ignore[attr-defined]
from ray.tune.search import Searcher

from harness.cluster.input_refs import InputUploader
from harness.cluster.messages import Event
from harness.cluster.trainable import JobTrainable
from harness.logs import redact_secrets

ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints a banner even with verbose=0
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # or Tune would replay a drained node's trials
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store holds the results
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, Ctrl-C would wait for the runs in progress
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a sweep resumes from the store, not from Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the trial sources limit pending trials
}
MAX_TRIALS_PER_TUNER = 4000
"""Tune holds and scans all its trials at each step, so a large sweep uses several tuners."""
CallParent = Callable[..., Any]
"""Sends an `Event` and its arguments to the parent process, and returns the reply."""


class _ParentClient:
    """Pickles as empty: Tune pickles its arguments, and a connection is unpicklable."""

    def __init__(self, call_parent: CallParent) -> None:
        super().__init__()
        self._call_parent = call_parent

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_ParentClient, Searcher):
    def __init__(self, call_parent: CallParent, uploader: InputUploader) -> None:
        super().__init__(call_parent)
        self._uploader, self._trial_count = uploader, 0

    def suggest(self, trial_id: str) -> Any:
        if self._trial_count == MAX_TRIALS_PER_TUNER:
            return self.FINISHED
        if (trial := self._call_parent(Event.TRIAL_REQUESTED, trial_id)) is None:
            return None
        self._trial_count += 1
        for key, prepared in trial.new_inputs.items():
            self._uploader.upload(key, prepared)
        input_refs = cloudpickle.dumps(self._uploader.refs.select(trial.input_keys))
        return {"resources": tuple(trial.resources.items()), "inputs": input_refs, "job": trial.job}

    def on_trial_complete(
        self, trial_id: str, result: dict | None = None, error: bool = False
    ) -> None:
        """Do nothing: the parent decides when a trial ends."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing: the state is in the store or in Optuna's database."""


class _Stopper(_ParentClient, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        payload = result.pop("payload")  # popped, or Tune would keep it
        return self._call_parent(Event.TRIAL_RESULT, trial_id, payload, result.pop("warnings"))

    def stop_all(self) -> bool:
        return False


class _Callback(_ParentClient, tune.Callback):
    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._call_parent(Event.TRIAL_STARTED, trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        error = redact_secrets(Path(trial.error_file).read_text(errors="replace"))
        self._call_parent(Event.WORKER_FAILED, trial.trial_id, error, _was_preempted(trial))


def _was_preempted(trial: Any) -> bool:
    """Return whether the node of the failed `trial` is draining, was drained, or got SIGTERM.

    The error's own `preempted` flag is false if the worker's socket closes before Ray publishes the
    node's death, or if the node gets SIGTERM before its drain deadline.
    """
    try:
        actor_id = cloudpickle.loads(Path(trial.pickled_error_file).read_bytes()).actor_id
        node_id = cluster_state.actor_table(actor_id)["Address"]["NodeID"]
    except Exception:  # only a RayActorError has an actor, and other errors may fail to unpickle
        return False
    # In this order, because a node stops draining when it dies.
    if node_id in cluster_state.get_draining_nodes():
        return True
    # Not every expected termination: the autoscaler also ends a node that a run made unresponsive.
    return any(
        node["DeathReason"] == NodeDeathInfo.AUTOSCALER_DRAIN_PREEMPTED
        or node["DeathReasonMessage"] == "received SIGTERM"
        for node in ray.nodes()
        if node["NodeID"] == node_id
    )


def run_tuners(call_parent: CallParent, scratch: Path, *, is_remote: bool) -> None:
    """Run the parent's trials until this process is killed, with temporary files in `scratch`.

    If the cluster `is_remote`, its workers cannot read this node's disk.
    """
    os.environ.update(ENVIRONMENT)
    # Tune would warn after every tuner that the disabled loggers wrote no result files.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    uploader = InputUploader(with_files=is_remote)
    driver_node_id = ray.get_runtime_context().get_node_id() if is_remote else None
    trainable = tune.with_parameters(JobTrainable, driver_node_id=driver_node_id)
    while True:
        # Nothing is kept in Tune's storage, so it need not be one that the workers can reach.
        name = f"trials-{uuid.uuid4().hex[:8]}"
        tune.Tuner(
            tune.with_resources(trainable, _build_placement_group),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(call_parent, uploader),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name,
                str(scratch),
                verbose=0,
                stop=_Stopper(call_parent),
                callbacks=[_Callback(call_parent)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        shutil.rmtree(scratch / name, ignore_errors=True)


def _build_placement_group(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([dict(config["resources"])])
