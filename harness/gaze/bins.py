"""Binning of reading times: 0 for null, then 1 to 5 from very short to very long."""

import numpy as np

from harness.gaze.requests import Binning

BIN_COUNT = 6
PAPER_CUTS = np.array([-1, -0.5, 0.5, 1])
QUANTILE_COUNT = BIN_COUNT - 1
TIE_TOLERANCE = 1e-9
"""In SDs. Values that differ by less are tied, so summation order cannot change a bin."""


def assign_bins(values: np.ndarray, binning: Binning, weights: np.ndarray) -> np.ndarray:
    """Return the int8 bin of each of `values` (NaN for null) under the scheme `binning`.

    `weights` is each value's integer count in the quantiles, and is 0 for held-out values.
    """
    is_non_null = ~np.isnan(values)
    if binning == "paper":
        cuts = PAPER_CUTS - TIE_TOLERANCE
    else:
        cuts = _compute_quantile_cuts(np.repeat(values, weights * is_non_null)) + TIE_TOLERANCE
    bins = is_non_null.astype(np.int8)
    for cut in cuts:  # faster than a binary search for four cuts
        bins += values > cut
    return bins


def _compute_quantile_cuts(values: np.ndarray) -> np.ndarray:
    """Return the maximum of each equal-sized quantile group except the last."""
    ranks = (np.arange(1, QUANTILE_COUNT) * len(values) - 1) // QUANTILE_COUNT
    return np.partition(values, ranks)[ranks]
