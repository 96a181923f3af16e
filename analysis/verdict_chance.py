"""The predictive probability of a contrast's verdicts on test data, from its development gains.

The true gain has a flat prior, and the test gains are taken as new draws around it.
Their correlation with the development gains is ignored, which only widens the prediction.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

MIN_SD = 1e-9
EXAMPLE_SHARE = 0.5
"""The share of a development gain's variance that more examples would remove."""
TEST_SD_FACTOR = 2
"""A verdict counts as settled only if it holds when test gains have this many times the SD."""


@dataclass(frozen=True)
class DevEvidence:
    """What the development scores say about one contrast."""

    gains: np.ndarray
    """[2 or more seeds]"""
    pooled_sd: float
    """The SD of a seed's gain over like contrasts."""
    alpha: float
    """The two-sided level of its test, after correction for its family."""
    size_ratio: float
    """The number of development examples over that of test examples."""
    margin: float | None = None

    def predict_helps(self, seed_count: int) -> float:
        """Return the probability of `helps` with `seed_count` seeds."""
        return self._predict_rejection(self.gains.mean(), min(self._sds), seed_count, sides=2)

    def predict_hurts(self, seed_count: int) -> float:
        """Return the probability of `hurts` with `seed_count` seeds."""
        return self._predict_rejection(-self.gains.mean(), min(self._sds), seed_count, sides=2)

    def predict_added_verdict(self, seed_count: int) -> float:
        """Return the probability of `hurts` or `equivalent` that `seed_count` seeds would add.

        Each choice of SD errs towards more seeds: the lower for all seeds, and the higher for those
        in `gains`.
        """
        with_all = self._predict_no_gain(min(self._sds), seed_count)
        return with_all - self._predict_no_gain(TEST_SD_FACTOR * max(self._sds), len(self.gains))

    @property
    def _sds(self) -> tuple[float, float]:
        return max(MIN_SD, float(self.gains.std(ddof=1))), max(MIN_SD, self.pooled_sd)

    def _predict_no_gain(self, sd: float, seed_count: int) -> float:
        mean = self.gains.mean()
        probability = self._predict_rejection(-mean, sd, seed_count, sides=2)
        if self.margin is not None:
            below, above = (
                self._predict_rejection(distance, sd, seed_count, sides=1)
                for distance in (self.margin - mean, self.margin + mean)
            )
            probability += max(0.0, below + above - 1)
        return min(1.0, probability)

    def _predict_rejection(self, distance: float, sd: float, seed_count: int, sides: int) -> float:
        """Use the normal approximation of the noncentral t, for a gain `distance` from the null."""
        df = seed_count - 1
        critical = -special.stdtrit(df, self.alpha / sides)
        test_variance = sd**2 * (1 - EXAMPLE_SHARE * max(0.0, 1 - self.size_ratio)) / seed_count
        spread = math.sqrt(1 + sd**2 / len(self.gains) / test_variance + critical**2 / (2 * df))
        return float(special.ndtr((distance / math.sqrt(test_variance) - critical) / spread))
