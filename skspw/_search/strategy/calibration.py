"""Turn held-out linear scores into log odds, alone or as a weighted sum of several.

Scores have the shape (n_classes, n_rows). Each fit maximises a posterior. The rows'
weights compete with its priors, so they must add up to the number of independent rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize

LEAST_PROBABILITY = 1e-15
"""As in `log_loss`, a row counts as no more wrong than this, however far out it is."""
OF_LOG_ODDS, OF_OTHER_SCORES = 0.5, 1.0
"""Standard deviations of the prior on the logarithm of a scale: where logistic
regression gives its centre, and where that is only a guess."""
_TOLERANCE, _MAX_STEPS = 1e-3, 50
_RIDGE = 1.0
"""The strength with which a blend's weights and offset are drawn to the prior's."""


class Calibration(NamedTuple):
    """The map from linear scores g to the log odds scale · g + offsets."""

    scale: float = 1.0
    offsets: Any = 0.0
    """One for each of a model's scores."""

    def of_coef(self, coef: ndarray) -> ndarray:
        coef = self.scale * coef
        coef[-1] += self.offsets
        return coef


def fit_scale(
    scores: ndarray, direction: ndarray, labels: ndarray, weights: ndarray, sd: float
) -> tuple[float, float]:
    """Find the most probable a and c in softmax(a · scores + c · direction).

    The priors of log a and c are normal around 0, with deviations `sd` and 1. This is
    the scaling of Platt (1999), or with a `direction` of zeros the temperature scaling
    of Guo, Pleiss, Sun and Weinberger (2017). It takes Fisher scoring steps.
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
    """What a blend is without evidence: logistic regression at its own scale."""

    weights: ndarray
    """Those of the members, followed by 0 for the offset."""
    covariance: ndarray
    """Of the members' scores, over the variance that the blend's should have."""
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
    """Find w and c in Σ w_m · (members_m - offsets) + (1 + c) · offsets.

    They minimise the generalised cross-entropy (1 - p^q) / q of that sum, which at
    q = 0 is the log-loss, plus the `prior`. The w are not negative, as in the stacked
    regressions of Breiman (1996). The result is w followed by c.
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
        slopes = weights * exact * chances ** (q - 1)
        terms *= slopes / sums
        gradient = np.append(flat @ terms.ravel(), offsets @ terms.sum(1))
        gradient -= own @ slopes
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
