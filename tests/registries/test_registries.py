"""A new view or measure is one function and one registry entry."""

import numpy as np
import pandas as pd
import pytest

import harness
from harness.errors import InputError
from harness.gaze.requests import ViewRequest
from harness.gaze.standardization import standardize_measure
from harness.gaze.view_cache import ViewCache
from harness.registries.aggregations import AGGREGATIONS, Aggregation
from harness.registries.measures import MEASURES, Measure
from tests.support.builders import build_plan, read_report_text, train_in_process


def compute_range(z_scores):
    return z_scores.max() - z_scores.min()


def compute_late_fraction(times):
    return 1 - times["early"] / times["total"]


def test_registered_view_and_measure_reach_report(tmp_path, monkeypatch):
    grid = {"method": "lexicon", "corpus": "planted", "measure": "rereading"}
    with pytest.raises(InputError, match="'rereading' is not a value of 'measure'"):
        build_plan(tmp_path, grid)
    grid["view"] = ["range", "median", "union"]
    view = Aggregation("the longest minus the shortest", compute_range, is_z_score=False)
    measure = Measure("the late fraction of all time", ("early", "total"), compute_late_fraction)
    monkeypatch.setitem(AGGREGATIONS, "range", view)
    monkeypatch.setitem(MEASURES, "rereading", measure)

    plan = build_plan(tmp_path, grid)
    assert len({dict(run.spec.inputs).get("gaze") for run in plan.runs} - {None}) == 3
    train_in_process(plan, tmp_path / "out")
    report = harness.load_report(tmp_path / "out", write=True)

    gains = report.comparisons.set_index("view")["gain"]
    effect = report.effects.set_index("name").loc["local minus global", "gain"]
    assert effect == pytest.approx(gains["union"] - gains[["range", "median"]].mean())
    text = read_report_text(tmp_path / "out")
    for expected in (
        "lexicon, range",
        "lexicon, median",
        "rereading",
        view.description,
        measure.description,
    ):
        assert expected in text


def test_median_view_matches_numpy(simulated):
    view_cache = ViewCache(simulated)
    view = view_cache.get_view(ViewRequest("planted", "total", "median", "token", "paper"))
    observed = standardize_measure(
        simulated.get_corpus("planted"), view_cache.get_reading_times("planted", True), "total"
    )
    by_word = pd.Series(observed.z).groupby(observed.word)
    medians = np.array([np.median(z.dropna()) if z.count() else np.nan for _, z in by_word])
    expected = np.where(np.isnan(medians), 0, np.digitize(medians, [-1, -0.5, 0.5, 1]) + 1)
    is_training = np.repeat(observed.training_sentences, observed.text.lengths)
    assert view.counts.argmax(axis=1).tolist() == expected[is_training].tolist()
