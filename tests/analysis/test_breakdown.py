import numpy as np
import pytest
from sklearn.metrics import recall_score

from harness.analysis.breakdown import compute_gain_breakdown
from harness.analysis.metrics import GoldLabels


def test_gain_by_tag_equals_recall_difference():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    gold = GoldLabels(labels, np.arange(600) % 6 == 0, np.arange(600) // 6)
    arm, reference = (
        [np.where(rng.random(600) < accuracy, labels, 0) for _ in range(3)]
        for accuracy in (0.9, 0.6)
    )
    rows = compute_gain_breakdown(
        "accuracy", gold, np.array(["A", "B", "C"])[labels], arm, reference, 0.05
    )
    arm_recall, reference_recall = (
        np.mean([recall_score(labels, run, average=None) for run in side], axis=0)
        for side in (arm, reference)
    )
    assert rows["gain"].tolist() == pytest.approx(100 * (arm_recall - reference_recall))
    assert rows["share"].tolist() == pytest.approx(np.bincount(labels) / 600)


def test_gain_by_chunk_length_and_label():
    # Each sentence is [NP NP][VP][PP PP PP]. The reference splits the first chunk in two.
    labels, split = np.tile([0, 1, 0, 0, 1, 1], 30), np.tile([0, 0, 0, 0, 1, 1], 30)
    gold = GoldLabels(labels, np.arange(180) % 6 == 0, np.arange(180) // 6)
    rows = compute_gain_breakdown(
        "span_f1",
        gold,
        np.tile(["NP", "NP", "VP", "PP", "PP", "PP"], 30),
        [labels] * 2,
        [split] * 2,
        0.05,
    )
    assert dict(zip(rows["group"], rows["gain"], strict=True)) == {
        "1": 50,
        "2": 100,
        "3": 0,
        "NP": 100,
        "PP": 0,
        "VP": 0,
    }


def test_gain_by_span_length_and_type():
    # Each sentence is [PER PER] O [LOC] O O. The reference labels the first span LOC.
    labels, mistyped = np.tile([3, 4, 0, 1, 0, 0], 30), np.tile([1, 2, 0, 1, 0, 0], 30)
    gold = GoldLabels(labels, np.arange(180) % 6 == 0, np.arange(180) // 6)
    types = np.tile(["PER", "PER", "", "LOC", "", ""], 30)
    rows = compute_gain_breakdown("typed_span_f1", gold, types, [labels] * 2, [mistyped] * 2, 0.05)
    assert rows[["group", "share", "gain"]].to_numpy().tolist() == [
        ["1", 0.5, 0],
        ["2", 0.5, 100],
        ["LOC", 0.5, 0],
        ["PER", 0.5, 100],
    ]
