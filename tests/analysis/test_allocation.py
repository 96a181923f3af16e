"""The staging rule, on arrays of development scores."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.staged_error_rates import (
    ARM_COUNT,
    CELL_COUNT,
    SEED_COUNT,
    Scenario,
    build_design,
    compare_allocations,
    simulate_scores,
)
from harness.analysis.allocation import allocate_runs, count_first_seeds
from harness.analysis.comparisons import PRIMARY
from harness.analysis.verdict_chance import DevEvidence

DESIGN = build_design(Scenario(margin=0.01))
ALL_FINISHED = np.ones(CELL_COUNT * SEED_COUNT, bool)
NOISE = np.array([1, -1, 0, 1, -1, 1, -1, 0, 1, -1], float)
"""Its mean is 0 over the first 5 seeds and over all 10."""


def build_scores(*gains):
    """Return scores [cells, seeds] in which the first arms have `gains`, with an SD of 1."""
    scores = np.zeros((CELL_COUNT, SEED_COUNT))
    scores[1 : 1 + ARM_COUNT] = NOISE
    scores[1 : 1 + len(gains)] += np.array(gains)[:, None]
    return scores


def count_seeds(scores, design=DESIGN):
    """Return the seeds against the baseline and against each control, [3, arms]."""
    allocation = allocate_runs(design, scores.ravel(), ALL_FINISHED)
    assert allocation.is_final
    return allocation.seed_counts.reshape(3, ARM_COUNT)


@pytest.mark.parametrize(("total", "first"), [(3, 3), (5, 5), (10, 5), (11, 6), (20, 10)])
def test_first_seed_count(total, first):
    assert count_first_seeds(total) == first


def test_null_arms_get_first_seeds_and_no_controls():
    assert count_seeds(build_scores()).tolist() == [[n] * ARM_COUNT for n in (5, 0, 0)]
    allocation = allocate_runs(DESIGN, build_scores().ravel(), ALL_FINISHED)
    assert allocation.is_required.sum() == SEED_COUNT + 5 * ARM_COUNT


def test_seeds_go_to_unsettled_verdicts():
    weak_gain, loss, settled_loss = count_seeds(build_scores(0.5, -1, -50)).T[:3].tolist()
    assert (weak_gain, loss, settled_loss) == ([10, 0, 0], [10, 0, 0], [5, 0, 0])


@pytest.mark.parametrize(("margin", "expected"), [(0.01, 5), (2, 10), (100, 5)])
def test_seeds_go_to_reachable_equivalence(margin, expected):
    assert count_seeds(build_scores(), build_design(Scenario(margin=margin)))[0, 0] == expected


def test_arm_that_one_control_matches_does_not_require_family():
    scores = build_scores(3)
    scores[1 + 2 * ARM_COUNT] = 3
    assert count_seeds(scores).T[:2].tolist() == [[10, 10, 10], [5, 0, 0]]


def test_arm_that_beats_its_controls_requires_family():
    assert (count_seeds(build_scores(3)) == SEED_COUNT).all()


def test_primary_contrast_gets_all_seeds_first():
    contrasts = list(DESIGN.contrasts)
    contrasts[ARM_COUNT + 7] = replace(contrasts[ARM_COUNT + 7], family=PRIMARY, family_size=1)
    design = replace(DESIGN, contrasts=contrasts)
    assert count_seeds(build_scores(), design)[:, 7].tolist() == [10, 10, 0]
    priorities = allocate_runs(design, build_scores().ravel(), ALL_FINISHED).priorities
    cells, seeds = np.divmod(np.argsort(priorities, kind="stable")[:20], SEED_COUNT)
    assert cells.tolist() == [8, 8 + ARM_COUNT] * 10
    assert seeds.tolist() == np.repeat(range(10), 2).tolist()


@pytest.mark.parametrize(("loss", "control_seeds"), [(0, 0), (-50, 5)])
def test_primary_effect_gets_all_seeds(loss, control_seeds):
    design = replace(DESIGN, primary_effects={"effect": {0: 1.0, 1: -0.5}})
    expected = [[10, control_seeds, control_seeds]] * 2 + [[5, 0, 0]]
    assert count_seeds(build_scores(loss), design).T[:3].tolist() == expected


def test_planted_arm_does_not_change_pooled_variance():
    contrasts = [
        replace(contrast, like_cells=f"{contrast.against} {index < 2}", is_synthetic=index == 1)
        for index, contrast in enumerate(DESIGN.contrasts)
    ]
    design, scores = replace(DESIGN, contrasts=contrasts), build_scores(-50)
    assert count_seeds(scores, design)[0, 0] == 5
    scores[2] *= 1000
    assert count_seeds(scores, design)[0, 0] == 5


def test_whole_design_requires_every_run():
    scores = np.full(len(ALL_FINISHED), np.nan)
    allocation = allocate_runs(replace(DESIGN, is_staged=False), scores, ~ALL_FINISHED)
    assert allocation.is_final and allocation.is_required.all()


def test_too_few_seeds_for_verdict_run_whole():
    is_kept = DESIGN.runs["seed"] < 4
    design = replace(DESIGN, runs={name: column[is_kept] for name, column in DESIGN.runs.items()})
    scores = build_scores().ravel()[is_kept]
    assert allocate_runs(design, scores, ALL_FINISHED[is_kept]).is_required.all()


def test_failed_runs_do_not_block_other_arms():
    scores = build_scores(0, 0.5, 0.5)
    scores[1], scores[2, 2] = np.nan, np.nan
    assert count_seeds(scores)[0, :4].tolist() == [5, 10, 10, 5]


@pytest.mark.parametrize("seed", range(3))
def test_decisions_ignore_order_and_unrequired_runs(seed):
    rng = np.random.default_rng(seed)
    scores = simulate_scores(Scenario([0.8] * seed), rng)[0].ravel()
    expected = allocate_runs(DESIGN, scores, ALL_FINISHED)
    is_finished = rng.random(len(scores)) < 0.3
    scores = np.where(expected.is_required, scores, 100 * rng.normal(size=len(scores)))
    while True:
        allocation = allocate_runs(DESIGN, np.where(is_finished, scores, np.nan), is_finished)
        assert not (allocation.is_required & ~expected.is_required).any()
        if allocation.is_final:
            break
        assert not allocation.is_skipped.any()
        is_finished |= allocation.is_required & (rng.random(len(scores)) < 0.8)
    assert (allocation.priorities == expected.priorities).all()


@pytest.mark.parametrize(("gain", "size_ratio"), [(0, 1), (0.8, 1), (2, 1), (0.8, 0.2)])
def test_predicted_chance_matches_simulated_t_test(gain, size_ratio):
    rng = np.random.default_rng(0)
    true_gains = gain + rng.normal(size=(20_000, 1)) / np.sqrt(5)
    test = true_gains + np.sqrt((1 + size_ratio) / 2) * rng.normal(size=(20_000, 10))
    t = test.mean(axis=1) / test.std(axis=1, ddof=1) * np.sqrt(10)
    evidence = DevEvidence(gain + NOISE[:5], 1.0, 0.01, size_ratio)
    assert evidence.predict_helps(10) == pytest.approx((t > 3.25).mean(), abs=0.025)


def test_staging_keeps_power_in_small_simulation():
    rates = compare_allocations(Scenario([1.5] * 3), 5)
    assert rates.loc["power, baseline", "staged"] == rates.loc["power, baseline", "whole"] > 0
