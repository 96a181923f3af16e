"""Runs of every signal with several measures and a continuous target."""

import numpy as np
import pytest
import torch

from harness.training.rng import RngStreams
from tests.support.runs import build_run, compute_fingerprint

SIGNALS = ["gaze", "permuted", "surface", "surprisal", "residual", "permuted_residual", "planted"]
AXES = {"measure": "early+late", "surprisal_model": "tiny-gpt2", "epochs": 1, "k": 16}


@pytest.mark.parametrize(
    ("method", "target"), [("auxiliary", "continuous"), ("lexicon", "bins")], ids=str
)
def test_signals_give_distinct_runs(toy_data, method, target):
    results = {
        signal: build_run(toy_data, method=method, target=target, signal=signal, **AXES).finish()
        for signal in SIGNALS
    }
    assert len(set(map(compute_fingerprint, results.values()))) == len(SIGNALS)
    assert all(np.isfinite(list(r.diagnostics.values())).all() for r in results.values())
    with_fit = [signal for signal in SIGNALS if "surprisal_r2" in results[signal].diagnostics]
    assert with_fit == ["surprisal", "residual", "permuted_residual"]


def test_continuous_lambda_zero_equals_baseline(toy_data):
    axes = AXES | {"method": "auxiliary", "target": "continuous", "signal": "residual"}
    result, baseline = (
        build_run(toy_data, **cell).finish() for cell in (axes | {"lambda": 0.0}, AXES)
    )
    assert np.array_equal(result.predictions, baseline.predictions)
    assert result.curve[0]["task_loss"] == baseline.curve[0]["task_loss"]


def test_gaze_loss_is_per_word_for_any_target_and_measures(toy_data):
    def compute_loss(**axes):
        run = build_run(toy_data, method="auxiliary", gaze_passes="none", **axes)
        run.model.additions["gaze_head"].weight.data.zero_()
        loss = run.treatment.loss_function(RngStreams(()), 30)
        with torch.no_grad():
            return sum(float(loss(None) or 0) for _ in range(30))

    label_count = compute_loss() / np.log(6)
    assert compute_loss(measure="early+late") / np.log(6) == pytest.approx(label_count)
    assert compute_loss(target="continuous") == pytest.approx(label_count / 2, rel=0.1)


def test_continuous_head_advantage_requires_informative_values(toy_data):
    def compute_advantage(corpus):
        run = build_run(toy_data, method="auxiliary", target="continuous", corpus=corpus, epochs=10)
        list(run.iterate_validations())
        return run.treatment.compute_diagnostics()["gaze_head_advantage"]

    assert compute_advantage("planted") > 0.02 > compute_advantage("noise")
