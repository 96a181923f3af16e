"""Small versions of the error rate benchmarks. The limits allow for their simulation error."""

import pytest

from benchmarks import error_rates, grid_error_rates


@pytest.mark.parametrize("scored", error_rates.METRIC_CASES)
def test_false_positive_rate_is_controlled_unlike_paired_t(scored):
    rates = error_rates.compute_false_positive_rates(scored, 5, error_rates.NOISE["all three"], 300)
    assert rates["p"] < 0.08 < rates["p_paired_t"]


@pytest.mark.parametrize("trap", error_rates.SCENARIOS)
def test_family_wise_error_rate_is_controlled(trap):
    assert error_rates.compute_familywise_error_rate(error_rates.SCENARIOS[trap], 10, 100) <= 0.1


def test_error_rate_is_inflated_without_permutation_variance():
    assert (
        error_rates.compute_familywise_error_rate(
            lambda seeds, rng: error_rates.simulate_corpus_effect(seeds, rng, draws=False), 10, 20
        )
        > 0.8
    )


def test_power_is_close_to_known_variance_test():
    assert error_rates.compute_power(10, error_rates.NOISE["all three"], 1000)["p"] > 0.7


@pytest.mark.parametrize("noise", ["lognormal", "10% collapse, depth 30"])
def test_family_wise_error_rate_is_controlled_under_collapse(noise):
    rates = grid_error_rates.compute_noise_rates(noise, "arms", 10, 100)
    assert max(rates.values()) <= 0.06


def test_power_against_controls():
    scenario = grid_error_rates.CorpusScenario(gain=1.5)
    assert grid_error_rates.compute_control_rate(scenario, 10, 150) > 0.55
