"""Variance decomposition of a single run's gain, by seed, test sample and study factor."""

import warnings

import numpy as np
import pandas as pd

from harness.analysis.comparisons import RESIDUAL

FACTORS = (
    *("task", "encoder", "k", "method", "corpus", "readers", "measure", "view", "target"),
    "system",
)


def decompose_variance(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return variance by source over the `contrasts` with the most seeds. Empty below 2 seeds.

    A factor's variance is what it adds to a linear model of those before it. It is taken as the
    covariance of that addition between two different seeds, which seed noise cannot inflate.
    """
    if "signal" in contrasts:
        contrasts = contrasts[contrasts["signal"] != RESIDUAL]
    seed_count = int(contrasts["seeds"].max()) if len(contrasts) else 0
    if seed_count < 2:
        return pd.DataFrame(columns=["source", "variance", "share"])
    rows = contrasts[contrasts["seeds"] == seed_count]
    gains = np.array(rows["gains"].tolist())
    factors = [name for name in FACTORS if name in rows and rows[name].nunique() > 1]
    components = {
        "seed": rows["seed_variance"].mean() * seed_count,
        "test sample": rows["example_variance"].mean(),
    }
    fitted = _fit_least_squares(gains, rows[[]])
    for factor_count, name in enumerate(factors, start=1):
        previous, fitted = fitted, _fit_least_squares(gains, rows[factors[:factor_count]])
        if not np.allclose(previous, fitted):  # else the earlier factors determine this one
            components[name] = _compute_between_seed_covariance(fitted - previous)
    if len(rows) > 1:
        components["interactions and other settings"] = _compute_between_seed_covariance(
            gains - fitted
        )
    variances = pd.Series(components, dtype=float).clip(lower=0)
    columns = {"variance": variances, "share": variances / (variances.sum() or 1)}
    return pd.DataFrame(columns).rename_axis("source").reset_index()


def _fit_least_squares(gains: np.ndarray, factors: pd.DataFrame) -> np.ndarray:
    """Return fitted values [contrasts, seeds], fitting each seed separately. NaN gets no dummy."""
    from statsmodels.regression.linear_model import OLS  # slow to import, and planning needs none

    columns = [
        pd.get_dummies(factors[name].map(str, na_action="ignore"), dtype=float) for name in factors
    ]
    design = np.column_stack([np.ones(len(gains)), *columns])
    with warnings.catch_warnings(action="ignore"):  # full sets of dummies are collinear, by design
        return design @ OLS(gains, design).fit().params


def _compute_between_seed_covariance(deviations: np.ndarray) -> float:
    seed_count = deviations.shape[1]
    products = deviations.sum(axis=1) ** 2 - (deviations**2).sum(axis=1)
    return float(products.mean()) / (seed_count * (seed_count - 1))
