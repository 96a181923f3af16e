import numpy as np
import pytest
from sklearn.metrics import f1_score

from harness.analysis.cross_checks import (
    BOOTSTRAP_SAMPLE_COUNT,
    compute_bootstrap_shifts,
    compute_cross_checks,
)
from harness.analysis.metrics import METRICS, GoldLabels
from harness.analysis.significance import Differences, estimate_gain


def test_first_order_bootstrap_approximates_exact_f1_bootstrap():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=400)
    gold, runs = (
        GoldLabels(labels, np.ones(400, bool), np.arange(400)),
        np.where(rng.random((2, 400)) < [[0.82], [0.78]], labels, 1 - labels),
    )
    differences = Differences.from_scores(*([METRICS["f1"].jackknife(gold, run)] for run in runs))
    samples = rng.integers(400, size=(BOOTSTRAP_SAMPLE_COUNT // 2, 400))
    exact_gains = 100 * np.array(
        [f1_score(labels[s], runs[0][s]) - f1_score(labels[s], runs[1][s]) for s in samples]
    )
    shifts = compute_bootstrap_shifts(differences, "task")
    assert shifts.std() == pytest.approx(exact_gains.std(), rel=0.1)
    p = compute_cross_checks(differences.gains, shifts, estimate_gain(differences))["p_bootstrap"]
    assert p == pytest.approx(
        2 * min((exact_gains <= 0).mean(), (exact_gains >= 0).mean()), abs=0.08
    )
