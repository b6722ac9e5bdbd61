"""Exact minimisation of the training mistakes, as a mixed-integer programme."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.utils import check_X_y

_MAX_SAMPLES = 200
_MAX_FEATURES = 20
# The bound on each weight. The solver accepts 1e-6 as the integer 0, which loosens a
# constraint by up to 2e-6 * _MAX_WEIGHT * _MAX_FEATURES. That must stay below the
# margin of 1.
_MAX_WEIGHT = 1e4


@dataclass(frozen=True, eq=False)
class ERMResult:
    """The result of `zero_one_erm`, whose docstring describes the fields."""

    coef: np.ndarray
    intercept: float
    n_errors: int
    optimal: bool


def zero_one_erm(X: ArrayLike, y: ArrayLike, *, time_limit: float = 10.0) -> ERMResult:
    """Find the linear classifier with the fewest training mistakes, for small samples.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        At most 200 samples and 20 features. The problem is NP-hard, and the time
        grows quickly with the number of mistakes.
    y : array-like of shape (n_samples,)
        Labels of two classes. The one that sorts last is the positive class.
    time_limit : float, default=10.0
        The time in seconds after which the best classifier found so far is returned.

    Returns
    -------
    result : record
        With these attributes:

        - `coef`, of shape (n_features,), and `intercept`: the positive class is
          predicted where `X @ coef + intercept > 0`.
        - `n_errors`: the number of mistakes of that rule on (X, y).
        - `optimal`: whether the solver proved that no classifier within the bound on
          the weights makes fewer.

    Notes
    -----
    Each feature is rescaled to span [-1, 1]. A sample counts as correct if its margin
    is at least 1, and no weight may exceed 1e4 in absolute value. The search therefore
    covers every hyperplane that is at least 1e-4 away, in those units, from the samples
    that it classifies correctly. It can miss one that passes closer, as when a distant
    outlier squeezes the other samples together.

    Examples
    --------
    >>> result = zero_one_erm([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> result.n_errors, result.optimal
    (1, True)
    """
    features, labels = check_X_y(X, y, dtype=np.float64)
    n_samples, n_features = features.shape
    if n_samples > _MAX_SAMPLES or n_features > _MAX_FEATURES:
        raise ValueError(
            f"zero_one_erm takes at most {_MAX_SAMPLES} samples and {_MAX_FEATURES} "
            f"features; got {n_samples} and {n_features}."
        )
    if len(classes := np.unique(labels)) != 2:
        raise ValueError(f"y must have exactly two classes; got {len(classes)}.")
    if not time_limit > 0:
        raise ValueError(f"time_limit must be positive; got {time_limit!r}.")

    positive = labels == classes[1]
    radius = np.ptp(features, axis=0) / 2
    centre = features.min(axis=0) + radius
    radius[radius == 0] = np.inf  # A constant feature gets the weight 0.
    weights, proved = _solve((features - centre) / radius, positive, time_limit)

    coef = weights[:-1] / radius
    intercept = float(weights[-1] - centre @ coef)
    # Recounting the errors keeps the solver's tolerances out of the result.
    n_errors = int(((features @ coef + intercept > 0) != positive).sum())
    return ERMResult(coef, intercept, n_errors, optimal=n_errors == proved)


def _solve(
    X: np.ndarray, positive: np.ndarray, time_limit: float
) -> tuple[np.ndarray, int | None]:
    """Return the weights (intercept last), and the proven fewest mistakes or None.

    Minimises Σ e_i over e in {0, 1}^m, subject to y_i (w·x_i + b) + M_i e_i >= 1.
    """
    signed = np.where(positive, 1, -1)[:, None] * np.c_[X, np.ones(len(X))]
    # Repeated samples share one variable, so the search skips their permutations.
    signed, counts = np.unique(signed, axis=0, return_counts=True)
    n_samples, n_features = len(signed), X.shape[1]
    limits = _MAX_WEIGHT * np.r_[np.ones(n_features), n_features]
    big_m = 1 + np.abs(signed) @ limits
    costs = np.r_[np.zeros(n_features + 1), counts]
    result = milp(
        costs,
        integrality=costs > 0,
        bounds=Bounds(
            np.r_[-limits, np.zeros(n_samples)], np.r_[limits, np.ones(n_samples)]
        ),
        constraints=LinearConstraint(np.c_[signed, np.diag(big_m)], lb=1),
        options={"time_limit": float(time_limit)},
    )
    if result.x is None or result.fun > min(positive.sum(), (~positive).sum()) + 0.5:
        # Stopped before it matched the classifier that predicts the larger class.
        return np.r_[np.zeros(n_features), 1 if positive.mean() > 0.5 else -1], None
    return result.x[: n_features + 1], round(result.fun) if result.success else None
