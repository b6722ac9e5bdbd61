"""An active-set method for proximal Newton's subproblem: a quadratic plus the penalty.

Each round takes Newton's step on a `Face`, where the penalty is smooth. A group that
reaches zero on the way, or a weight that reaches a bound, is constrained to stay there,
as in Lawson and Hanson's NNLS. To cut all those off at the end would ruin the step
wherever two columns are alike.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from ..._problem.linalg import cholesky, diagonals
from .face import Constraint, Face
from .method import Evaluation
from .terms import Terms

_MAX_ROUNDS = 6
"""Later rounds add less than a step from a fresh Hessian does."""
_SMALL_DECREASE = 0.05
"""A round that adds a smaller share to the decrease is the last."""
_RIDGE = 1e-14
"""The share of the diagonal that is lost in rounding."""
_ROUNDING = 1e-15
"""A pivot that has shrunk by this factor has no digits left."""


def solve_subproblem(
    hessian: ndarray, start: Evaluation, terms: Terms
) -> tuple[ndarray, float]:
    """Give the vector at which the model around `start` is least, and the decrease."""
    vector, gradient, total = start.vector, start.gradient, 0.0
    is_face_solved = False
    for _ in range(_MAX_ROUNDS):
        face = Face(vector, gradient, terms)
        if not len(face.entries) or (is_face_solved and not face.is_growing):
            break
        for target, is_minimum in _targets(face, hessian):
            step = target - vector
            change = hessian @ step
            decrease = terms.value(vector) - terms.value(target)
            decrease -= step @ (gradient + change / 2)
            if decrease > 0:
                vector, gradient = target, gradient + change
                total += decrease
                is_last = is_minimum and decrease < _SMALL_DECREASE * total
                # The norm of several weights is not quadratic, even on a face.
                is_face_solved = is_minimum and terms.groups.are_single
                break
        else:
            break
        if is_last:
            break
    return vector, total


def _targets(face: Face, hessian: ndarray) -> Iterator[tuple[ndarray, bool]]:
    """Yield the face's minimum and then, against rounding, its first constraint.

    Each comes with whether it is the minimum.
    """
    matrix, linear = face.quadratic(hessian)
    scale = 1 / np.sqrt(matrix.diagonal())  # An infinite diagonal keeps an axis still.
    matrix *= scale
    matrix *= scale[:, None]
    diagonals(matrix)[:] = 1
    root = cholesky(matrix, _RIDGE)
    goal = scale * lapack.dpotrs(root, -scale * linear, lower=True)[0]
    active, position = _ActiveConstraints(root, matrix, scale), np.zeros(len(goal))
    is_met, first_stop = np.zeros(len(face.slacks(position)), bool), None
    while len(crossing := np.flatnonzero(~is_met & ((there := face.slacks(goal)) < 0))):
        here = face.slacks(position)[crossing].clip(0)
        shares = here / (here - there[crossing])
        position += shares.min() * (goal - position)
        if first_stop is None and position.any():
            first_stop = position.copy()
        met = crossing[shares.argmin()]
        is_met[met] = True
        # Within one group, a constraint can follow from those before it.
        is_sound = [active.add(goal, each) for each in face.constraints(met)]
        if not (all(is_sound) or face.count_in_group(met, is_met) > 1):
            goal = position
            break
    yield face.target(goal, is_met), True
    if first_stop is not None:
        yield face.target(first_stop, np.zeros_like(is_met)), False


class _ActiveConstraints:
    """The inverse of a matrix in the directions still free, by Schur complements."""

    def __init__(self, root: ndarray, space: ndarray, scale: ndarray) -> None:
        """`root` factorises the matrix with its rows and columns times `scale`."""
        self._root, self._scale, self._removed, self._count = root, scale, space, 0

    def add(self, minimum: ndarray, constraint: Constraint) -> bool:
        """Move the `minimum` onto one more constraint, unless rounding forbids it."""
        axes, normal, value = constraint
        removed, own = self._removed[: self._count], normal @ self._inverse[axes]
        column = own - removed[:, axes] @ normal @ removed
        pivot = column[axes] @ normal
        if not pivot > _ROUNDING * (own[axes] @ normal) or len(removed) == len(own):
            return False
        minimum += (value - minimum[axes] @ normal) / pivot * column
        self._removed[self._count] = column / np.sqrt(pivot)
        self._count += 1
        return True

    @cached_property
    def _inverse(self) -> ndarray:  # Most steps need none.
        inverse = np.tril(lapack.dpotri(self._root, lower=True, overwrite_c=True)[0])
        inverse += np.tril(inverse, -1).T
        inverse *= self._scale
        inverse *= self._scale[:, None]
        return inverse
