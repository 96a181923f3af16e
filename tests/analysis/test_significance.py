import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from harness.analysis.metrics import JackknifeScores
from harness.analysis.multiple_testing import adjust_holm, count_partial_conjunction
from harness.analysis.permutation_variance import DrawAnova, estimate_permutation_variances
from harness.analysis.power import (
    compute_minimum_detectable_effect,
    compute_required_seeds,
    identify_limiting_factor,
)
from harness.analysis.significance import (
    Differences,
    Estimate,
    VarianceComponent,
    combine_variances,
    estimate_gain,
)


def build_mean_scores(values):
    """Return each seed's jackknife scores for the mean of `values` [seeds, units]."""
    return [JackknifeScores(row.mean(), (row.sum() - row) / (len(row) - 1)) for row in values]


def estimate_from_differences(differences):
    return estimate_gain(
        Differences.from_scores(build_mean_scores(differences), build_mean_scores(0 * differences))
    )


def read_expected(published, name):
    return json.loads((published / "expected.json").read_text())[name]


def test_van_dyke_1993(published):
    def compute_auc_scores(reading):
        truth, rating = reading.sort_values("case")[["truth", "rating"]].to_numpy().T
        leave_one_out = [
            roc_auc_score(np.delete(truth, case), np.delete(rating, case))
            for case in range(len(truth))
        ]
        return JackknifeScores(roc_auc_score(truth, rating), np.array(leave_one_out))

    first, second = (
        [compute_auc_scores(reading) for _, reading in treatment.groupby("reader")]
        for _, treatment in pd.read_csv(published / "vandyke.csv").groupby("treatment")
    )
    estimate, expected = (
        estimate_gain(Differences.from_scores(first, second)),
        read_expected(published, "vandyke"),
    )
    assert estimate.gain == pytest.approx(expected["published"]["estimate"], abs=1e-8)
    assert estimate.se == pytest.approx(expected["published"]["se"], abs=1e-8)
    assert estimate.seeds.variance**0.5 == pytest.approx(expected["published"]["seed_only_se"])
    assert estimate.p == pytest.approx(expected["from_our_formula"]["cochran_cox_p"])
    assert estimate.compute_half_width(0.05) == pytest.approx(
        expected["from_our_formula"]["cochran_cox_halfwidth95"]
    )


@pytest.mark.parametrize("name", ["dyestuff", "dyestuff2"])
def test_permutation_variance_agrees_with_lme4(published, name):
    table = pd.read_csv(published / f"{name}.csv")
    cell = (table.iloc[:, -1].to_numpy(float), pd.factorize(table.iloc[:, 0])[0])
    expected = read_expected(published, name)["published"]["var_batch"]
    assert DrawAnova.from_scores(*cell).draw_variance == pytest.approx(expected, abs=0.01)


def test_holm_matches_benjamini_hochberg_1995(published):
    p = pd.read_csv(published / "bh1995_p.csv").iloc[:, -1].to_numpy()
    rejections = read_expected(published, "bh1995")["published"]["holm_rejections"]
    assert (adjust_holm(p, len(p)) < 0.05).sum() == rejections


def test_holm_counts_missing_hypotheses():
    adjusted = adjust_holm(np.array([0.01, np.nan, 0.02]), family_size=10)
    assert adjusted == pytest.approx([0.1, np.nan, 0.18], nan_ok=True)


def test_seed_variance_only_equals_paired_t():
    gains = np.array([0.3, 0.1, 0.5, -0.1, 0.4])
    estimate = estimate_from_differences(np.tile(gains[:, None], 8))
    assert estimate.p == pytest.approx(stats.ttest_1samp(gains, 0).pvalue)
    assert estimate.compute_equivalence_p(0.6) == pytest.approx(
        stats.ttest_1samp(gains, 0.6, alternative="less").pvalue
    )


def test_single_seed_equals_t_test_over_examples():
    gains = np.random.default_rng(0).normal(0.3, 1, (1, 40))
    assert estimate_from_differences(gains).p == pytest.approx(
        stats.ttest_1samp(gains[0], 0).pvalue
    )


def test_identical_runs_have_no_p_value():
    estimate = estimate_from_differences(np.zeros((5, 10)))
    assert np.isnan(estimate.p)
    assert estimate.compute_half_width(0.05) == 0


@pytest.mark.parametrize("gain", [0.01, 1, 8, 400])
def test_half_width_at_p_equals_gain(gain):
    estimate = Estimate(
        gain, VarianceComponent(0.5, 4), VarianceComponent(0.3, 1880), VarianceComponent(0.1, 6)
    )
    assert estimate.compute_half_width(estimate.p) == pytest.approx(gain)


@pytest.mark.parametrize(("seed_sd", "unit_sd"), [(0, 0), (0.3, 0), (0, 1), (0.1, 1)])
def test_false_positive_rate_is_near_alpha(seed_sd, unit_sd):
    rng = np.random.default_rng(1)

    def is_rejected():
        noise = (
            rng.normal(0, seed_sd, (5, 1)) + rng.normal(0, unit_sd, 60) + rng.normal(size=(5, 60))
        )
        estimate = estimate_from_differences(noise)
        return abs(estimate.gain) > estimate.compute_half_width(0.05)

    assert np.mean([is_rejected() for _ in range(2000)]) < 0.065


@pytest.mark.parametrize("name", ["dyestuff", "dyestuff2"])
def test_dyestuff_estimates_match_published_values(published, name):
    table, expected = (
        pd.read_csv(published / f"{name}.csv"),
        read_expected(published, name)["published"],
    )
    yields = np.stack([batch["Yield"] for _, batch in table.groupby("Batch")])
    estimate = estimate_gain(Differences(yields.mean(axis=1), np.zeros((6, 0))))
    assert estimate.gain == pytest.approx(expected["estimate"], abs=1e-4)
    if name == "dyestuff":
        anova = DrawAnova.from_scores(yields.ravel(), np.arange(30) // 5)
        assert anova.within**0.5 == pytest.approx(expected["sd_residual"], abs=1e-4)
        assert estimate.se**2 == pytest.approx(expected["var_of_mean"], abs=0.05)


def test_partial_conjunction_matches_dror_2017(published):
    p, expected = (
        pd.read_csv(published / "dror2017_readme_p.csv")["p"].to_numpy(),
        read_expected(published, "dror2017_readme")["published"],
    )
    assert count_partial_conjunction(p, 0.05) == expected["k_bonferroni"]
    assert (
        list(np.flatnonzero(adjust_holm(p, len(p)) < 0.05) + 1)
        == expected["holm_rejects_row_1based"]
    )


def test_holm_agrees_with_statsmodels():
    p = np.random.default_rng(0).random(40) ** 4
    assert adjust_holm(p, 40) == pytest.approx(multipletests(p, method="holm")[1])


def test_power_agrees_with_statsmodels_and_identifies_limiting_factor():
    estimate, power = (
        Estimate(0.0, VarianceComponent(1 / 10, 9), VarianceComponent(0.0, 1)),
        TTestPower(),
    )
    assert compute_minimum_detectable_effect(estimate, 0.05) == pytest.approx(
        power.solve_power(nobs=10, alpha=0.05, power=0.8), rel=0.01
    )
    assert compute_required_seeds(estimate, 0.05, 0.5) == np.ceil(
        power.solve_power(0.5, alpha=0.05, power=0.8)
    )
    noisy = Estimate(0.0, VarianceComponent(1 / 10, 9), VarianceComponent(0.04, 999))
    assert identify_limiting_factor(noisy, 0.05, 0.5) == "more test data"
    assert identify_limiting_factor(noisy, 0.05, 0.7) == "more seeds"


@pytest.mark.parametrize(("seeds", "expected"), [(3, 16.1), (5, 4.0), (10, 1.7)])
def test_minimum_detectable_effect_matches_exact_values(seeds, expected):
    gain = compute_minimum_detectable_effect(
        Estimate(0.0, VarianceComponent(1 / seeds, seeds - 1), VarianceComponent(0.0, 1)), 0.05 / 24
    )
    assert gain == pytest.approx(expected, rel=0.04)


def test_seed_projection_accounts_for_additional_draws():
    """With zero permutation variance, projecting 10 seeds to 40 is slightly conservative."""
    rng = np.random.default_rng(0)

    def simulate_estimates(seeds):
        cells = [(rng.normal(size=seeds), np.arange(seeds) // 2) for _ in range(12)]
        (draws,) = estimate_permutation_variances([[DrawAnova.from_scores(*c) for c in cells]], 24)
        return [
            replace(combine_variances(gains, []), draws=component)
            for (gains, _), component in zip(cells, draws, strict=True)
        ]

    projected, observed, held_fixed = np.median(
        [
            [
                compute_minimum_detectable_effect(few, 0.002, 40),
                compute_minimum_detectable_effect(many, 0.002),
                compute_minimum_detectable_effect(
                    replace(few, seeds=few.seeds.rescale_to_count(40)), 0.002
                ),
            ]
            for _ in range(30)
            for few, many in zip(simulate_estimates(10), simulate_estimates(40), strict=True)
        ],
        axis=0,
    )
    assert observed < projected < 1.5 * observed < held_fixed
