"""Attention pooling, and its supervision by gaze."""

import numpy as np
import pytest
import torch

from harness.data.text import Text
from tests.support.builders import build_plan
from tests.support.runs import build_run

CELL = {"task": "sst2", "method": "attention"}


@pytest.mark.parametrize("encoder", ["bilstm", "tiny-bert", "tiny-gpt2"])
@torch.no_grad()
def test_supervised_weights_pool_the_sentence(toy_data, encoder):
    run = build_run(toy_data, **CELL | {"task": "rte"}, encoder=encoder, max_tokens=16)
    model, text, examples = run.model, run.train.text, np.array([5, 0, 3])
    tokenized, depth = model.tokenize(text), model.encoder.depth
    batch = tokenized.build_batch(examples)
    has_tokens = torch.tensor(batch.tokens.word_sizes > 0)
    assert has_tokens.all() == (encoder == "bilstm")
    states = model.encode(tokenized, batch, [depth], None)[depth]
    sizes = text.example_lengths[examples].tolist()
    words = model.encoder.word_states(states, batch, None).split(sizes)
    weights = (run.treatment.compute_outputs(tokenized, batch, None) * has_tokens).split(sizes)
    pooled = torch.stack([a @ h / a.sum() for a, h in zip(weights, words, strict=True)])
    expected = model.encoder.classify(pooled, None)
    torch.testing.assert_close(model(tokenized, batch, None), expected)


def test_example_without_tokens_has_finite_outputs(toy_data):
    model = build_run(toy_data, **CELL, encoder="tiny-bert").model
    tokenized = model.tokenize(Text.from_tokens([[""], ["ba", "be"]]))
    assert model(tokenized, tokenized.build_batch(np.arange(2)), None).isfinite().all()


@pytest.mark.parametrize("axes", [{}, {"target": "bins", "view": "union", "measure": "early+late"}])
def test_targets_span_zero_to_one_and_mean_costs_half(toy_data, axes):
    treatment = build_run(toy_data, **CELL, **axes).treatment
    targets = torch.tensor(treatment.build_training_targets())
    assert (targets.min(), targets.max()) == (0, 1)
    loss = treatment.compute_loss(targets.mean(), targets) / len(targets)
    assert float(loss) == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize("axes", [{}, {"target": "bins", "view": "union"}])
def test_skipped_words_get_less_attention(toy_data, axes):
    skip, count = (
        build_run(toy_data, **CELL, **axes, measure=measure).treatment.build_training_targets()
        for measure in ("skip", "fixation_count")
    )
    assert np.corrcoef(skip, count)[0, 1] > 0.3


def test_manipulation_check_passes_only_on_planted_gaze(simulated):
    axes = {
        "task": "toy_adverbs",
        "method": "attention",
        "epochs": 1,
        "min_epoch_steps": 40,
        "lambda": 10.0,
    }
    planted, noise = (
        build_run(simulated, **axes, corpus=corpus).finish().diagnostics
        for corpus in ("planted", "noise")
    )
    assert planted["gaze_head_advantage"] > 0.1 and noise["gaze_head_advantage"] < 0.02
    assert planted["gaze_passes_done"] <= 2


def test_arm_has_baseline_with_its_pooling_and_skips_tagging(tmp_path):
    grid = {"task": ["toy", "toy_adverbs"], "method": ["attention", "auxiliary"], "corpus": "noise"}
    plan = build_plan(tmp_path, grid, grid | {"pooling": "default"})
    arms = {
        (cell.task, cell.method.name): plan.cells[baseline].cell.axes["pooling"]
        for cell, _, baseline in plan.cells
        if cell != cell.baseline
    }
    assert arms == {
        ("toy", "auxiliary"): "default",
        ("toy_adverbs", "auxiliary"): "default",
        ("toy_adverbs", "attention"): "attention",
    }
    assert sorted(plan.left_out.values()) == [1, 2]
