"""A search's trial source, with its jobs executed in this process."""

import pytest

from harness.cluster.resources import Capacity, NodeType
from harness.cluster.trials import Worker
from harness.sweep.prerequisite_trials import PrerequisiteTrials
from harness.sweep.workload import Workload
from harness.tuning.optuna_studies import OptunaStudyManager, read_trial_summary
from harness.tuning.searches import build_searches
from harness.tuning.trials import SearchTrials
from tests.support.builders import build_plan

TUNE = {"trials": 3, "ranges": {"learning_rate": {"low": 0.001, "high": 0.1, "log": True}}}


@pytest.mark.filterwarnings("error:The reported value is ignored")
def test_preempted_trial_restarts_without_failing(tmp_path):
    plan = build_plan(tmp_path, {"method": "none"}, tune=TUNE)
    searches, errors = build_searches(plan), []
    capacity = Capacity([NodeType({"CPU": 1})])
    workload = Workload.from_specs([searches[0].start], plan.inputs.objects, capacity)
    manager = OptunaStudyManager(searches, TUNE["trials"], tmp_path)
    prerequisites = PrerequisiteTrials(workload, None, None, pytest.fail)
    source = SearchTrials(manager, workload, prerequisites, lambda _, error: errors.append(error))
    worker = Worker("cpu", workload.objects.__getitem__, None, pytest.fail)

    first_result = next(source.suggest_trial("preempted").job(worker))
    assert not source.handle_result("preempted", first_result)
    source.handle_worker_failure("preempted", "drained", was_preempted=True)
    results = source.suggest_trial("restarted").job(worker)
    assert [source.handle_result("restarted", result) for result in results] == [False, True]

    (trial,) = manager.list_scored_trials(0)
    assert (trial.number, errors, manager.trials_left) == (0, [""], 2)
    assert read_trial_summary(trial).curve[0] == first_result.summary.curve[0]
