"""Macro-F1 against scikit-learn: alone, in `compare`, and in a study of an added task."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import harness
from harness.analysis.metrics import METRICS, GoldLabels
from harness.store.store import Store
from tests.data.test_custom_tasks import add_task, build_tables, build_tagged_files
from tests.support.builders import build_plan, train_in_process


def compute_expected_score(labels, predicted):
    return 100 * f1_score(labels, predicted, labels=np.unique(labels), average="macro")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=3, max_size=14))
def test_jackknife_agrees_with_scikit_learn(pairs):
    labels, predicted = np.array(pairs).T
    units = np.arange(len(labels)) % 3
    gold = GoldLabels(labels, np.ones(len(labels), bool), units)
    scores = METRICS["macro_f1"].jackknife(gold, predicted)
    expected = [compute_expected_score(labels[units != u], predicted[units != u]) for u in range(3)]
    assert scores.full_score == pytest.approx(compute_expected_score(labels, predicted))
    assert scores.leave_one_out == pytest.approx(expected)


def build_predictions(classes):
    rng = np.random.default_rng(0)
    labels = rng.choice(classes, 60, p=[0.7, 0.2, 0.1])
    rows = [
        (system, seed, example, label, label if rng.random() < skill else rng.choice(classes))
        for system, skill in (("old", 0.5), ("new", 0.8))
        for seed in range(2)
        for example, label in enumerate(labels)
    ]
    return pd.DataFrame(rows, columns=["system", "seed", "example", "label", "prediction"])


def test_invalid_prediction_is_no_class_in_compare():
    table = build_predictions(["a", "b", "c"])
    table.loc[len(table) - 1, "prediction"] = "invalid"
    scores = table.groupby(["system", "seed"]).apply(
        lambda run: compute_expected_score(run["label"], run["prediction"])
    )
    row = harness.compare(table, baseline="old", metric="macro_f1").comparisons.iloc[0]
    assert row["gain"] == pytest.approx(scores["new"].mean() - scores["old"].mean())


def test_study_scores_added_task(tmp_path):
    task = add_task(tmp_path, build_tables(("a", "a", "b", "c")), metric="macro_f1")
    grid = {"task": task.title, "method": "none", "k": 8, "epochs": 1}
    plan = build_plan(tmp_path, grid, data=tmp_path, simulation=None, margins={"macro_f1": 1})
    train_in_process(plan, tmp_path / "out")
    record = Store(tmp_path / "out").read_record(plan.runs[0].spec.id)
    (score,) = harness.load_report(tmp_path / "out").runs["test_score"]
    assert score == pytest.approx(compute_expected_score(task.test.labels, record.predictions))


def test_tags_are_accepted_and_span_tags_rejected(tmp_path):
    task = add_task(tmp_path, build_tagged_files("@ NOUN\nruns VERB\n"), metric="macro_f1")
    assert (task.kind, task.metric) == ("tagging", "macro_f1")
    with pytest.raises(harness.InputError, match="--metric typed_span_f1"):
        add_task(tmp_path, build_tagged_files("@ B-PER\nruns O\n"), metric="macro_f1")
    table = build_predictions(["O", "B-PER", "I-PER"]).assign(position=1)
    with pytest.raises(harness.InputError, match="--metric typed_span_f1"):
        harness.compare(table, baseline="old", metric="macro_f1")
