"""Calibration and the ψ-transform (Bartlett, Jordan and McAuliffe, 2006)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from ._risk import optimal_risk
from ._validation import ArrayFunction, Phi, check_range

_GRID = np.linspace(0, 1, 1001)
_ROUNDING = 1e-14
_N_BISECTIONS = 30


def is_calibrated(phi: Phi) -> bool:
    """Return whether a margin loss is classification-calibrated.

    That means H(η) < H⁻(η) for every η ≠ 1/2, with H and H⁻ as in `optimal_risk`: a
    score of the wrong sign always has a higher risk than the best score.

    Parameters
    ----------
    phi : str or callable
        The margin loss, as in `conditional_risk`. It need not be convex.

    Returns
    -------
    calibrated : bool

    Notes
    -----
    The result is numerical evidence, not a proof. The condition is tested where
    `|2η - 1|` is 1e-4 or a multiple of 1e-3, so a failure only between those points or
    nearer to η = 1/2 is missed. A gap below 1e-14 times H⁻ is treated as rounding
    error, so a very flat calibrated loss is rejected. The limitations of
    `optimal_risk` also apply.

    Examples
    --------
    >>> is_calibrated("hinge"), is_calibrated(lambda z: np.maximum(0, -z))
    (True, False)
    """
    return bool((_gap(phi, np.r_[1e-4, _GRID[1:]]) > 0).all())


def psi_transform(phi: Phi, t: ArrayLike) -> np.ndarray | float:
    """Return the ψ-transform of a margin loss, which links its regret to 0-1 regret.

    ψ(t) is the convex envelope of H⁻((1 + t) / 2) - H((1 + t) / 2). For any scoring
    function and any distribution, ψ(0-1 regret) <= φ-regret.

    Parameters
    ----------
    phi : str or callable
        The margin loss, as in `conditional_risk`. It need not be convex.
    t : array-like in [0, 1]
        The 0-1 regret.

    Returns
    -------
    psi : float or ndarray

    Notes
    -----
    Where H⁻ - H is not convex, which happens only for a non-convex φ, the envelope is
    interpolated on a grid of step 1e-3. It can then be too high by up to that step
    times its derivative.

    Examples
    --------
    >>> psi_transform("squared", [0.1, 0.5]).round(6)
    array([0.01, 0.25])
    """
    t = check_range(t, "t", 0, 1)
    return _psi(phi)(t)[()]


def regret_bound(phi: Phi, surrogate_regret: ArrayLike) -> np.ndarray | float:
    """Return the largest 0-1 regret t in [0, 1] with ψ(t) <= `surrogate_regret`.

    Parameters
    ----------
    phi : str or callable
        The margin loss, as in `conditional_risk`. If it is not calibrated, the
        bound still holds, but does not tend to 0.
    surrogate_regret : array-like, non-negative
        The expected φ-loss minus the lowest that *any* function achieves.

    Returns
    -------
    bound : float or ndarray
        A bound on the error rate minus the Bayes error.

    Examples
    --------
    >>> regret_bound("squared", [0.01, 4.0]).round(6)
    array([0.1, 1. ])
    """
    regret = check_range(surrogate_regret, "surrogate_regret", 0)
    psi = _psi(phi)
    # Bisecting from above keeps the result an upper bound.
    bound = np.ones_like(regret)
    for step in 0.5 ** np.arange(1, _N_BISECTIONS + 1):
        bound = np.where(psi(bound - step) > regret, bound - step, bound)
    return bound[()]


def _gap(phi: Phi, t: np.ndarray) -> np.ndarray:
    """Compute H⁻ - H at η = (1 + t) / 2, with rounding noise set to zero."""
    eta = (1 + t) / 2
    wrong = optimal_risk(phi, eta, wrong_sign=True)
    if not np.isfinite(wrong).all():
        raise ValueError("phi must be finite at 0.")
    gap = wrong - optimal_risk(phi, eta)
    return np.where(gap > _ROUNDING * wrong, gap, 0)


def _psi(phi: Phi) -> ArrayFunction:
    # The slopes of a convex envelope are the isotonic regression of the slopes.
    rises = isotonic_regression(np.diff(_gap(phi, _GRID))).x
    envelope = np.r_[0, rises.cumsum()]
    # Where the gap is convex it lies below the chords, and is exact off the grid.
    return lambda t: np.minimum(np.interp(t, _GRID, envelope), _gap(phi, t))
