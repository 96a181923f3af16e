"""Paired t-test, paired bootstrap and Multi-Bootstrap, as cross-checks that decide no verdict.

The bootstraps resample test units through each unit's jackknife influence. That is exact for a mean
over units, and right to first order for any other metric.
"""

import zlib
from functools import lru_cache

import numpy as np

from harness.analysis.significance import Differences, Estimate, VarianceComponent

BOOTSTRAP_SAMPLE_COUNT = 1000
CROSS_CHECKS = {
    "p_paired_t": "Paired t over seeds",
    "p_bootstrap": "Paired bootstrap over examples",
    "p_multi_bootstrap": "Multi-Bootstrap over both",
}


def compute_bootstrap_shifts(differences: Differences, task: str) -> np.ndarray:
    """Return the change in each seed's gain in each resample of `task`: [samples, seeds]."""
    seed_count, unit_count = differences.leave_one_out.shape
    if unit_count == 0:
        return np.zeros((BOOTSTRAP_SAMPLE_COUNT, seed_count))
    influence = (-(unit_count - 1) / unit_count * differences.centered).astype(np.float32)
    return _sample_bootstrap_counts(task, unit_count) @ influence.T


def compute_cross_checks(
    gains: np.ndarray, shifts: np.ndarray, estimate: Estimate
) -> dict[str, float]:
    """Return unadjusted two-sided p-values from `gains` [seeds] and `shifts` [samples, seeds]."""
    resampled = gains + shifts
    over_seeds = (resampled * _sample_bootstrap_counts("", len(gains))).mean(axis=1)
    return {
        "p_paired_t": Estimate(estimate.gain, estimate.seeds, VarianceComponent(0.0, 1)).p,
        "p_bootstrap": _compute_two_sided_p(resampled.mean(axis=1)) if shifts.any() else np.nan,
        "p_multi_bootstrap": _compute_two_sided_p(over_seeds) if shifts.any() else np.nan,
    }


@lru_cache(maxsize=4)
def _sample_bootstrap_counts(name: str, size: int) -> np.ndarray:
    rng = np.random.default_rng([zlib.crc32(name.encode()), size])
    draws = (
        np.bincount(rng.integers(size, size=size), minlength=size)
        for _ in range(BOOTSTRAP_SAMPLE_COUNT)
    )
    return np.fromiter(draws, np.dtype((np.float32, (size,))), BOOTSTRAP_SAMPLE_COUNT)


def _compute_two_sided_p(samples: np.ndarray) -> float:
    tail_count = min(int((samples <= 0).sum()), int((samples >= 0).sum()))
    return min(1.0, 2 * max(1, tail_count) / BOOTSTRAP_SAMPLE_COUNT)
