from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.data.text import Text
from harness.gaze.paths import Paths
from harness.methods.scanpath.branch import build_route
from harness.training.method import TaskPass
from harness.training.optimizer import Optimizer
from harness.training.rng import RngStreams
from tests.support.runs import build_run, compute_fingerprint, parametrize_devices

CELL = {"encoder": "tiny-bert", "task": "sst2", "method": "scanpath"}


def build_paths(*paths):
    return Paths(
        np.array([position for path in paths for position in path], int),
        np.array(list(map(len, paths))),
    )


def run_task_pass(run, examples):
    model = run.model
    tokenized = model.tokenize(run.train.text)
    batch = tokenized.build_batch(np.array(examples))
    states = model.encode(tokenized, batch, [*run.treatment.layers, model.encoder.depth], None)
    return TaskPass(
        batch, states, torch.tensor(run.train.labels[run.train.get_item_indices(batch.examples)])
    )


def compute_branch_outputs(run, examples, paths, soft=None):
    task_pass = run_task_pass(run, examples)
    from_start = run.spec.method.placement != "last"
    route = build_route(paths, task_pass.batch, run.train.text, from_start=from_start)
    return run.treatment.compute_outputs(task_pass, route, soft, None)


@pytest.mark.parametrize(
    ("sentences", "paths", "from_start", "expected"),
    [
        ([["baki", "do"], ["mu"]], [[2, 1, 1], []], False, ["do ba ##ki ba ##ki", "[CLS]"]),
        ([["baki", "do"], ["mu"]], [[2], [1]], True, ["[CLS] do", "[CLS] mu"]),
        ([["baki", "do"], ["", "mu"]], [[2, 1], [1, 2]], False, ["do ba ##ki [SEP] mu"]),
    ],
)
def test_route_visits_all_tokens_of_fixated_words(toy_data, sentences, paths, from_start, expected):
    text = Text.from_tokens(sentences, parts=2 // len(expected))
    encoder = build_run(toy_data, **CELL | {"method": "none"}).model.encoder
    batch = encoder.tokenize(text)(np.arange(len(text)))
    route = build_route(build_paths(*paths), batch, text, from_start=from_start)
    tokens = encoder.tokenizer.convert_ids_to_tokens(
        batch.ids[batch.id_indices][route.rows].tolist()
    )
    assert [" ".join(path) for path in np.split(tokens, np.cumsum(route.lengths)[:-1])] == expected


@pytest.mark.parametrize("placement", ["last", 1, "embeddings"])
def test_branch_output_is_batch_invariant(toy_data, placement):
    run = build_run(
        toy_data, **CELL, signal="linear", placement=placement, position_embeddings=True
    )
    together = compute_branch_outputs(run, [5, 0, 9], build_paths([1, 2, 3, 4, 2, 5], [3, 1], []))
    torch.testing.assert_close(
        compute_branch_outputs(run, [0], build_paths([3, 1]))[0], together[1]
    )


@pytest.mark.parametrize(
    ("placement", "positions", "order_matters"),
    [(1, False, False), (1, True, True), ("last", False, True)],
)
def test_order_matters_only_with_gru_or_positions(toy_data, placement, positions, order_matters):
    run = build_run(
        toy_data, **CELL, signal="linear", placement=placement, position_embeddings=positions
    )
    forward, backward = (
        compute_branch_outputs(run, [0], build_paths(path)) for path in ([1, 2, 4], [4, 2, 1])
    )
    assert torch.allclose(forward, backward, atol=1e-6) != order_matters


def test_position_gradient_matches_finite_difference(toy_data):
    run, paths = build_run(toy_data, **CELL, signal="linear"), build_paths([2, 1, 3])
    soft = torch.tensor([7.0, -2.0, 0.5], requires_grad=True)
    outputs = compute_branch_outputs(run, [0], paths, soft)
    assert torch.equal(outputs, compute_branch_outputs(run, [0], paths))

    task_pass, step = run_task_pass(run, [0]), 1e-2
    route = build_route(paths, task_pass.batch, run.train.text, from_start=False)

    def scale_first_fixation(factor):
        states = task_pass.states[2].clone()
        states[route.rows[route.fixations == 0]] *= factor
        return run.treatment.compute_outputs(
            TaskPass(task_pass.batch, {2: states}, task_pass.labels), route, None, None
        )[0, 0]

    slope = (scale_first_fixation(1 + step) - scale_first_fixation(1 - step)) / (2 * step)
    assert torch.autograd.grad(outputs[0, 0], soft)[0][0].item() == pytest.approx(
        slope.item(), rel=0.02, abs=1e-5
    )


@pytest.mark.parametrize("signal", ["gaze", "permuted", "untrained"])
def test_task_loss_reaches_all_generator_weights(toy_data, signal):
    run = build_run(toy_data, **CELL, signal=signal)
    run.treatment.loss_function(RngStreams(()), 1)(run_task_pass(run, range(32))).backward()
    for name, weights in run.model.additions["generator"].named_parameters():
        assert weights.grad.abs().sum() > 0, name


@pytest.mark.parametrize(("learning_rate", "expected_rate"), [(0.03, 5e-5), (2e-5, 2e-5)])
def test_tuned_generator_learning_rate_is_capped(toy_data, learning_rate, expected_rate):
    run = build_run(toy_data, **CELL, learning_rate=learning_rate)
    optimizer = Optimizer(run.model, run.spec.training)
    additions = run.model.additions
    weights = [additions["generator"].output.weight, additions["path_gru"].weight_ih_l0]
    initial_weights = [tensor.detach().clone() for tensor in weights]
    run.treatment.loss_function(RngStreams(()), 1)(run_task_pass(run, range(32))).backward()
    optimizer.step(0)
    # Adam's first step changes each weight by the learning rate, unless its gradient is near zero.
    changes = [(a - b).abs().max().item() for a, b in zip(weights, initial_weights, strict=True)]
    assert changes == pytest.approx([expected_rate, learning_rate], rel=0.05)


def test_generator_gradient_does_not_scale_model_update(toy_data):
    updated_weights = []
    for generator_gradient in (0.0, 1e3):
        run = build_run(toy_data, **CELL, optimiser="sgd")
        optimizer = Optimizer(run.model, run.spec.training)
        run.treatment.loss_function(RngStreams(()), 1)(run_task_pass(run, range(32))).backward()
        run.model.additions["generator"].output.weight.grad.fill_(generator_gradient)
        optimizer.step(0)
        updated_weights.append(run.model.additions["path_gru"].weight_ih_l0)
    assert torch.equal(*updated_weights)


def test_frozen_generator_is_untrained_and_shares_paths(toy_data):
    first, second = (
        build_run(toy_data, **CELL, generator="frozen", lambda_=value) for value in (0.1, 1.0)
    )
    assert set(first.model.additions) == {"path_gru"}
    sampled = [
        run.treatment._sample_paths(np.arange(48), np.random.default_rng(0))
        for run in (first, second)
    ]
    assert sampled[0].soft_positions is None
    assert sampled[0].paths.to_lists() == sampled[1].paths.to_lists()


def test_permuted_control_reorders_same_fixations(toy_data):
    gaze, permuted = (
        build_run(toy_data, **CELL, signal=signal)
        .treatment._sample_paths(np.arange(48), np.random.default_rng(0))
        .paths.to_lists()
        for signal in ("gaze", "permuted")
    )
    assert gaze != permuted
    assert list(map(sorted, gaze)) == list(map(sorted, permuted))


@parametrize_devices
@pytest.mark.parametrize(
    "cell", [{"task": "rte"}, {"task": "toy", "placement": 1}, {"task": "rte", "encoder": "bilstm"}]
)
def test_each_signal_gives_distinct_result(toy_data, cell, device):
    signals = [
        {"signal": signal}
        for signal in ("gaze", "permuted", "random", "linear", "surface", "untrained")
    ]
    cell = CELL | {"epochs": 1, "position_embeddings": True} | cell
    results = [
        build_run(toy_data, device, **cell, **overrides).finish()
        for overrides in [*signals, {"generator": "frozen"}]
    ]
    assert all(0 < result.curve[0]["method_loss"] < 10 for result in results)
    assert len(set(map(compute_fingerprint, results))) == len(results)


def test_tagging_loss_is_independent_of_path_length(toy_data):
    run = build_run(toy_data, **CELL | {"task": "toy"}, signal="surface")
    torch.nn.init.zeros_(run.model.tagger.weight)  # each label then costs log 17
    task_pass = run_task_pass(run, range(16))
    loss = run.treatment.loss_function(RngStreams(()), 1)(task_pass)
    assert loss.item() == pytest.approx(len(task_pass.labels) * np.log(17), rel=1e-4)


@pytest.mark.parametrize("signal", ["gaze", "surface"])
def test_generator_reads_reattached_punctuation(toy_data, signal):
    task = toy_data.get_task("sst2")
    text = Text.from_spaced_words([["baki", ",", "do", "."]] * len(task.train))
    task = replace(task, train=replace(task.train, text=text))
    run = build_run(toy_data, replaced_task=task, **CELL, signal=signal)
    sampled = run.treatment._sample_paths(np.arange(48), np.random.default_rng(0))
    assert set(sampled.paths.positions) == {1, 2}
    run.treatment.loss_function(RngStreams(()), 1)(run_task_pass(run, range(8))).backward()
    assert run.model.additions["path_gru"].weight_ih_l0.grad.any()
