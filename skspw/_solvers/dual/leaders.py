"""The convex majoriser of a shared loss, in which each row's top two classes are fixed.

Fix two classes for a row, the *leader* and the *second*. Every other class is compared
with the leader, and the leader with the second. The result is convex, lies above the
shared loss, and equals it wherever those two classes have the highest scores.
Minimising it and reselecting the classes is the concave-convex procedure of Yuille and
Rangarajan (2003). All rows are updated at once, between sweeps. Within a sweep, each
change would add noise to the scores, and so cause further changes.
"""

import numpy as np
import torch
from numpy import ndarray

from ..._engines.kernels.layout import LABEL, LOSS
from ..._losses import Margin
from ..._rows.base import Block
from .variables import DualVariables, RowStates

_OF_LEADER, _OF_SECOND = 2, 3
"""The positions of two terms among the dual variables of `SharedPiecewiseStep`."""


def update_leaders(
    duals: DualVariables, margin: Margin, scale: float, max_error: float
) -> bool:
    """Fit the majoriser to the current weights, and return whether it has changed.

    `scale` multiplies the weights. The majoriser may stay up to `max_error` above the
    objective there. This leaves nearly tied rows alone, whose dual variables would be
    disturbed for no benefit.
    """
    rows = duals.rows
    # A row whose label wins by a clear margin has less than half the loss of a tie.
    half_tie = float(margin(torch.zeros((), device="cpu")))
    may_change = (rows.states[:, LOSS] > half_tie) | (rows.leaders[:, 0] != 0)
    candidates = np.flatnonzero(may_change)
    if not len(candidates):
        return False
    scores = scale * _scores(duals, rows.block.take(rows.block.index[candidates]))
    labels = rows.states[candidates, LABEL, None].astype(np.intp)
    old = labels + rows.leaders[candidates].astype(np.intp)
    at, leaders, gaps, errors = _outdated_rows(margin, scores, labels, old)
    positions = candidates[at]

    errors = rows.sample_weight[positions] * errors
    order = np.argsort(errors, kind="stable")
    changed = order[np.cumsum(errors[order]) > max_error]
    slopes = margin.slope(torch.from_numpy(gaps[changed])).numpy()
    _set_leaders(rows, positions[changed], leaders[changed], slopes)
    return bool(len(changed))


def _scores(duals: DualVariables, block: Block) -> ndarray:
    """Compute the scores of a block's rows, of shape (n_rows, n_classes)."""
    W, intercept = duals.padded_coef[:-1], duals.coef[-1]
    if len(duals.center):
        parts = [(block.read(rows) - duals.center) @ W for rows in block.chunks()]
    else:
        parts = [block.X[block.index].astype(W.dtype) @ W]
    return np.vstack(parts)[:, : len(intercept)] + intercept


def _outdated_rows(
    margin: Margin, scores: ndarray, labels: ndarray, old: ndarray
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Find the rows whose leading classes are no longer `old`, of shape (n_rows, 2).

    Return their positions, their new leading classes, the second's score minus the
    leader's, and how far the old majoriser is above the loss.
    """
    first, others = scores.argmax(axis=1), scores.copy()
    others[np.arange(len(scores)), first] = -np.inf
    new = np.column_stack([first, others.argmax(axis=1)])
    # The second class has no term while the label leads.
    has_second = (old != labels)[:, 0] | (new != labels)[:, 0]
    at = np.flatnonzero(has_second & (old != new).any(axis=1))
    scores, labels, old, new = scores[at], labels[at], old[at], new[at]
    errors = _other_terms(margin, scores, labels, old)
    errors -= _other_terms(margin, scores, labels, new)
    gaps = np.diff(np.take_along_axis(scores, new, axis=1))[:, 0]
    return at, new, gaps, errors


def _other_terms(
    margin: Margin, scores: ndarray, labels: ndarray, leaders: ndarray
) -> ndarray:
    """Sum each row's terms for the classes other than its label, given its leaders."""
    classes = np.arange(scores.shape[1])
    first, second = np.take_along_axis(scores, leaders, axis=1).T[..., None]
    margins = np.where(classes == leaders[:, :1], second, first) - scores
    terms = margin(torch.from_numpy(margins)).numpy()
    return terms.sum(axis=1, where=classes != labels)


def _set_leaders(
    rows: RowStates, positions: ndarray, leaders: ndarray, slopes: ndarray
) -> None:
    """Change some rows' leading classes, without changing the weights.

    The sum of the dual variables of the leader's and the second's terms is split again.
    If either term started from the other's values, its first step would throw the
    scores far off. `slopes` holds the derivatives of the margin loss in the second's
    term.
    """
    labels = rows.states[positions, LABEL, None].astype(np.intp)
    rows.leaders[positions] = leaders - labels
    both = rows.values[positions, _OF_LEADER] + rows.values[positions, _OF_SECOND]
    alphas = -slopes[:, None] * (leaders[:, :1] != labels)
    # Only the second's term can now raise the label's score, so it takes over the
    # label's existing dual variable.
    on_label = -np.take_along_axis(both, labels, axis=1)
    alphas = np.where(leaders[:, 1:] == labels, on_label.clip(0, alphas), alphas)
    of_second = np.zeros_like(both)
    np.put_along_axis(of_second, leaders, np.hstack([alphas, -alphas]), axis=1)
    rows.values[positions, _OF_LEADER] = both - of_second
    rows.values[positions, _OF_SECOND] = of_second
