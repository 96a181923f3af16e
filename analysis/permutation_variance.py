"""Permutation variance: how much a gain over a control depends on the sampled permutation.

The real corpus is a single draw from the same distribution. Its sampling error does not average out
over seeds, so this variance enters a gain's standard error undivided.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from harness.analysis.seed_variance import moderate_variances
from harness.analysis.significance import VarianceComponent

MAX_PRIOR_DF = 4
"""The most that other cells count for in a cell's ratio. More hides a single cell that varies."""
OTHER_DF_PER_PRIOR_DF = 12
MIN_BIAS_CORRECTION = 0.8
FAMILY_PRIOR_DF = 32
"""What the family's ratio counts for in the ratio of a pool of like cells."""


@dataclass(frozen=True)
class DrawAnova:
    """A one-way random-effects ANOVA of a control's scores by draw."""

    between: float
    """The mean square between draws."""
    between_df: int
    within: float
    """The mean square between the seeds of one draw."""
    within_df: int
    seeds_per_draw: float

    @classmethod
    def from_scores(cls, scores: np.ndarray, draws: np.ndarray) -> Self:
        """Fit the ANOVA to `scores` [seeds], given at least two distinct `draws` [seeds]."""
        _, draw, sizes = np.unique(draws, return_inverse=True, return_counts=True)
        means = np.bincount(draw, scores) / sizes
        between_df, within_df = len(sizes) - 1, len(scores) - len(sizes)
        return cls(
            float(sizes @ (means - scores.mean()) ** 2) / between_df,
            between_df,
            float(((scores - means[draw]) ** 2).sum()) / max(1, within_df),
            within_df,
            (len(scores) - float(sizes @ sizes) / len(scores)) / between_df,
        )

    @property
    def draw_variance(self) -> float:
        """The plain estimate. If no draw ran twice, all the variation is attributed to draws."""
        return max(0.0, (self.between - self.within) / self.seeds_per_draw)


def estimate_permutation_variances(
    pools: Sequence[Sequence[DrawAnova]], family_size: float
) -> list[list[VarianceComponent]]:
    """Return the permutation variance of each cell in `pools`, the like cells of one family.

    Cells share the ratio of the mean square between draws to that within, which has no unit. A
    cell's ratio is its own, shrunk towards a prior, and never below that prior. The prior is the
    larger of its pool's ratio and an upper bound for the family's. A plain estimate is often 1
    through sampling error, and the test would then ignore the draws. The bound is the upper
    quartile for one cell, and nears the median for many. It is higher if the cells are a small part
    of `family_size`, whose correction reaches further into the tail.
    """
    testable = [pool for pool in pools if _has_noise_estimate(pool)]
    family = _estimate_family_ratio(testable, family_size) if testable else None
    return [
        _estimate_pool(pool, family)
        if family and _has_noise_estimate(pool)
        else [VarianceComponent(cell.draw_variance, cell.between_df) for cell in pool]
        for pool in pools
    ]


class _FamilyRatio(NamedTuple):
    estimate: float
    upper_bound: float
    df: int


def _estimate_family_ratio(
    pools: Sequence[Sequence[DrawAnova]], family_size: float
) -> _FamilyRatio:
    between_dfs = np.array([_sum_between_df(pool) for pool in pools])
    within_dfs = np.array([sum(cell.within_df for cell in pool) for pool in pools])
    # A ratio over few degrees of freedom is too high on average. The F quantile allows for the
    # bias at the family's degrees of freedom, and this for the rest.
    corrections = np.maximum(MIN_BIAS_CORRECTION, 1 - 2 / within_dfs + 2 / within_dfs.sum())
    ratio = float(np.average(corrections * list(map(_compute_ratio, pools)), weights=between_dfs))
    cell_count = sum(map(len, pools))
    tail = (0.5 - 0.25 / cell_count) * min(1, cell_count / family_size) ** 0.5
    quantile = float(special.fdtri(between_dfs.sum(), within_dfs.sum(), tail))
    return _FamilyRatio(ratio, ratio / quantile, int(between_dfs.sum()))


def _has_noise_estimate(pool: Sequence[DrawAnova]) -> bool:
    return all(cell.within_df for cell in pool) and any(cell.within > 1e-20 for cell in pool)


def _sum_between_df(pool: Sequence[DrawAnova]) -> int:
    return sum(cell.between_df for cell in pool)


def _compute_ratio(pool: Sequence[DrawAnova]) -> float:
    between = np.average([c.between for c in pool], weights=[c.between_df for c in pool])
    within = np.average([c.within for c in pool], weights=[c.within_df for c in pool])
    return float(between / within)


def _estimate_pool(pool: Sequence[DrawAnova], family: _FamilyRatio) -> list[VarianceComponent]:
    pool_df = _sum_between_df(pool)
    pool_ratio = np.average(
        [_compute_ratio(pool), family.upper_bound], weights=[pool_df, FAMILY_PRIOR_DF]
    )
    prior = max(family.upper_bound, float(pool_ratio))
    noises, _ = moderate_variances(
        np.array([cell.within for cell in pool]), np.array([cell.within_df for cell in pool])
    )
    components = []
    for cell, noise in zip(pool, noises.tolist(), strict=True):
        other_df = family.df - cell.between_df
        prior_df = min(MAX_PRIOR_DF, cell.between_df, other_df / OTHER_DF_PER_PRIOR_DF)
        df = prior_df + cell.between_df
        shrunk = (prior_df * prior * noise + cell.between_df * cell.between) / df
        variance = max(0.0, max(prior * noise, shrunk) - noise) / cell.seeds_per_draw
        plain = max(0.0, family.estimate - 1) * noise / cell.seeds_per_draw
        components.append(VarianceComponent(variance, df, max(0.0, variance - plain)))
    return components
