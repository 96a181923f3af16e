import numpy as np
import pytest
import torch

from harness.gaze.view_cache import ViewCache
from harness.training.rng import RngStreams
from tests.support.runs import build_run


def test_gaze_gradient_reaches_only_first_layer(toy_data):
    run = build_run(toy_data, method="auxiliary", layers=3, gaze_passes="none")
    loss = run.treatment.loss_function(RngStreams(()), 2)
    (loss(None) or loss(None)).backward()
    layers = run.model.encoder.layers
    assert [layer.directions[0].weight_hh_l0.grad is not None for layer in layers] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("view", "ratio"), [("mean", 0.5), ("union", 2.0), ("union", "paper")])
def test_gaze_loss_matches_ratio(toy_data, view, ratio):
    run = build_run(toy_data, method="auxiliary", view=view, ratio=ratio, gaze_passes="none")
    torch.nn.init.zeros_(run.model.additions["gaze_head"].weight)  # each label then costs log 6
    passes, task_words = 40, len(run.train.labels)
    loss = run.treatment.loss_function(RngStreams(()), 3 * passes)
    with torch.no_grad():
        labels = float(sum(loss(None) or 0 for _ in range(3 * passes))) / np.log(6)
    reading_count = (
        ViewCache(toy_data).get_view(run.spec.method.get_input_requests()["gaze"]).counts.sum()
    )
    dose = reading_count / task_words if ratio == "paper" else ratio
    assert labels / passes / task_words == pytest.approx(dose, rel=0.03)
    assert run.treatment.compute_diagnostics()["gaze_dose"] == pytest.approx(dose)


@pytest.mark.parametrize("view", ["mean", "union"])
@pytest.mark.parametrize(("k", "limit"), [(48, 0.5), (200, 0.5), (200, 0.1)])
def test_gaze_passes_limits_corpus_passes(toy_data, view, k, limit):
    run = build_run(toy_data, method="auxiliary", view=view, k=k, gaze_passes=limit)
    list(run.iterate_validations())
    assert run.treatment.compute_diagnostics()["gaze_passes_done"] == pytest.approx(limit, rel=0.15)


def test_default_limits_passes_over_small_corpus(toy_data):
    run = build_run(toy_data, method="auxiliary", ratio=20.0)  # 13 passes, without the limit
    list(run.iterate_validations())
    assert run.treatment.compute_diagnostics()["gaze_passes_done"] == pytest.approx(2, rel=0.1)


def test_paper_ratio_has_no_pass_limit(toy_data):
    assert build_run(toy_data, method="auxiliary", ratio="paper").spec.method.gaze_passes == "none"


def test_head_advantage_requires_informative_bins(toy_data):
    def get_advantage(strength):
        run = build_run(
            toy_data, method="auxiliary", signal="planted", strength=strength, epochs=10
        )
        list(run.iterate_validations())
        return run.treatment.compute_diagnostics()["gaze_head_advantage"]

    assert get_advantage(1.0) > 0.1
    assert get_advantage(0.0) < 0.02
