"""A model of a token view from word length and frequency alone: the gaze head's reference."""

import numpy as np

from harness.data.text import Text
from harness.gaze.bins import BIN_COUNT
from harness.gaze.controls import compute_surface_features, predict_least_squares
from harness.gaze.views import TokenView

L2_PENALTY = 1.0
"""On the summed loss. It bounds the weights if a bin is empty, or if features are collinear."""


def compute_surface_loss(view: TokenView, task_text: Text) -> float:
    """Return a surface model's loss per held-out word of `view`, averaged over its measures.

    The model reads `compute_surface_features`, and is fitted on the training text of `view`. For
    bins it is a multinomial logistic regression, and the loss is its cross-entropy in nats. For
    values it is least squares, and the loss is half the squared error. `task_text` supplies
    additional word frequencies.
    """
    layout = view.layout
    if layout.is_continuous:
        predicted = predict_surface_values(view, layout.compute_magnitudes(view.counts), task_text)
        errors = predicted - layout.compute_magnitudes(view.held_out_counts)
        return float((errors**2).mean()) / 2
    features, held_out_features = _compute_features(view, task_text)
    labels, held_out_labels = (
        layout.split_blocks(layout.normalize(rows)) for rows in (view.counts, view.held_out_counts)
    )
    losses = []
    for measure in range(layout.measure_count):
        targets = np.zeros((len(features), BIN_COUNT))
        np.add.at(targets, view.text.tokens, labels[:, measure])
        by_type = _predict_log_probabilities(features, targets, held_out_features)
        log_probabilities = by_type[view.held_out_text.tokens]
        losses.append(-(held_out_labels[:, measure] * log_probabilities).sum(axis=1).mean())
    return float(np.mean(losses))


def predict_surface_values(view: TokenView, values: np.ndarray, task_text: Text) -> np.ndarray:
    """Regress `values` [training tokens, m] on length and frequency, and predict held-out tokens.

    The tokens are those of `view`. `task_text` supplies additional word frequencies.
    """
    features, held_out_features = _compute_features(view, task_text)
    return predict_least_squares(
        features[view.text.tokens], values, held_out_features[view.held_out_text.tokens]
    )


def _compute_features(view: TokenView, task_text: Text) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of the training types and of the held-out types."""
    # A held-out token is not in the corpus's counts, so a training token must not count itself.
    features = compute_surface_features(view.text, view.text, task_text, leave_one_out=True)
    return features, compute_surface_features(view.held_out_text, view.text, task_text)


def _predict_log_probabilities(
    features: np.ndarray, targets: np.ndarray, new_features: np.ndarray
) -> np.ndarray:
    """Fit a multinomial logistic regression to the bin counts `targets`, and predict with it."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    totals = targets.sum(axis=1, keepdims=True)
    # Whitening makes the optimizer converge in a few dozen iterations.
    moments, directions = np.linalg.eigh(features.T @ (features * totals))
    scales = np.sqrt(totals.sum() / (moments + L2_PENALTY))
    whitening = directions * scales
    inputs, penalties = features @ whitening, L2_PENALTY * scales[:, None] ** 2

    def compute_loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, BIN_COUNT)
        log_probabilities = log_softmax(inputs @ weights, axis=1)
        loss = (penalties * weights**2).sum() / 2 - (targets * log_probabilities).sum()
        gradient = penalties * weights + inputs.T @ (totals * np.exp(log_probabilities) - targets)
        return loss / totals.sum(), gradient.ravel() / totals.sum()

    initial = np.zeros(inputs.shape[1] * BIN_COUNT)
    fit = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", tol=1e-7)
    return log_softmax(new_features @ whitening @ fit.x.reshape(-1, BIN_COUNT), axis=1)
