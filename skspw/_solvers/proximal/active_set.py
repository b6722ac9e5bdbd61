"""An active-set method for proximal Newton's subproblem: a quadratic plus the penalty.

Each round takes Newton's step on a `Face`, where the penalty is smooth. A group that
reaches zero on the way, or a weight that reaches a bound, is constrained to stay there,
as in Lawson and Hanson's NNLS. Clipping them all at the end instead would ruin the step
whenever two columns are strongly correlated.
"""

from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from ..._problem.linalg import cholesky, diagonals
from .face import Constraint, Face
from .terms import Evaluation, Terms

_MAX_ROUNDS = 6
"""The round limit. Further rounds achieve less than a step with a new Hessian."""
_SMALL_DECREASE = 0.05
"""The rounds stop when one contributes less than this fraction of the total
decrease."""
_RIDGE = 1e-14
"""The ridge added before factorising, relative to the diagonal, to cover rounding."""
_ROUNDING = 1e-15
"""The relative size below which a pivot has no significant digits left."""
_FIRST_DAMPING, _MIN_DAMPING, _MAX_DAMPING = 1e-2, 1e-7, 1e3
_LESS_DAMPING, _MORE_DAMPING, _TARGET_LENGTH = 0.3, 4, 0.6
"""The factor on the damping after a full step, the largest factor after a shortened
step, and the step length that it aims for. Larger changes make the damping oscillate,
and hinge losses then take a third more steps."""


class Damping:
    """The Levenberg-Marquardt damping of proximal Newton.

    Without it, a step overshoots the kinks of rows whose loss is currently flat.
    """

    def __init__(self) -> None:
        self.last, self._next = 0.0, _FIRST_DAMPING
        self.oversampling = 1
        """The multiple of the usual number of rows that the next Hessian samples."""

    def trials(self) -> tuple[float, ...]:
        """Return the dampings to try in turn, until one gives a step."""
        return self._next, 1.0, 1e-4, 0.0

    def update(self, damping: float, length: float, has_kinks: bool) -> None:
        """Adapt the damping to the step length that the line search accepted."""
        self.last = self._next = damping
        if length == 1:
            self._next *= _LESS_DAMPING * (damping > _MIN_DAMPING)
        elif length:
            factor = min(_MORE_DAMPING, _TARGET_LENGTH / length)
            self._next = min(factor * max(damping, _MIN_DAMPING), _MAX_DAMPING)
            # For a smooth loss, the likely cause is a sample that missed a rare column.
            self.oversampling += not has_kinks


def solve_subproblem(
    hessian: ndarray, start: Evaluation, terms: Terms
) -> tuple[ndarray, float]:
    """Approximately minimise the model around `start`. Return that and the decrement.

    The decrement is the model's decrease, plus the increase of any round that failed.
    """
    vector, gradient, total = start.vector, start.gradient, 0.0
    is_face_solved, error = False, 0.0

    def decrease_to(target: ndarray) -> float:
        step = target - vector
        change = terms.value(target) - terms.value(vector)
        return -float(change + step @ (gradient + hessian @ step / 2))

    for _ in range(_MAX_ROUNDS):
        face = Face(vector, gradient, terms)
        if not len(face.entries) or (is_face_solved and not face.is_growing):
            break
        target, first_stop, snapped = _face_minimum(face, hessian)
        decrease = decrease_to(target)
        if not (is_minimum := decrease > 0):
            # The step failed, due to rounding or a group norm far from quadratic.
            shorter = [vector + 0.5**n * (first_stop - vector) for n in range(8)]
            target = max([snapped, *map(terms.clip, shorter)], key=decrease_to)
            error, decrease = error - decrease, decrease_to(target)
            if not decrease > 0:
                break
        vector, gradient = target, gradient + hessian @ (target - vector)
        total += decrease
        if is_minimum and decrease < _SMALL_DECREASE * total:
            break
        # The norm of several weights is not quadratic, even on a face.
        is_face_solved = is_minimum and terms.groups.are_single
    return vector, total + error


def _face_minimum(face: Face, hessian: ndarray) -> tuple[ndarray, ...]:
    """Return the minimiser on a face, and the point where a constraint is first met.

    The latter is returned twice: as computed, and moved exactly onto that constraint.
    """
    matrix, linear = face.quadratic(hessian)
    scale = 1 / np.sqrt(matrix.diagonal())  # An infinite diagonal fixes that axis.
    matrix *= scale
    matrix *= scale[:, None]
    diagonals(matrix)[:] = 1
    root = cholesky(matrix, _RIDGE)
    goal = scale * lapack.dpotrs(root, -scale * linear, lower=True)[0]
    active, position = _ActiveConstraints(root, matrix, scale), np.zeros(len(goal))
    is_met, first_stop = np.zeros(len(face.slacks(position)), bool), None
    while len(crossing := np.flatnonzero(~is_met & ((there := face.slacks(goal)) < 0))):
        here = face.slacks(position)[crossing].clip(0)
        fractions = here / (here - there[crossing])
        position += fractions.min() * (goal - position)
        met = crossing[fractions.argmin()]
        is_met[met] = True
        if first_stop is None and position.any():
            first_stop = position.copy(), is_met.copy()
        # Within one group, a constraint can be implied by earlier ones.
        is_sound = [active.add(goal, each) for each in face.constraints(met)]
        if not (all(is_sound) or face.count_in_group(met, is_met) > 1):
            goal = position
            break
    position, is_first = first_stop or (goal, is_met)
    on_the_way = face.target(position, np.zeros_like(is_met))
    return face.target(goal, is_met), on_the_way, face.target(position, is_first)


class _ActiveConstraints:
    """The inverse of a matrix in the directions still free, by Schur complements."""

    def __init__(self, root: ndarray, space: ndarray, scale: ndarray) -> None:
        """`root` is the Cholesky factor of the matrix, scaled by `scale` on both sides.

        `space` is an array of the same shape, which is overwritten.
        """
        self._root, self._scale, self._removed, self._count = root, scale, space, 0

    def add(self, minimum: ndarray, constraint: Constraint) -> bool:
        """Move `minimum` onto a constraint. Return False if rounding prevents that."""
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
    def _inverse(self) -> ndarray:  # Most steps never need it.
        inverse = np.tril(lapack.dpotri(self._root, lower=True, overwrite_c=True)[0])
        inverse += np.tril(inverse, -1).T
        inverse *= self._scale
        inverse *= self._scale[:, None]
        return inverse
