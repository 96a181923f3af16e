"""Verdicts when runs collapse, and what null results are worth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import grid_error_rates
from harness.analysis.collapse import estimate_collapse_rate
from harness.analysis.comparisons import Contrast
from harness.analysis.metadata import Metadata, TaskMetadata
from harness.analysis.metrics import JackknifeScores
from harness.analysis.results import CORE_AXES, analyze_runs
from harness.analysis.seed_variance import is_non_normal, moderate_variances
from harness.analysis.significance import Differences, estimate_gain
from harness.reports.findings import build_findings
from harness.reports.formatting import FormattedResults

SEEDS = 10
TASK = TaskMetadata("Task", "accuracy", [100, 10, 10], 10, 50, "classification", "", "", "")
COMMON_AXES = {"task": "t", "k": 100, "examples": 100, "encoder": "e", "baseline": 0}
ARM_AXES = {
    "method": "lexicon",
    "view": "mean",
    "measure": "total",
    "corpus": "c",
    "signal": "gaze",
}


def sample_scores(count, gains=(0,)):
    return (
        80 + np.array(gains)[:, None] + 0.3 * np.random.default_rng(0).normal(size=(count, SEEDS))
    )


def analyze_scores(scores, arms=None, *, margin=None):
    """Analyze `scores` [cells, seeds] against the first cell. A score of 50 is degenerate."""
    arms = [ARM_AXES | arm for arm in arms or [{}] * (len(scores) - 1)]
    cells = pd.DataFrame([COMMON_AXES | cell for cell in [{"method": "none"}, *arms]], dtype=object)
    cells = cells.assign(group=cells["method"], tuned=None, choices=None, **{"lambda": None})
    contrast = Contrast([], [0], "baseline", False, 1, margin, "family", len(arms), "like")
    contrasts = [
        replace(contrast, arms=[index], is_synthetic=arm["signal"] == "planted")
        for index, arm in enumerate(arms, start=1)
    ]
    cell, seed = np.indices(scores.shape).reshape(2, -1)
    runs = pd.DataFrame({"cell": cell, "seed": seed, "test_score": scores.ravel()})
    runs = runs.assign(run_id=runs.index, choice=0, rerun=0, draw=np.nan, dev_score=0.0)
    return analyze_runs(
        Metadata("simulated", range(SEEDS), alpha=0.05, tasks={"t": TASK}),
        list(CORE_AXES),
        cells,
        runs.assign(status="done", degenerate=runs["test_score"] == 50),
        contrasts,
        lambda run: JackknifeScores(scores.flat[run], np.zeros(0)),
    )


@pytest.mark.parametrize(("gain", "verdict"), [(1, "helps"), (-1, "hurts"), (0, "equivalent")])
@pytest.mark.parametrize("collapsed_score", [50, 51])
def test_collapse_of_like_arms_withholds_verdict(gain, verdict, collapsed_score):
    scores = sample_scores(7)
    scores[1:] += gain
    assert analyze_scores(scores, margin=0.6).comparisons["verdict"][0] == verdict
    scores[[2, 3, 4], [0, 3, 7]] = collapsed_score
    assert analyze_scores(scores, margin=0.6).comparisons["verdict"][0] == "undecided"


def test_noisy_arm_does_not_widen_stable_arm():
    scores = sample_scores(3)
    scores[2] = 80 + np.array([9, -12, 7, 15, -8, 11, -10, 6, -30, 8])
    row = analyze_scores(scores).comparisons.iloc[0]
    assert row["p"] == pytest.approx(stats.ttest_rel(scores[1], scores[0]).pvalue)


def test_small_study_speaks_of_typical_runs():
    scores = sample_scores(2, gains=[0, 2])
    results = analyze_scores(scores)
    assert results.comparisons[["verdict", "scope"]].iloc[0].tolist() == ["helps", "typical runs"]
    findings = " ".join(build_findings(FormattedResults(results)))
    assert "for typical runs: against the baseline, 1 better" in findings
    assert "10 seeds did not show, whose rate could be up to 31%" in findings


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 10), (5, 5), (17, 240)])
def test_collapse_interval_agrees_with_scipy(count, total):
    expected = stats.binomtest(count, total).proportion_ci(0.95)
    assert estimate_collapse_rate(count, total, 0.05) == pytest.approx((count / total, *expected))


def test_collapse_rates_and_converged_gain_are_reported():
    scores = sample_scores(2, gains=[0, 2])
    scores[1, :2] = scores[0, 2] = 50
    row = analyze_scores(scores).comparisons.iloc[0]
    assert (row["collapse_rate"], row["reference_collapse_rate"]) == (0.2, 0.1)
    assert row["converged_gain"] == pytest.approx((scores[1] - scores[0])[3:].mean())


@pytest.mark.parametrize(("converged_gain", "verdict"), [(0, "undecided"), (-2, "hurts")])
def test_degenerate_runs_do_not_decide_main_effect(converged_gain, verdict):
    arms = [
        {"method": method, "corpus": corpus}
        for method in ("lexicon", "auxiliary")
        for corpus in "abcdef"
    ]
    scores = sample_scores(13)
    scores[1:7] += converged_gain
    scores[1] = 50
    for cell in range(2, 7):
        scores[cell, 2 * cell - 4 : 2 * cell - 2] = 50
    effect = analyze_scores(scores, arms).effects.query("name == 'type minus token'").iloc[0]
    assert effect["high"] < -5
    assert effect["converged_gain"] == pytest.approx(converged_gain, abs=0.2)
    assert effect["verdict"] == verdict


def test_excluded_seeds_leave_mean_and_standard_error_of_others():
    gains, is_excluded = np.random.default_rng(0).normal(size=8), np.arange(8) < 3
    estimate = estimate_gain(Differences(gains, np.zeros((8, 0))).exclude_seeds(is_excluded))
    assert (estimate.gain, estimate.se) == pytest.approx((gains[3:].mean(), stats.sem(gains[3:])))


def test_normal_samples_of_unequal_scale_rarely_count_as_non_normal():
    rng, sds = np.random.default_rng(0), np.geomspace(0.1, 10, 12)[:, None]
    assert (
        0.05 < np.mean([is_non_normal(sds * rng.normal(size=(12, 10))) for _ in range(300)]) < 0.15
    )


def test_moderation_recovers_prior_degrees_of_freedom():
    rng = np.random.default_rng(0)
    variances = 8 / rng.chisquare(8, 5000) * rng.chisquare(5, 5000) / 5
    assert moderate_variances(variances, np.full(5000, 5))[1] == pytest.approx(8, rel=0.15)


def test_null_result_rules_out_gains_above_interval():
    row = analyze_scores(sample_scores(2)).comparisons.iloc[0]
    assert row["rules_out_above"] == row["high"] > 0
    assert (
        1 <= float(row["null_result"].removeprefix("rules out gains above ")) / row["high"] < 1.01
    )


@pytest.mark.parametrize(
    ("arm", "planted_gain", "reason"),
    [
        ({}, 0, "the planted control was not detected"),
        ({"gaze_head_advantage": -0.1}, 5, "the gaze head does not beat word length and frequency"),
        ({"unseen_covered_share": 0.0006}, None, "the lexicon covers almost no test token"),
        ({"path_similarity": -0.2}, 5, "the scanpaths do not resemble readers'"),
    ],
)
def test_uninformative_null_names_reason(arm, planted_gain, reason):
    scores = sample_scores(3, gains=[0, 0, planted_gain or 0])
    planted = {"signal": "planted", "strength": 0.0 if planted_gain is None else 1.0}
    rows = analyze_scores(scores, [arm, planted]).comparisons
    assert rows["null_result"][0].startswith(f"uninformative: {reason}")
    assert np.isnan(rows["rules_out_above"][0])


def test_planted_arm_never_counts_as_gaze():
    scores = sample_scores(3, gains=[0, 0, 5])
    results = analyze_scores(scores, [{}, {"signal": "planted", "strength": 1.0}])
    assert results.comparisons["planted"].tolist() == ["detected", ""]
    assert results.effects["gain"].abs().max() < 1
    findings = " ".join(build_findings(FormattedResults(results)))
    assert "the only contrast: against the baseline, 1 undecided." in findings
    assert "The only planted control (label information in place of gaze) was detected" in findings


def test_impossible_figures_are_not_reported():
    scores = np.full((3, SEEDS), 80.0)
    scores[1, ::2] = 5
    noisy, identical = (row for _, row in analyze_scores(scores).comparisons.iterrows())
    assert noisy["smallest_gain"] == np.inf
    assert np.isnan([identical["low"], identical["high"]]).all()
    assert noisy["low"] >= -80


def test_small_pool_borrows_from_related_pools():
    rates = grid_error_rates.compute_noise_rates(
        "10% collapse, depth 30", "arms", 10, 60, pool_size=3
    )
    assert rates["star"] <= 0.06


def test_floor_never_lowers_p_value():
    scores = sample_scores(12, gains=[0, *[2] * 11])[:, :5]
    own = [stats.ttest_rel(arm, scores[0]).pvalue for arm in scores[1:-1]]
    scores[-1] = scores[0] + [2, 2.01, 1.99, 2, 3]
    assert (analyze_scores(scores).comparisons["p"][:-1] >= np.array(own) * (1 - 1e-9)).all()
