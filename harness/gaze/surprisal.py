"""Regressions of gaze on length, frequency and surprisal: a control, and the residual arm."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.data.text import Text
from harness.gaze.controls import (
    assign_by_rank,
    build_regression_control,
    compute_surface_terms,
    expand_quadratic,
    predict_least_squares,
)
from harness.gaze.layout import build_continuous_rows
from harness.gaze.surface_model import predict_surface_values
from harness.gaze.views import TokenView, View, get_row_weights, get_rows, replace_rows


class Surprisal(NamedTuple):
    """The surprisal of each token of a view's training text and held-out text."""

    train: np.ndarray
    held_out: np.ndarray


def build_surprisal_control(
    view: View, surprisal: Surprisal, task_text: Text, rng: np.random.Generator
) -> View:
    """Return `view` with its rows in the order that length, frequency and `surprisal` predict.

    `task_text` supplies additional word frequencies, and `rng` breaks ties.
    """
    features = _compute_training_features(view, surprisal, task_text, leave_one_out=False)
    return build_regression_control(view, features, rng)


def build_residual_view(
    view: View, values: View, surprisal: Surprisal, task_text: Text, rng: np.random.Generator
) -> View:
    """Return `view` with what length, frequency and `surprisal` leave unexplained.

    A continuous view gets the standardized residuals. A binned view keeps its rows, and so its bin
    shares, and they are reassigned in the order of the residuals. Null rows move too, since length
    predicts which words are skipped.

    Args:
        view: The real view.
        values: The view of the same words whose magnitudes are regressed.
        surprisal: That of the tokens of `view`.
        task_text: Supplies additional word frequencies.
        rng: Breaks ties.
    """
    layout, weights = view.layout, get_row_weights(view)
    features = _compute_training_features(view, surprisal, task_text, leave_one_out=True)
    all_features, all_rows = features, get_rows(values)
    if isinstance(values, TokenView):
        held_out_features = _compute_held_out_features(values, surprisal, task_text)
        all_features = np.vstack([features, held_out_features])
        all_rows = np.vstack([values.counts, values.held_out_counts])
    magnitudes, count = values.layout.compute_magnitudes(all_rows), len(weights)
    predicted = predict_least_squares(features, magnitudes[:count], all_features, weights)
    residuals = (magnitudes - predicted).round(6)
    if layout.is_continuous:
        rows = build_continuous_rows(residuals, np.pad(weights, (0, len(residuals) - count)))
        train_rows, held_out_rows = rows[:count], rows[count:]
    else:
        train_rows = assign_by_rank(get_rows(view), layout, residuals[:count], weights, rng)
        if isinstance(view, TokenView):
            ones = np.ones(len(view.held_out_counts))
            held_out_rows = assign_by_rank(
                view.held_out_counts, layout, residuals[count:], ones, rng
            )
    if isinstance(view, TokenView):
        view = replace(view, held_out_counts=held_out_rows)
    return replace_rows(view, train_rows)


def compute_explained_variance(
    values: TokenView, surprisal: Surprisal, task_text: Text
) -> dict[str, float]:
    """Return the held-out R² of `values` from length and frequency, and with `surprisal` too.

    Each is a mean over the measures. It is empty if a measure's held-out values do not vary.
    """
    train, held_out = map(values.layout.compute_magnitudes, (values.counts, values.held_out_counts))
    if not len(held_out) or not np.ptp(held_out, axis=0).all():
        return {}
    features = _compute_training_features(values, surprisal, task_text, leave_one_out=True)
    held_out_features = _compute_held_out_features(values, surprisal, task_text)
    predictions = {
        "surface_r2": predict_surface_values(values, train, task_text),
        "surprisal_r2": predict_least_squares(features, train, held_out_features),
    }
    return {
        name: 1 - float((((predicted - held_out) ** 2).mean(axis=0) / held_out.var(axis=0)).mean())
        for name, predicted in predictions.items()
    }


def _compute_training_features(
    view: View, surprisal: Surprisal, task_text: Text, *, leave_one_out: bool
) -> np.ndarray:
    """Return a quadratic in all predictors, by token or type. A type has its mean surprisal."""
    text = view.text
    terms = compute_surface_terms(text, text, task_text, leave_one_out=leave_one_out)
    if isinstance(view, TokenView):
        return expand_quadratic(np.column_stack([terms[text.tokens], surprisal.train]))
    means = np.bincount(text.tokens, surprisal.train) / text.type_counts
    return expand_quadratic(np.column_stack([terms, means]))


def _compute_held_out_features(
    view: TokenView, surprisal: Surprisal, task_text: Text
) -> np.ndarray:
    terms = compute_surface_terms(view.held_out_text, view.text, task_text)
    return expand_quadratic(np.column_stack([terms[view.held_out_text.tokens], surprisal.held_out]))
