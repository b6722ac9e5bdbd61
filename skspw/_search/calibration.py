"""Probabilities from any linear scores: (1 - ε) softmax(g / T) + ε / n.

T puts the scores on the scale of log-odds. ε is for the rows that a robust loss has
given up on, which would otherwise force T up for all. Neither changes the argmax.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize
from scipy.special import log_softmax

_START = np.log(1.5), np.sqrt(0.01)
_BOUNDS = (np.log(1e-4), np.log(1e3)), (np.sqrt(1e-9), np.sqrt(0.9))
"""For the log of the sharpness, which is the typical lead over T, and for √ε. In
these the curvature is about even."""
_PRIOR_SHARPNESS = 30.0
"""The scale of a half-normal prior. Without it, T is zero if no row is wrong."""
_PRIOR_SURPRISES = 0.2
"""The rows that are taken to have been hopelessly wrong, beyond those seen."""
_TOLERANCES = {"ftol": 1e-7, "gtol": 3e-3}


class Calibration(NamedTuple):
    temperature: float
    smoothing: float

    def log_probabilities(self, g: ndarray) -> ndarray:
        """In float64, so that scores which differ do not tie."""
        sharp = log_softmax(_by_class(g).T / self.temperature, axis=1)
        with np.errstate(divide="ignore"):
            floor = np.log(self.smoothing / sharp.shape[1])
        return np.logaddexp(np.log1p(-self.smoothing) + sharp, floor)


def calibrate(
    g: ndarray, labels: ndarray, weights: ndarray
) -> tuple[Calibration, float]:
    """The most probable T and ε for held-out scores, and the Brier score with them.

    `weights` must be on the scale of counts, as they compete with the priors.
    """
    scores, total = _by_class(g), weights.sum()
    scores -= scores.max(0)
    shares = weights / total
    lead = _typical_lead(scores, weights)
    scores /= lead
    own, n_classes = scores[labels, np.arange(len(labels))], len(scores)
    powers = np.empty_like(scores)

    def objective(point: ndarray) -> tuple[float, ndarray]:
        sharpness, smoothing = np.exp(point[0]), point[1] ** 2
        np.exp(np.multiply(sharpness, scores, out=powers), out=powers)
        sums = powers.sum(0)
        expected = np.einsum("ij,ij->j", powers, scores) / sums
        sharp = (1 - smoothing) * np.exp(sharpness * own) / sums
        chances = sharp + smoothing / n_classes
        trusted = shares * sharp / chances
        prior = (sharpness / _PRIOR_SHARPNESS) ** 2 / total
        value = prior / 2 - shares @ np.log(chances)
        value -= _PRIOR_SURPRISES / total * np.log(smoothing)
        by_sharpness = prior - sharpness * trusted @ (own - expected)
        by_log = trusted.sum() / (1 - smoothing) - 1 - _PRIOR_SURPRISES / total
        # The logarithm makes the tolerance relative, however small the loss.
        return np.log(value), np.array([by_sharpness, 2 * by_log / point[1]]) / value

    point = minimize(objective, _START, jac=True, bounds=_BOUNDS, options=_TOLERANCES).x
    sharpness, smoothing = float(np.exp(point[0])), float(point[1] ** 2)

    errors = np.exp(np.multiply(sharpness, scores, out=powers), out=powers)
    errors *= (1 - smoothing) / errors.sum(0)
    errors += smoothing / n_classes
    errors[labels, np.arange(len(labels))] -= 1
    brier = float(shares @ np.einsum("ij,ij->j", errors, errors))
    return Calibration(lead / sharpness, smoothing), brier


def _typical_lead(scores: ndarray, weights: ndarray) -> float:
    """The median, over the runner-up: outliers and hopeless classes set any mean."""
    leads = -np.where(scores < 0, scores, -np.inf).max(0)
    order = np.argsort(leads)[: np.isfinite(leads).sum()]
    if not len(order):
        return 1.0
    totals = weights[order].cumsum()
    return float(leads[order[totals.searchsorted(totals[-1] / 2)]])


def _by_class(g: ndarray) -> ndarray:
    """A float64 copy with a row for each class. A single score is that of class 1."""
    if g.shape[1] == 1:
        return np.vstack([np.zeros(len(g)), g.T])
    return np.array(g.T, np.float64, order="C")
