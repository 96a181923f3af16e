"""Both sides of a contrast choose among runs with the same noise."""

import pytest

from harness.training.run import Run
from tests.support.builders import build_plan


def test_choice_has_noise_of_same_rerun(tmp_path):
    grid = {"method": "auxiliary", "corpus": "noise", "signal": ["gaze", "permuted"]}
    plan = build_plan(tmp_path, grid | {"lambda": [0.1, 0.3, 1]})
    assert [(run.choice, run.spec.rerun) for run in plan.runs] == [(0, 0), (1, 1), (2, 2)] * 3


def test_negligible_lambdas_give_baseline_score(tmp_path):
    grid = {"method": "auxiliary", "corpus": "noise", "lambda": [1e-12, 1e-11, 1e-10, 1e-9]}
    plan = build_plan(tmp_path, grid)
    results = [Run(run.spec, plan.inputs.objects).finish() for run in plan.runs]
    baseline, arm = results[:4], results[4:]
    assert len({result.test_score for result in baseline}) > 2
    best = [max(side, key=lambda result: result.dev_score) for side in (baseline, arm)]
    assert best[1].test_score == pytest.approx(best[0].test_score, abs=1e-9)
