"""Calibrate held-out linear scores to log odds, for one model or a weighted sum.

Scores have shape (n_classes, n_rows). Each fit is a maximum a posteriori estimate. The
sample weights set the strength of the data against the prior, so they must sum to the
effective number of independent rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize

LEAST_PROBABILITY = 1e-15
"""A floor on probabilities, which bounds the loss of any row, as in `log_loss`."""
OF_LOG_ODDS, OF_OTHER_SCORES = 0.5, 1.0
"""Standard deviations of the prior on the logarithm of the scale: for scores that
should already be log odds, and for others, whose scale is only a guess."""
_TOLERANCE, _MAX_STEPS = 1e-3, 50
_RIDGE = 1.0
"""The strength of the L2 penalty that shrinks a blend's parameters towards the
prior."""


class Calibration(NamedTuple):
    """The map from linear scores g to the log odds scale · g + offsets."""

    scale: float = 1.0
    offsets: Any = 0.0
    """One offset for each of the model's scores."""

    def of_coef(self, coef: ndarray) -> ndarray:
        coef = self.scale * coef
        coef[-1] += self.offsets
        return coef


def fit_scale(
    scores: ndarray, direction: ndarray, labels: ndarray, weights: ndarray, sd: float
) -> tuple[float, float]:
    """Return the most probable a and c in softmax(a · scores + c · direction).

    log a and c have normal priors with mean 0 and standard deviations `sd` and 1. This
    is the scaling of Platt (1999) or, if `direction` is zero, the temperature scaling
    of Guo, Pleiss, Sun and Weinberger (2017). It is fitted by Fisher scoring.
    """
    own = labels, np.arange(len(labels))
    scores, precisions = scores - scores.max(0), np.array([sd**-2, 1.0])
    point, step, lowest = np.zeros(2), np.zeros(2), math.inf
    for _ in range(_MAX_STEPS):
        a = math.exp(point[0])
        p = a * scores
        p += point[1] * direction[:, None]
        np.exp(p, out=p)
        p /= p.sum(0)
        chances = p[own] + LEAST_PROBABILITY
        value = precisions @ point**2 / 2 - weights @ np.log(chances)
        if value <= lowest:
            counted, along = weights * p[own] / chances, direction @ p
            squares = direction**2 @ p
            p *= scores
            means = np.array([a * p.sum(0), along])
            cross = a * direction @ p @ counted
            moment = a * a * np.einsum("ij,ij->j", p, scores) @ counted
            hessian = np.array([[moment, cross], [cross, squares @ counted]])
            hessian += np.diag(precisions) - (means * counted) @ means.T
            gradient = means @ counted
            gradient -= a * scores[own] @ counted, direction[labels] @ counted
            step = np.linalg.solve(hessian, gradient + precisions * point)
            step /= max(1, abs(step).max())
            lowest, point = value, point - step
        else:
            step /= 2
            point += step
        if abs(step).max() < _TOLERANCE:
            break
    return math.exp(point[0]), float(point[1])


class BlendPrior(NamedTuple):
    """The prior of a blend. Without data, it gives unscaled logistic regression."""

    weights: ndarray
    """The prior mean of each member's weight, followed by 0 for the offset."""
    covariance: ndarray
    """The covariance of the members' scores, divided by the blend's target variance."""
    are_excluded: list[bool]
    """Whether each member's weight must be zero."""


def fit_stacking(
    members: ndarray,
    offsets: ndarray,
    labels: ndarray,
    weights: ndarray,
    q: float,
    prior: BlendPrior,
    start: ndarray,
) -> ndarray:
    """Fit w and c in Σ w_m · (members_m - offsets) + (1 + c) · offsets.

    They minimise the generalised cross-entropy (1 - p^q) / q of that sum, which is the
    log-loss at q = 0, plus the penalty from the `prior`. The w are non-negative, as in
    the stacked regressions of Breiman (1996). The result is w followed by c.
    """
    flat = members.reshape(len(members), -1)
    own = np.vstack([members[:, labels, np.arange(len(labels))], offsets[labels]])

    def objective(point: ndarray) -> tuple[float, ndarray]:
        w = np.append(point[:-1], 1 + point[-1] - point[:-1].sum())
        terms = (w[:-1] @ flat).reshape(members.shape[1:])
        terms += w[-1] * offsets[:, None]
        tops = terms.max(0)
        terms -= tops
        sums = np.exp(terms, out=terms).sum(0)
        exact = np.exp(w @ own - tops) / sums
        chances = exact + LEAST_PROBABILITY
        losses = (1 - chances**q) / q if q else -np.log(chances)
        derivatives = weights * exact * chances ** (q - 1)
        terms *= derivatives / sums
        gradient = np.append(flat @ terms.ravel(), offsets @ terms.sum(1))
        gradient -= own @ derivatives
        gradient[:-1] -= gradient[-1]

        change, product = point - prior.weights, prior.covariance @ w[:-1]
        variance = w[:-1] @ product + LEAST_PROBABILITY
        z = math.log(variance) / (2 * OF_LOG_ODDS)
        gradient[:-1] += z / OF_LOG_ODDS * product / variance
        value = weights @ losses + _RIDGE * change @ change + z**2 / 2
        return value, gradient + 2 * _RIDGE * change

    bounds = [(0, 0 if each else None) for each in prior.are_excluded] + [(None, None)]
    options = {"ftol": 1e-5}
    return minimize(objective, start, jac=True, bounds=bounds, options=options).x
