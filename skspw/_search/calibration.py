"""Turn held-out linear scores into log odds, alone or as a weighted sum of several.

Scores have the shape (n_classes, n_rows). The rows' weights compete with priors, so
they must add up to the number of rows that the evidence is worth.
"""

import math

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize

LEAST_PROBABILITY = 1e-15
"""As in `log_loss`, a row counts as no more wrong than this, however far out it is."""
_PRIOR_SHARPNESS = 7.0
"""The scale of a half-normal prior on the typical margin in log odds. Without it, the
temperature is zero if no row is wrong."""
_FIRST_SHARPNESS, _LEAST_SHARPNESS = 2.0, 1e-4
_TOLERANCE, _MAX_STEPS = 1e-3, 50
_RIDGE = 1.0
"""It spreads the weight over members that are about as good, which averages errors."""


def fit_temperature(scores: ndarray, labels: ndarray, weights: ndarray) -> float:
    """Find the most probable T in softmax(scores / T), by safeguarded Newton steps.

    This is the temperature scaling of Guo, Pleiss, Sun and Weinberger (2017).
    """
    scores = scores - scores.max(0)
    margin = _typical_margin(scores, weights)
    scores /= margin
    own = scores[labels, np.arange(len(labels))]
    low, sharpness, high = 0.0, _FIRST_SHARPNESS, math.inf
    for _ in range(_MAX_STEPS):
        terms = np.exp(sharpness * scores)
        sums = terms.sum(0)
        chances = np.exp(sharpness * own) / sums
        counted = weights * chances / (chances + LEAST_PROBABILITY)
        terms *= scores
        means = terms.sum(0) / sums
        variances = np.einsum("ij,ij->j", terms, scores) / sums - means**2
        slope = counted @ (means - own) + sharpness / _PRIOR_SHARPNESS**2
        step = slope / (counted @ variances + 1 / _PRIOR_SHARPNESS**2)
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        last, sharpness = (
            sharpness,
            min(max(sharpness - step, sharpness / 4), 4 * sharpness),
        )
        if not low <= sharpness <= high:
            sharpness = math.sqrt(low * high)
        if abs(sharpness - last) < _TOLERANCE * last or sharpness < _LEAST_SHARPNESS:
            break
    return float(margin / sharpness)


def fit_stacking(
    members: ndarray,
    offsets: ndarray,
    labels: ndarray,
    weights: ndarray,
    q: float,
    start: ndarray,
) -> ndarray:
    """Weigh the `members`' log odds, and then `offsets` for the classes, in one sum.

    The weights minimise the generalised cross-entropy (1 - p^q) / q of that sum, which
    at q = 0 is the log-loss, plus a ridge. Those of the members are not negative, as in
    the stacked regressions of Breiman (1996).
    """
    flat = members.reshape(len(members), -1)
    own = np.vstack([members[:, labels, np.arange(len(labels))], offsets[labels]])

    def objective(w: ndarray) -> tuple[float, ndarray]:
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
        gradient = (
            np.append(flat @ terms.ravel(), offsets @ terms.sum(1)) - own @ slopes
        )
        return weights @ losses + _RIDGE * w @ w, gradient + 2 * _RIDGE * w

    bounds = [(0, None)] * len(members) + [(None, None)]
    options = {"ftol": 1e-5}
    return minimize(objective, start, jac=True, bounds=bounds, options=options).x


def _typical_margin(scores: ndarray, weights: ndarray) -> float:
    """Give the median lead over the runner-up, as outliers would set a mean."""
    margins = -np.where(scores < 0, scores, -np.inf).max(0)
    order = np.argsort(margins)[: np.isfinite(margins).sum()]
    if not len(order):
        return 1.0
    totals = weights[order].cumsum()
    # The factor keeps rounding from settling an even split.
    return float(margins[order[totals.searchsorted(0.499999 * totals[-1])]])
