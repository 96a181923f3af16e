"""The default significance test, with seeds and test examples as crossed random effects.

The variance is Obuchowski and Rockette's, with Hillis's truncation, from reader studies in
radiology: seeds stand for readers, and test units for cases. The critical value is Cochran-Cox's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from harness.analysis.metrics import JackknifeScores

MIN_P = 1e-100


class VarianceComponent(NamedTuple):
    """One source of variance in a gain, with the degrees of freedom of its estimate."""

    variance: float
    df: float
    uncertainty_margin: float = 0.0
    """The amount added to `variance` because its estimate is uncertain."""
    prior_df: float = 0.0
    """The part of `df` that comes from other contrasts."""

    @property
    def sample_size(self) -> int:
        """The number of observations, if this is the variance of their mean."""
        return round(self.df - self.prior_df) + 1

    def scale_sample_size(self, factor: float) -> "VarianceComponent":
        """Return this component as if estimated from `factor` times the data."""
        remaining = self.uncertainty_margin / math.sqrt(factor)
        variance = self.variance - self.uncertainty_margin + remaining
        return VarianceComponent(variance, self.df * factor, remaining)

    def rescale_to_count(self, count: int) -> "VarianceComponent":
        """Return the variance of a mean over `count` observations instead of `sample_size`."""
        variance = self.variance * self.sample_size / count
        return VarianceComponent(variance, count - 1 + self.prior_df, prior_df=self.prior_df)


@dataclass(frozen=True)
class Estimate:
    """A mean gain with its seed, test-example and permutation variance components."""

    gain: float
    seeds: VarianceComponent
    examples: VarianceComponent
    draws: VarianceComponent = VarianceComponent(0.0, 1)  # noqa: RUF009

    @property
    def _components(self) -> list[VarianceComponent]:
        floor = (1e-10 * self.gain) ** 2 + 1e-24  # below this it is rounding error
        components = self.seeds, self.examples, self.draws
        return [component for component in components if component.variance > floor]

    @property
    def se(self) -> float:
        return math.sqrt(sum(component.variance for component in self._components))

    def compute_half_width(self, alpha: float) -> float:
        """Return the 1 - `alpha` CI's half-width, from the variance-weighted t quantiles."""
        return sum(
            -component.variance * float(special.stdtrit(component.df, alpha / 2)) / self.se
            for component in self._components
        )

    @property
    def p(self) -> float:
        """The two-sided p-value. NaN if the variance is zero, as between identical runs."""
        return self._solve_alpha(abs(self.gain))

    def compute_equivalence_p(self, margin: float) -> float:
        """Return the TOST (two one-sided tests) p-value for |true gain| < `margin`."""
        distance = margin - abs(self.gain)
        return self._solve_alpha(distance) / 2 if distance > 0 else 1.0

    def _solve_alpha(self, distance: float) -> float:
        """Return the alpha at which the confidence interval's half-width equals `distance`."""
        if not self._components:
            return math.nan
        # The levels for the individual components' degrees of freedom bracket the root.
        levels = [
            2 * special.stdtr(component.df, -distance / self.se) for component in self._components
        ]
        low, high = (math.log(max(level, MIN_P)) for level in (min(levels), max(levels)))

        def compute_excess(log_alpha: float) -> float:
            return self.compute_half_width(math.exp(log_alpha)) - distance

        if compute_excess(low) <= 0 or compute_excess(high) >= 0:
            return math.exp(low if compute_excess(low) <= 0 else high)
        return math.exp(optimize.brentq(compute_excess, low, high, xtol=1e-12))


@dataclass(frozen=True)
class Differences:
    """An arm's scores minus a reference's, on one test set."""

    gains: np.ndarray
    """[seeds]"""
    leave_one_out: np.ndarray
    """[seeds, units]"""

    @classmethod
    def from_scores(
        cls, arm: Sequence[JackknifeScores], reference: Sequence[JackknifeScores]
    ) -> "Differences":
        """Subtract `reference` from `arm`. Both hold one run per seed, in the same order."""
        pairs = list(zip(arm, reference, strict=True))
        return cls(
            np.array([a.full_score - r.full_score for a, r in pairs]),
            np.stack([a.leave_one_out - r.leave_one_out for a, r in pairs]),
        )

    def __add__(self, other: "Differences") -> "Differences":
        return Differences(self.gains + other.gains, self.leave_one_out + other.leave_one_out)

    def select_and_scale(self, weight: float, seeds: np.ndarray) -> "Differences":
        """Return the rows in the mask `seeds`, multiplied by `weight`."""
        return Differences(weight * self.gains[seeds], weight * self.leave_one_out[seeds])

    def exclude_seeds(self, is_excluded: np.ndarray) -> "Differences":
        """Return rows whose mean, and its variance, are those of the two or more other seeds."""
        total, kept = len(is_excluded), int((~is_excluded).sum())
        scale = math.sqrt(total * (total - 1) / (kept * (kept - 1))) * ~is_excluded

        def rescale(rows: np.ndarray) -> np.ndarray:
            mean = rows[~is_excluded].mean(axis=0)
            return np.asarray(mean + (scale * (rows - mean).T).T)

        return Differences(rescale(self.gains), rescale(self.leave_one_out))

    @cached_property
    def centered(self) -> np.ndarray:
        return self.leave_one_out - self.leave_one_out.mean(axis=1, keepdims=True)

    def compute_example_variance(self) -> VarianceComponent:
        """Return the mean jackknife covariance between seeds' gains, or one seed's variance."""
        seed_count, unit_count = self.leave_one_out.shape
        if unit_count < 2:
            return VarianceComponent(0.0, 1)
        sum_of_squares, scale = float((self.centered**2).sum()), (unit_count - 1) / unit_count
        if seed_count == 1:
            return VarianceComponent(scale * sum_of_squares, unit_count - 1)
        covariance = (float((self.centered.sum(axis=0) ** 2).sum()) - sum_of_squares) / (
            seed_count * (seed_count - 1)
        )
        return VarianceComponent(max(0.0, scale * covariance), unit_count - 1)


def estimate_gain(differences: Differences) -> Estimate:
    """Return the mean gain and variance components of `differences` on one test set."""
    return combine_variances(differences.gains, [differences.compute_example_variance()])


def combine_variances(
    gains: np.ndarray, example_components: Sequence[VarianceComponent]
) -> Estimate:
    """Return the estimate for `gains` [seeds], given one example component per summed test set."""
    count = len(gains)
    seeds = VarianceComponent(0.0, 1)
    if count > 1:
        seeds = VarianceComponent(float(gains.var(ddof=1)) / count, count - 1)
    total = sum(component.variance for component in example_components)
    inverse_dfs = (
        [(component.variance / total) ** 2 / component.df for component in example_components]
        if total
        else [1.0]
    )
    examples = VarianceComponent(total, 1 / sum(inverse_dfs))  # Satterthwaite's df
    return Estimate(float(gains.mean()), seeds, examples)
