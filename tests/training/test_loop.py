from dataclasses import replace

import numpy as np
import pytest

from harness.training.batching import sample_training_batches
from harness.training.splits import draw_splits
from tests.support.runs import build_run, compute_fingerprint


@pytest.mark.parametrize("encoder", ["bilstm", "tiny-bert"])
def test_baseline_beats_majority_class(toy_data, encoder):
    result = build_run(toy_data, encoder=encoder, k=300, epochs=4).finish()
    assert result.test_score > toy_data.get_task("toy").majority_score + 40
    assert not result.degenerate


def test_rerun_and_draw_change_result(toy_data):
    cell = {"method": "auxiliary", "signal": "permuted"}
    runs = [
        build_run(toy_data, **cell, **overrides) for overrides in ({}, {"rerun": 1}, {"draw": 1})
    ]
    assert len({compute_fingerprint(run.finish()) for run in runs}) == 3


def test_early_stopping_restores_best_epoch(toy_data):
    task = toy_data.get_task("toy")
    result = build_run(toy_data, replaced_task=replace(task, test=task.dev), epochs=60).finish()
    assert len(result.curve) == result.best_epoch + 2 < 60
    assert (
        result.test_score == result.dev_score == max(point["dev_score"] for point in result.curve)
    )


@pytest.mark.parametrize("by_length", [True, False])
def test_each_pass_covers_every_sentence_once(by_length):
    rng = np.random.default_rng(0)
    batches = sample_training_batches(rng.integers(1, 40, 100), 32, 8, rng, by_length)
    for one_pass in (batches[:4], batches[4:]):
        assert sorted(np.concatenate(one_pass)) == list(range(100))


@pytest.mark.parametrize(("k", "sizes"), [(50, (50, 350)), (None, (360, 40))])
def test_glue_subsets_match_datasets_shuffle(toy_data, k, sizes):
    import datasets

    task = toy_data.get_task("sst2")
    train, dev = draw_splits(task, k, "full", 111)
    shuffled = list(
        datasets.Dataset.from_dict({"row": range(len(task.train))}).shuffle(seed=111)["row"]
    )
    assert (len(train), len(dev)) == sizes
    assert set(train.units) == set(shuffled[: sizes[0]])
    assert set(dev.units) == set(shuffled[sizes[0] :])
