"""The surprisal control and the residual, on gaze whose components are known."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from harness.data.directory import DataDirectory
from harness.gaze.controls import build_surface_control, compute_surface_terms
from harness.gaze.requests import ViewRequest
from harness.gaze.standardization import Observations
from harness.gaze.surprisal import (
    Surprisal,
    build_residual_view,
    build_surprisal_control,
    compute_explained_variance,
)
from harness.gaze.surprisal_inputs import SURPRISAL_ARRAY, get_surprisal, list_surprisal_requests
from harness.gaze.views import build_view, get_rows
from harness.study.inputs import Inputs
from harness.training.prerequisite import Artifact
from tests.support.builders import build_corpus

parametrize_views = pytest.mark.parametrize(
    ("level", "target"),
    [(level, target) for level in ("token", "type") for target in ("bins", "continuous")],
)


class AdditiveGaze:
    """One reader, whose time is the sum of length, surprisal and an unexplained component."""

    def __init__(self, data):
        corpus, rng = data.get_corpus("noise"), np.random.default_rng(0)
        text, self.task_text = corpus.text, data.get_task("toy").train.text
        lengths = np.array(list(map(len, text.forms)))
        by_type = {
            "length": (lengths - lengths[text.tokens].mean()) / lengths[text.tokens].std(),
            "surprisal": rng.normal(size=len(lengths)),
            "unexplained": rng.normal(size=len(lengths)),
        }
        # A few frequent types have half of the tokens, so frequency would predict their values.
        for name in ("surprisal", "unexplained"):
            by_type[name][text.type_counts > 50] = 0
        by_token = {name: values[text.tokens] for name, values in by_type.items()}
        words, z = np.arange(len(text.tokens)), sum(by_token.values())
        self.observed = Observations(text, corpus.training_sentences, words, z, {})
        is_training = np.repeat(corpus.training_sentences, text.lengths)
        self.train, self.held_out = (
            {name: values[mask] for name, values in by_token.items()}
            for mask in (is_training, ~is_training)
        )
        self.surprisal = Surprisal(self.train["surprisal"], self.held_out["surprisal"])

    def build_view(self, level, target):
        request = ViewRequest("noise", "total", "mean", level, target=target)
        return build_view(self.observed, request)


@pytest.fixture(scope="module")
def gaze(simulated):
    return AdditiveGaze(simulated)


def compute_correlations(view, rows, components):
    magnitudes = view.layout.compute_magnitudes(rows)[:, 0]
    return {name: np.corrcoef(magnitudes, values)[0, 1] for name, values in components.items()}


def get_token_rows(view):
    return view.counts if hasattr(view, "counts") else view.slots[view.text.tokens]


@parametrize_views
def test_surprisal_control_keeps_only_predictors(gaze, level, target):
    view, rng = gaze.build_view(level, target), np.random.default_rng(0)
    control = build_surprisal_control(view, gaze.surprisal, gaze.task_text, rng)
    correlations = compute_correlations(view, get_token_rows(control), gaze.train)
    assert min(correlations["length"], correlations["surprisal"]) > 0.4
    assert abs(correlations["unexplained"]) < 0.2
    surface = build_surface_control(view, gaze.task_text, rng)
    assert abs(compute_correlations(view, get_token_rows(surface), gaze.train)["surprisal"]) < 0.2
    if level == "token":
        assert sorted(get_rows(control).tolist()) == sorted(get_rows(view).tolist())


@parametrize_views
def test_residual_keeps_only_unexplained_component(gaze, level, target):
    view, values = gaze.build_view(level, target), gaze.build_view(level, "continuous")
    rng = np.random.default_rng(0)
    residual = build_residual_view(view, values, gaze.surprisal, gaze.task_text, rng)
    splits = [(get_token_rows(residual), gaze.train)]
    if level == "token":
        splits.append((residual.held_out_counts, gaze.held_out))
    for rows, components in splits:
        correlations = compute_correlations(view, rows, components)
        assert correlations["unexplained"] > 0.6
        assert max(abs(correlations["length"]), abs(correlations["surprisal"])) < 0.15


def test_residual_of_training_words_ignores_held_out_gaze(gaze):
    view = gaze.build_view("token", "continuous")
    changed = replace(view, held_out_counts=view.held_out_counts[::-1])
    first, second = (
        build_residual_view(v, v, gaze.surprisal, gaze.task_text, np.random.default_rng(0)).counts
        for v in (view, changed)
    )
    assert np.array_equal(first, second)


def test_explained_variance_matches_scikit_learn(gaze):
    view = gaze.build_view("token", "continuous")
    train, held_out = (
        np.column_stack(
            [compute_surface_terms(text, view.text, gaze.task_text, **options)[text.tokens], bits]
        )
        for text, bits, options in [
            (view.text, gaze.surprisal.train, {"leave_one_out": True}),
            (view.held_out_text, gaze.surprisal.held_out, {}),
        ]
    )
    expected = {}
    for name, term_count in (("surface_r2", 3), ("surprisal_r2", 4)):
        model = make_pipeline(PolynomialFeatures(2), LinearRegression())
        model.fit(train[:, :term_count], view.counts[:, 1].astype(float))
        expected[name] = r2_score(
            view.held_out_counts[:, 1], model.predict(held_out[:, :term_count])
        )
    actual = compute_explained_variance(view, gaze.surprisal, gaze.task_text)
    assert actual == pytest.approx(expected, abs=1e-5)
    assert actual["surprisal_r2"] > actual["surface_r2"] + 0.1


@pytest.mark.parametrize("corpus", ["planted", "noise+planted"])
def test_surprisal_is_aligned_with_view_tokens(toy_data, corpus):
    def encode_words(words):
        return np.array([sum(word.encode()) for word in words], dtype=float)

    inputs, request = Inputs(toy_data), ViewRequest(corpus, "early", "union", "token")
    loaded = {
        role: inputs.load_input(item, "toy")
        for role, item in list_surprisal_requests(request, "tiny-gpt2").items()
    }
    for role in loaded.keys() - {"token_values"}:
        words = (word for passage in loaded[role].passages for word in passage)
        loaded[role] = Artifact({SURPRISAL_ARRAY: encode_words(words)}, {})
    view = inputs.load_input(request, "toy")
    for actual, text in zip(get_surprisal(loaded), (view.text, view.held_out_text), strict=True):
        assert np.array_equal(actual, encode_words(text.forms)[text.tokens])


def test_corpus_column_gives_surprisal(tmp_path, simulated):
    shutil.copytree(simulated.path / "toy", tmp_path / "toy")
    rows = [
        f"r,{text},{position},w{position},{100 + 7 * text + position},{bits}"
        for text in range(3)
        for position, bits in enumerate([text, 10 * text, ""], start=1)
    ]
    build_corpus(tmp_path, measures="\n".join(["reader,text,position,word,total,surprisal", *rows]))
    inputs, view = Inputs(DataDirectory(tmp_path)), ViewRequest("own", "total", "mean", "type")
    ((role, request),) = list_surprisal_requests(view, "corpus").items()
    surprisal = get_surprisal({role: inputs.load_input(request, "toy")})
    assert surprisal.train.tolist() == [1, 10, 8.25, 2, 20, 8.25]
    assert surprisal.held_out.tolist() == [0, 0, 8.25]
