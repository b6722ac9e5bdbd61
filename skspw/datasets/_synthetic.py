"""Labels from a linear model, as in the experiments of Zhang and Agarwal (2020)."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import RandomState
from sklearn.utils import check_random_state

from .._validation.params import is_count, require

_MIN_CLASS_FRACTION = 0.05


def make_linear_disk(
    n_samples: int = 10_000, *, return_coef: bool = False, random_state: Any = 0
) -> tuple[ndarray, ...]:
    """Generate points in a disk, in four linearly separable classes.

    The disk has radius 0.5 and centre (0.3, -0.1), and the intercepts are (0.2, 0.1,
    -0.1, -0.2). The weights are random unit vectors, redrawn until each class covers
    about 5% of the disk or more.

    Parameters
    ----------
    n_samples : int, default=10000
        The number of samples.
    return_coef : bool, default=False
        Whether to also return the weights and intercepts of the true model.
    random_state : int, RandomState or None, default=0
        Controls both the true model and the samples. A different seed gives a
        different problem, so split one data set to get test data.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)
    coef : ndarray of shape (4, 2)
        Returned only if `return_coef=True`.
    intercept : ndarray of shape (4,)
        Returned only if `return_coef=True`.
    """
    random = _check(n_samples, random_state)
    probe, intercept = _disk(random, 2000), np.array([0.2, 0.1, -0.1, -0.2])
    while True:
        coef = _unit_vectors(random, 4, 2)
        counts = np.bincount((probe @ coef.T + intercept).argmax(1), minlength=4)
        if counts.min() >= _MIN_CLASS_FRACTION * len(probe):
            return _labelled(_disk(random, n_samples), coef, intercept, return_coef)


def make_linear_cube(
    n_samples: int = 10_000, *, return_coef: bool = False, random_state: Any = 0
) -> tuple[ndarray, ...]:
    """Generate points in [-1, 1]¹⁰⁰, in ten linearly separable classes.

    The weights are random unit vectors, and the intercepts are zero.

    Parameters
    ----------
    n_samples : int, default=10000
        The number of samples.
    return_coef : bool, default=False
        Whether to also return the weights and intercepts of the true model.
    random_state : int, RandomState or None, default=0
        Controls both the true model and the samples. A different seed gives a
        different problem, so split one data set to get test data.

    Returns
    -------
    X : ndarray of shape (n_samples, 100)
    y : ndarray of shape (n_samples,)
    coef : ndarray of shape (10, 100)
        Returned only if `return_coef=True`.
    intercept : ndarray of shape (10,)
        Returned only if `return_coef=True`.
    """
    random = _check(n_samples, random_state)
    coef = _unit_vectors(random, 10, 100)
    X = random.uniform(-1, 1, (n_samples, 100))
    return _labelled(X, coef, np.zeros(10), return_coef)


def _check(n_samples: int, random_state: Any) -> RandomState:
    require(is_count(n_samples), "n_samples", n_samples, "an integer >= 1")
    return check_random_state(random_state)


def _disk(random: RandomState, n_samples: int) -> ndarray:
    area, turn = random.uniform(size=(n_samples, 2)).T
    points = 0.3 - 0.1j + 0.5 * np.sqrt(area) * np.exp(2j * np.pi * turn)
    return np.column_stack([points.real, points.imag])


def _unit_vectors(random: RandomState, n_vectors: int, n_features: int) -> ndarray:
    vectors = random.standard_normal((n_vectors, n_features))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _labelled(
    X: ndarray, coef: ndarray, intercept: ndarray, return_coef: bool
) -> tuple[ndarray, ...]:
    y = (X @ coef.T + intercept).argmax(1)
    return (X, y, coef, intercept) if return_coef else (X, y)
