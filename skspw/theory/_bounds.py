"""Bounds from the VC dimension, for empirical and structural risk minimisation."""

import numpy as np
from numpy.typing import ArrayLike

from ._validation import check_range

_LOG_2E = np.log(2) + 1


def vc_bound(
    vc_dim: ArrayLike, n_samples: ArrayLike, epsilon: ArrayLike
) -> np.ndarray | float:
    """Return the VC bound on the probability of an estimation error of at least ε.

    The bound is min(1, 4 (2em/d)^d exp(-mε²/32)). It holds for every distribution, for
    the classifier with the fewest training errors in its hypothesis class. The
    arguments are broadcast together.

    Parameters
    ----------
    vc_dim : array-like, at least 1
        The VC dimension d of the class.
    n_samples : array-like, at least 1
        The sample size m. Below d the formula does not apply, and the bound is 1.
    epsilon : array-like in [0, 1]
        The estimation error ε: the excess over the lowest error rate in the class.

    Returns
    -------
    probability : float or ndarray

    Examples
    --------
    >>> vc_bound(3, [1_000, 130_000], 0.1).round(2)
    array([1.  , 0.12])
    """
    d, m = check_range(vc_dim, "vc_dim", 1), check_range(n_samples, "n_samples", 1)
    epsilon = check_range(epsilon, "epsilon", 0, 1)
    log_bound = np.log(4) + d * (_LOG_2E + np.log(m / d)) - m * epsilon**2 / 32
    return np.where(m < d, 1, np.exp(np.minimum(log_bound, 0)))[()]


def srm_penalty(
    vc_dim: ArrayLike, n_samples: ArrayLike, index: ArrayLike
) -> np.ndarray | float:
    """Return the structural risk minimisation penalty of Lugosi and Zeger (1996).

    The penalty is sqrt((8 d ln(2em) + i) / m). Among nested hypothesis classes,
    structural risk minimisation picks the one that minimises the sum of its lowest
    training error rate and this penalty. The arguments are broadcast together.

    Parameters
    ----------
    vc_dim : array-like, at least 1
        The VC dimension d of the class.
    n_samples : array-like, at least 1
        The sample size m.
    index : array-like, at least 1
        The position i of the class in the sequence, counted from 1.

    Returns
    -------
    penalty : float or ndarray

    Examples
    --------
    >>> srm_penalty([2, 3], 10_000, [1, 2]).round(2)
    array([0.13, 0.16])
    """
    d, m = check_range(vc_dim, "vc_dim", 1), check_range(n_samples, "n_samples", 1)
    index = check_range(index, "index", 1)
    return np.sqrt(d / m * 8 * (_LOG_2E + np.log(m)) + index / m)
