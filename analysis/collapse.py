"""Collapse rates: the share of runs that are degenerate."""

from typing import NamedTuple

from scipy import special

MIN_RUNS_FOR_MEAN = 120
"""The like runs that show a collapse of rate 2.5% with probability 0.95."""
ALL_RUNS, TYPICAL_RUNS, THESE_MODELS = "all runs", "typical runs", "these models"
"""The scopes of a verdict."""


class CollapseRate(NamedTuple):
    rate: float
    low: float
    high: float


def estimate_collapse_rate(count: int, total: int, alpha: float) -> CollapseRate:
    """Return `count` / `total`, with Clopper and Pearson's exact 1 - `alpha` interval."""
    low = special.betaincinv(count, total - count + 1, alpha / 2) if count else 0.0
    high = special.betaincinv(count + 1, total - count, 1 - alpha / 2) if count < total else 1.0
    return CollapseRate(count / total, float(low), float(high))
