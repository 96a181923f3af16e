import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from seqeval.metrics import f1_score
from sklearn import metrics

from harness.analysis.metrics import METRICS, GoldLabels

pairs = st.tuples(st.integers(0, 1), st.integers(0, 1))
documents = st.lists(st.lists(pairs, min_size=1, max_size=8), min_size=2, max_size=8)


def build_arrays(sentences):
    labels, predicted = np.array([pair for sentence in sentences for pair in sentence]).T
    starts = np.concatenate([np.arange(len(sentence)) == 0 for sentence in sentences])
    return GoldLabels(labels, starts, np.cumsum(starts) - 1), predicted


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "reference_metric"),
    [
        ("accuracy", metrics.accuracy_score),
        ("f1", metrics.f1_score),
        ("matthews", metrics.matthews_corrcoef),
    ],
)
@given(documents)
def test_counted_metrics_agree_with_scikit_learn(name, reference_metric, sentences):
    gold, predicted = build_arrays(sentences)
    expected = 100 * reference_metric(gold.labels, predicted)
    assert METRICS[name].score(gold, predicted) == pytest.approx(expected)


@given(documents)
def test_span_f1_agrees_with_seqeval(sentences):
    def build_tags(side):
        return [[("B-X", "I-X")[pair[side]] for pair in sentence] for sentence in sentences]

    expected = 100 * f1_score(build_tags(0), build_tags(1))
    assert METRICS["span_f1"].score(*build_arrays(sentences)) == pytest.approx(expected)


@pytest.mark.parametrize("name", list(METRICS))
@given(documents)
def test_jackknife_equals_leave_one_out_scores(name, sentences):
    metric = METRICS[name]
    expected = [
        metric.score(*build_arrays(sentences[:unit] + sentences[unit + 1 :]))
        for unit in range(len(sentences))
    ]
    assert metric.jackknife(*build_arrays(sentences)).leave_one_out == pytest.approx(expected)


def test_grouped_spearman_jackknife_agrees_with_scipy():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 6, 200).astype(float)
    predicted, gold = (
        labels + rng.normal(size=200),
        GoldLabels(labels, np.ones(200, bool), np.arange(200)),
    )
    scores, included = METRICS["spearman"].jackknife(gold, predicted), np.arange(200) % 30 != 7
    assert scores.full_score == pytest.approx(100 * spearmanr(labels, predicted).statistic)
    assert len(scores.leave_one_out) == 30
    assert scores.leave_one_out[7] == pytest.approx(
        100 * spearmanr(labels[included], predicted[included])[0]
    )
    assert METRICS["spearman"].score(gold, np.zeros(200)) == 0
