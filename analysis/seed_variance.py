"""Seed variance that a contrast borrows from like contrasts.

A contrast whose seeds miss a rare collapse has both too high a mean and too small a variance. Like
contrasts show what it missed, so their variance is a floor under its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from harness.analysis.significance import VarianceComponent

NORMALITY_ALPHA = 0.05
MAX_SPREAD_RATIO = 5
"""A contrast whose median absolute deviation is this many times larger is not a like contrast."""
MIN_PRIOR_DF, MAX_PRIOR_DF = 0.5, 100


class ExcessVariance(NamedTuple):
    """The variance of one seed's gain over a pool, minus a member's own. It may be negative."""

    variance: float
    df: float


def is_non_normal(samples: Sequence[np.ndarray]) -> bool:
    """Return whether `samples`, each of gains [seeds], show a common skew or any outlier.

    The tests are on the sum of the samples' skewnesses, and Grubbs's. Neither depends on scale.
    """
    skewness = skewness_variance = 0.0
    outlier_p_values = []
    for sample in samples:
        n = len(sample)
        if n < 3 or not sample.std():
            continue
        z = (sample - sample.mean()) / sample.std()
        skewness += float((z**3).mean())
        skewness_variance += 6 * (n - 2) / ((n + 1) * (n + 3))
        remainder = max(0.0, 1 - float((z**2).max()) / (n - 1))
        outlier_p_values.append(n * float(special.betainc(n / 2 - 1, 0.5, remainder)))
    if not outlier_p_values:
        return False
    skewness_p = 2 * special.ndtr(-abs(skewness) / np.sqrt(skewness_variance))
    return bool(min(skewness_p, min(outlier_p_values) * len(outlier_p_values)) < NORMALITY_ALPHA)


def pool_variances(samples: Sequence[np.ndarray]) -> list[VarianceComponent]:
    """For each of `samples` [2 or more seeds], return the mean variance of the like samples."""
    dfs = np.array([len(sample) - 1 for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples])
    spreads = np.array([np.median(np.abs(sample - np.median(sample))) for sample in samples])
    limits = MAX_SPREAD_RATIO * np.maximum(spreads, np.quantile(spreads, 0.5, method="lower"))
    pooled = []
    for limit in limits:
        weights = dfs * (spreads <= limit) if limit else dfs
        pooled.append(
            VarianceComponent(float(np.average(variances, weights=weights)), float(weights.sum()))
        )
    return pooled


def apply_variance_floor(
    seeds: VarianceComponent, own: VarianceComponent, excess: ExcessVariance
) -> VarianceComponent:
    """Return `seeds`, raised to the `own` variance of the mean plus any positive `excess`."""
    added = max(0.0, excess.variance) / own.sample_size
    if (floor := own.variance + added) <= seeds.variance:
        return seeds
    # A t quantile is nearly linear in 1 / df, so this weights quantiles as Cochran-Cox does.
    df = max(seeds.df, floor / (own.variance / own.df + added / excess.df))
    return VarianceComponent(floor, df, prior_df=df - own.df)


def moderate_variances(variances: np.ndarray, dfs: np.ndarray) -> tuple[np.ndarray, float]:
    """Shrink independent `variances` [contrasts] towards their mean, by empirical Bayes.

    The prior's degrees of freedom are Smyth's (2004): high if the variances differ no more than
    their `dfs` explain. They are at most half of those of the other contrasts.

    Returns:
        The moderated variances, and the prior's degrees of freedom.
    """
    if len(variances) < 2 or not (variances > 0).all():
        return variances, 0.0
    log_variances = np.log(variances) - special.digamma(dfs / 2) + np.log(dfs / 2)
    spread = log_variances.var(ddof=1) - special.polygamma(1, dfs / 2).mean()
    bounds = special.polygamma(1, [MAX_PRIOR_DF / 2, MIN_PRIOR_DF / 2])
    target = np.clip(spread, *bounds)
    prior_df = optimize.brentq(
        lambda df: special.zeta(2, df / 2) - target, MIN_PRIOR_DF / 2, 2 * MAX_PRIOR_DF
    )
    prior_df = min(prior_df, (dfs.sum() - dfs.max()) / 2)
    mean = dfs @ variances / dfs.sum()
    return (prior_df * mean + dfs * variances) / (prior_df + dfs), float(prior_df)
