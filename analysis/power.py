"""Power analysis: the minimum detectable effect, and the sample size for a target effect."""

import bisect
import math
import statistics
from dataclasses import replace

from harness.analysis.multiple_testing import MIN_SEEDS
from harness.analysis.significance import Estimate

POWER_QUANTILE = statistics.NormalDist().inv_cdf(0.8)
MAX_SEEDS = 200
"""The most seeds that are ever recommended."""
UNLIMITED_SEEDS = 10_000
MORE_SEEDS = "more seeds"


def compute_minimum_detectable_effect(
    estimate: Estimate, alpha: float, seeds: int | None = None
) -> float:
    """Return the true gain that a test at level `alpha` detects with 80% power.

    `seeds` projects `estimate` to that number of seeds.
    """
    if seeds is not None:
        estimate = _project_to_seed_count(estimate, seeds)
    if not estimate.se:
        return 0.0
    # The normal approximation to a noncentral t, with Satterthwaite's degrees of freedom.
    components = (estimate.seeds, estimate.examples, estimate.draws)
    df = estimate.se**4 / sum(component.variance**2 / component.df for component in components)
    critical = estimate.compute_half_width(alpha) / estimate.se
    mean = 1 - 1 / (4 * df)  # of the estimated standard error over the true one
    sd = math.sqrt(1 + critical**2 * (1 - mean**2))
    return estimate.se * (critical * mean + POWER_QUANTILE * sd)


def _project_to_seed_count(estimate: Estimate, seeds: int) -> Estimate:
    """More seeds also add draws, which reduce the uncertainty of the permutation variance."""
    draws = estimate.draws.scale_sample_size(seeds / estimate.seeds.sample_size)
    return replace(estimate, seeds=estimate.seeds.rescale_to_count(seeds), draws=draws)


def compute_required_seeds(estimate: Estimate, alpha: float, gain: float) -> float:
    """Return the number of seeds that detects `gain` with 80% power at level `alpha`.

    It is infinite if `MAX_SEEDS` is too few: seeds do not reduce example or permutation variance.
    """
    counts = range(MIN_SEEDS, MAX_SEEDS + 1)
    index = bisect.bisect_left(
        counts, True, key=lambda n: compute_minimum_detectable_effect(estimate, alpha, n) <= gain
    )
    return counts[index] if index < len(counts) else math.inf


def identify_limiting_factor(estimate: Estimate, alpha: float, gain: float) -> str:
    """Return the `would_help` value, or "" if `estimate` already detects `gain` at `alpha`."""
    if compute_minimum_detectable_effect(estimate, alpha) <= gain:
        return ""
    if compute_minimum_detectable_effect(estimate, alpha, UNLIMITED_SEEDS) <= gain:
        return MORE_SEEDS
    limit = _project_to_seed_count(estimate, UNLIMITED_SEEDS)
    examples, draws = limit.examples.variance, limit.draws.variance
    if limit.seeds.variance > examples + draws:
        return MORE_SEEDS
    return "more test data" if examples >= draws else "more gaze data"
