"""`compare` with controls, and with one run for each system."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import harness

SEEDS = np.arange(10)


def build_scores(**gains):
    rng = np.random.default_rng(0)
    noise = np.linspace(-0.3, 0.3, 10)
    return pd.concat(
        pd.DataFrame({"system": name, "seed": SEEDS, "score": 70 + gain + rng.permutation(noise)})
        for name, gain in {"base": 0, **gains}.items()
    )


def test_system_must_beat_shared_control():
    table = build_scores(real=4, regularized=2, shuffled=2)
    report = harness.compare(table, baseline="base", control="shuffled")
    rows = report.comparisons.set_index(["system", "against"])
    assert rows["verdict"].to_dict() == {
        ("real", "baseline"): "helps",
        ("real", "shuffled"): "helps",
        ("regularized", "baseline"): "helps",
        ("regularized", "shuffled"): "undecided",
    }
    assert rows["beats_baseline_and_controls"].tolist() == [True, True, False, False]
    assert "this corpus and these permutations only" in rows["note"]["real", "shuffled"]


def test_controls_of_single_systems_share_family():
    table = build_scores(**{"lr=1": 4, "lr=1 permuted": 0, "b": 2, "b permuted": 2})
    controls = ["lr=1=lr=1 permuted", "b=b permuted"]
    rows = harness.compare(table, baseline="base", control=controls).comparisons
    rows = rows.query("against == 'control'")
    assert rows[["verdict", "family_size"]].to_numpy().tolist() == [["helps", 2], ["undecided", 2]]


def test_draw_column_adds_permutation_variance():
    table = build_scores(real=2, shuffled=np.repeat([1.0, -1, 0, 1, -1], 2))
    with_draws = table.assign(draw=(table["seed"] // 2).where(table["system"] == "shuffled"))
    without, with_ = (
        harness.compare(frame, baseline="base", control="shuffled").comparisons.iloc[1]
        for frame in (table, with_draws)
    )
    assert (without["verdict"], with_["verdict"]) == ("helps", "undecided")
    assert with_["draw_variance"] > 0.9
    assert "this corpus" not in with_["note"]


@pytest.mark.parametrize(
    ("control", "message"),
    [
        ("shufled", "no system 'shufled'.*Did you mean 'shuffled'"),
        ("rael=shuffled", "no system 'rael'"),
        ("base", "names the baseline"),
        (["shuffled", "shuffled=real"], "is a control itself"),
        (["shuffled", "real"], "The only system that is no control"),
    ],
)
def test_invalid_control_is_refused(control, message):
    with pytest.raises(harness.InputError, match=message):
        harness.compare(build_scores(real=1, shuffled=0), baseline="base", control=control)


@pytest.mark.parametrize("other_seed", [0, 42])
def test_single_runs_get_paired_test_over_examples(other_seed, tmp_path):
    first, second = (np.random.default_rng(0).random((2, 200)) < [[0.5], [0.8]]).astype(int)
    table = pd.concat(
        pd.DataFrame({"system": name, "seed": seed, "example": range(200), "score": scores})
        for name, seed, scores in [("base", 0, first), ("new", other_seed, second)]
    )
    report = harness.compare(table, baseline="base", out=tmp_path if other_seed else None)
    row, expected = report.comparisons.iloc[0], stats.ttest_rel(second, first)
    assert (row["verdict"], row["scope"]) == ("helps", "these models")
    assert (row["p"], row["low"], row["high"]) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    assert "for these trained models only: against the baseline, 1 better" in " ".join(
        report.findings
    )
