"""The conditional risk of a margin loss, and its infimum over the score."""

import numpy as np
from numpy.typing import ArrayLike

from ._validation import ArrayFunction, Phi, check_phi, check_range

# The grid of scores. Neighbours are 1% apart, so the scale of the loss does not matter.
_SCORES = np.r_[0, np.geomspace(1e-9, 1e9, 18 * 230 + 1)]
_ZOOM = np.linspace(0, 1, 17)
_N_ZOOMS = 15  # Each refines the grid eightfold, from 1% down to rounding error.
_BLOCK_SIZE = 256


def conditional_risk(phi: Phi, eta: ArrayLike, alpha: ArrayLike) -> np.ndarray | float:
    """Return the expected loss of the score α, L(η, α) = η φ(α) + (1 - η) φ(-α).

    Parameters
    ----------
    phi : str or callable
        "logistic", "hinge", "squared_hinge", "exponential", "squared", or a
        function from a NumPy array of margins to their non-negative losses.
    eta : array-like in [0, 1]
        The probability that the label is +1.
    alpha : array-like
        The score. It is broadcast against `eta`.

    Returns
    -------
    risk : float or ndarray

    Examples
    --------
    >>> float(conditional_risk("hinge", 0.75, 1.0))
    0.5
    """
    eta, alpha = check_range(eta, "eta", 0, 1), check_range(alpha, "alpha")
    return _risk(check_phi(phi), eta, alpha)[()]


def optimal_risk(
    phi: Phi, eta: ArrayLike, *, wrong_sign: bool = False
) -> np.ndarray | float:
    """Return H(η), the infimum of `conditional_risk` over the score α.

    Parameters
    ----------
    phi : str or callable
        The margin loss, as in `conditional_risk`. It need not be convex.
    eta : array-like in [0, 1]
        The probability that the label is +1.
    wrong_sign : bool, default=False
        Whether to return H⁻(η) instead, the infimum over the scores of the wrong sign:
        those with α (2η - 1) <= 0.

    Returns
    -------
    risk : float or ndarray

    Notes
    -----
    The search tries α = 0 and a grid of `1e-9 <= |α| <= 1e9` in steps of 1%, then
    refines the best point of each sign. It can miss a minimum narrower than a step, the
    lower of two nearly equal minima, and anything beyond the grid.

    Examples
    --------
    >>> optimal_risk("squared", [0.5, 0.9]).round(6)
    array([1.  , 0.36])
    """
    loss, eta = check_phi(phi), check_range(eta, "eta", 0, 1)
    # L(η, -α) = L(1 - η, α), so negative scores need no search of their own.
    risk = _infimum(loss, np.minimum(eta, 1 - eta))
    if not wrong_sign:
        risk = np.minimum(risk, _infimum(loss, np.maximum(eta, 1 - eta)))
    return risk[()]


def _risk(phi: ArrayFunction, eta: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    # A label that never occurs costs nothing, even where its loss is infinite.
    positive = eta * np.where(eta > 0, phi(alpha), 0)
    return positive + (1 - eta) * np.where(eta < 1, phi(-alpha), 0)


def _infimum(phi: ArrayFunction, eta: np.ndarray) -> np.ndarray:
    """Find the infimum of L(η, α) over α >= 0, in blocks to limit memory use."""
    blocks = np.array_split(eta.reshape(-1, 1), eta.size // _BLOCK_SIZE + 1)
    return np.concatenate([_search(phi, block) for block in blocks]).reshape(eta.shape)


def _search(phi: ArrayFunction, eta: np.ndarray) -> np.ndarray:
    alpha, lowest = _SCORES[None], np.full(len(eta), np.inf)
    for _ in range(1 + _N_ZOOMS):
        risk = _risk(phi, eta, alpha)
        lowest = np.minimum(lowest, risk.min(axis=1))
        around = risk.argmin(axis=1, keepdims=True) + np.array([-1, 1])
        ends = np.take_along_axis(alpha, around.clip(0, alpha.shape[1] - 1), axis=1)
        alpha = ends[:, :1] + np.diff(ends) * _ZOOM
    return lowest
