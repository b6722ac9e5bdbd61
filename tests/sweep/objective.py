"""The objective of docs/api.md, accurate even where it is as small as 1e-12."""

import numpy as np
from models import SHARED
from scipy.special import logsumexp

PHIS = {
    "logistic": lambda z: np.logaddexp(0, -z),
    "hinge": lambda z: np.maximum(0, 1 - z),
    "squared_hinge": lambda z: np.maximum(0, 1 - z) ** 2,
    "exponential": lambda z: np.exp(-z),
    "squared": lambda z: (1 - z) ** 2,
}


def phi_of(loss):
    """The name of the margin loss that `loss` is built from."""
    return {
        "multinomial": "logistic",
        "generalized_cross_entropy": "logistic",
        "crammer_singer": "hinge",
        "weston_watkins": "hinge",
    }.get(loss, loss.removeprefix("ova_"))


def objective(problem, coef, intercept):
    weights = problem.row_weights
    with np.errstate(over="ignore"):
        losses = row_losses(problem, scores(problem, coef, intercept))
    squares = np.square(coef, dtype=float)
    labels, l1_factors = problem.l1_groups
    norms = np.sqrt(np.bincount(labels.ravel(), squares.ravel()))
    penalty = (1 - problem.l1_ratio) / 2 * (squares @ problem.factors).sum()
    penalty += problem.l1_ratio * l1_factors @ norms
    penalty *= problem.weight_decay
    return float(weights[weights > 0] @ losses[weights > 0] + penalty)


def scores(problem, coef, intercept):
    # Extended precision, as the terms of two timestamps cancel to eight digits.
    return (problem.dense_X @ coef.T.astype(np.longdouble) + intercept).astype(float)


def row_losses(problem, g):
    loss, y = problem.loss, problem.y
    phi = PHIS[phi_of(loss)]
    if loss == "generalized_cross_entropy":
        return -np.expm1(-problem.q * cross_entropy(g, y)) / problem.q
    if loss == "multinomial":
        return cross_entropy(g, y)
    if loss == "crammer_singer" or problem.n_classes == 2:
        return phi(leads(g, y).min(1))
    if loss == "weston_watkins":
        return phi(leads(g, y)).sum(1)
    if loss in SHARED:
        g = g - np.take_along_axis(g, rivals(g), axis=1)
    is_true = y[:, None] == np.arange(problem.n_classes)
    return phi(np.where(is_true, g, -g)).sum(1)


def cross_entropy(g, y):
    return np.logaddexp(0, logsumexp(-leads(g, y), axis=1))


def leads(g, y):
    """g_y - g_j for each j ≠ y, which is ±z with two classes."""
    if g.shape[1] == 1:
        return (2 * y[:, None] - 1) * g
    wrong = np.take_along_axis(g, other_classes(y, g.shape[1]), axis=1)
    return np.take_along_axis(g, y[:, None], axis=1) - wrong


def other_classes(y, n_classes):
    return (y[:, None] + np.arange(1, n_classes)) % n_classes


def rivals(g):
    """For each class, the other class with the highest score."""
    second, first = np.argsort(g, axis=1)[:, -2:].T[:, :, None]
    return np.where(first == np.arange(g.shape[1]), second, first)
