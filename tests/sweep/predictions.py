"""What the optimum predicts on rows that no fit has seen."""

import numpy as np
from scipy import sparse

from .faint import N_UNSEEN

# Of the terms of a score. It leaves room for the rounding in the optimum itself.
ROUNDING = 1e-12
UNDECIDED = -1


def unseen_rows(problem):
    """Rows and labels: the family's own, or else training rows that have been moved.

    Each moves by half the way between two others of its class. That
    keeps the mean of each class, and every linear relation among the columns.
    """
    if problem.unseen is not None:
        return problem.unseen, problem.unseen_y
    random, y = np.random.default_rng(0), problem.y
    known = np.flatnonzero(problem.row_weights)
    rows = np.tile(random.choice(known, (N_UNSEEN, 1)), 3)
    for label in range(problem.n_classes):
        is_in = y[rows[:, 0]] == label
        rows[is_in, 1:] = random.choice(known[y[known] == label], (is_in.sum(), 2))
    shares, starts = np.tile([1, 0.5, -0.5], N_UNSEEN), 3 * np.arange(N_UNSEEN + 1)
    mixing = sparse.csr_array((shares, rows.ravel(), starts), (N_UNSEEN, len(y)))
    return (mixing @ problem.X).astype(problem.X.dtype), y[rows[:, 0]]


def best_classes(X, reference, rougher):
    """Of each row, or `UNDECIDED` if the lead is within the reference's own error.

    That is at most twice its distance from the `rougher` iterate before it.
    """
    g, rough = (X @ model.coef.T + model.intercept for model in (reference, rougher))
    terms = 1 + abs(X) @ abs(reference.coef.T) + abs(reference.intercept)
    errors = ROUNDING * terms.max(1) + 2 * abs(g - rough).max(1)
    if g.shape[1] == 1:
        g = np.c_[-g, g]
    second, first = np.sort(g, axis=1)[:, -2:].T
    return np.where(first - second > 2 * errors, g.argmax(1), UNDECIDED)


def disagreement(predicted, best):
    """The share of all rows on which the optimum is decided, and says otherwise."""
    return float(np.mean((best != UNDECIDED) & (predicted != best)))


def accuracy_deficit(predicted, X, y, reference):
    """How far the accuracy is below the optimum's, beyond two standard errors."""
    g = X @ reference.coef.T + reference.intercept
    best = g.argmax(1) if g.shape[1] > 1 else g[:, 0] > 0
    differences = 1.0 * (best == y) - (predicted == y)
    return float(differences.mean() - 2 * differences.std() / np.sqrt(len(y)))
