"""Minimise a quadratic plus the penalty, however alike its columns are.

Each round solves for Newton's step on a *face*: the groups in use, and those whose
gradient lets them enter. There the penalty is smooth, until a group reaches zero.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from ..._penalties import ElasticNet
from ..._problem.matrices import diagonals
from .descent import Probe
from .working_set import WorkingSet

_MAX_ROUNDS = 6
_SMALL_GAIN = 0.05
"""A round that adds a smaller share to the gain is the last."""
_RIDGES = 1e-14 * 100.0 ** np.arange(8)
"""Shares of the diagonal. The least that makes up for rounding is taken."""


def minimise(
    hessian: ndarray, start: Probe, working_set: WorkingSet, penalty: ElasticNet
) -> tuple[ndarray, float]:
    """Where the model around `start` is least, and by how much it is lower there."""
    groups = working_set.groups
    vector, gradient, total_gain = start.vector, start.gradient, 0.0
    is_whole = False
    for _ in range(_MAX_ROUNDS):
        face = _Face(vector, gradient, working_set, penalty)
        is_solved = face.is_flat and not face.n_entering and is_whole
        if is_solved or not len(face.entries):
            break
        for target, is_whole in face.targets(hessian):  # noqa: B007
            step = target - vector
            change = hessian @ step
            gain = penalty.value(groups(vector)) - penalty.value(groups(target))
            gain -= step @ (gradient + change / 2)
            if gain > 0:
                break
        else:
            break
        vector, gradient, total_gain = target, gradient + change, total_gain + gain
        if is_whole and gain < _SMALL_GAIN * total_gain:
            break
    return vector, total_gain


class _Face:
    """Each group is turned so that its first axis, the *radial* one, is along it."""

    def __init__(
        self,
        vector: ndarray,
        gradient: ndarray,
        working_set: WorkingSet,
        penalty: ElasticNet,
    ) -> None:
        weights, slopes = working_set.groups(vector), working_set.groups(gradient)
        radii, size = penalty.norms(weights), weights.shape[1]
        kept = np.flatnonzero((radii > 0) | (penalty.norms(slopes) > penalty.l1))
        self._radii = radii = radii[kept]
        directions = np.where(radii[:, None] > 0, weights[kept], -slopes[kept])
        self._turns = _reflections(directions / penalty.norms(directions)[:, None])
        intercept = np.arange(working_set.n_weights, len(vector))
        self.entries = np.append(size * kept[:, None] + np.arange(size), intercept)
        self.n_entering, self.is_flat = np.count_nonzero(radii == 0), size == 1
        self._vector, self._gradient, self._penalty = vector, gradient, penalty

    def targets(self, hessian: ndarray) -> Iterator[tuple[ndarray, bool]]:
        """The minimum on the face, and in case that is no good the first stop."""
        radii, penalty, size = self._radii, self._penalty, self._turns.shape[1]
        n = len(radii) * size
        matrix = hessian.take(self.entries, 0).take(self.entries, 1)
        matrix = self._turn(np.ascontiguousarray(self._turn(matrix).T))
        slopes = self._turn(self._gradient[self.entries, None])[:, 0]
        slopes[:n:size] += penalty.l1 + penalty.l2 * radii
        diagonal = diagonals(matrix)
        diagonal[:n] += penalty.l2
        for axis in range(1, size):
            # The norm bends around zero, so an entering group can only go straight.
            diagonal[axis:n:size] += penalty.l1 / radii
        for step, is_whole in _walk(matrix, slopes, radii, size):
            dropped = np.repeat(step[:n:size] <= -radii, size) & is_whole
            target = self._vector.copy()
            target[self.entries] += self._turn(step[:, None].copy())[:, 0]
            target[self.entries[:n][dropped]] = 0
            yield target, is_whole

    def _turn(self, matrix: ndarray) -> ndarray:
        """Its rows, in place. A reflection is its own inverse."""
        n_groups, size, _ = self._turns.shape
        rows = matrix[: n_groups * size].reshape(n_groups, size, matrix.shape[1])
        rows[:] = self._turns * rows if size == 1 else self._turns @ rows
        return matrix


def _reflections(directions: ndarray) -> ndarray:
    """Householder's, which swap each unit vector with the first axis."""
    signs = np.where(directions[:, :1] < 0, -1.0, 1.0)
    normals = signs * directions
    normals[:, 0] += 1
    outer = normals[:, :, None] * normals[:, None] / normals[:, :1, None]
    return signs[..., None] * (outer - np.eye(directions.shape[1]))


def _walk(
    matrix: ndarray, slopes: ndarray, radii: ndarray, size: int
) -> Iterator[tuple[ndarray, bool]]:
    """Head for the minimum, and pin each group to zero as its radius gets there."""
    scale = 1 / np.sqrt(matrix.diagonal())
    is_rigid = scale == 0
    matrix *= scale
    matrix *= scale[:, None]
    for ridge in _RIDGES:
        diagonals(matrix)[:] = 1 + ridge
        root, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            break
    else:
        return
    goal = lapack.dpotrs(root, -scale * slopes, lower=True)[0]
    radial = slice(0, len(radii) * size, size)
    bounds = -radii / scale[radial]
    if (goal[radial] >= bounds).all():
        yield scale * goal, True
        return

    inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    position, first_stop = np.zeros(len(goal)), None
    pins, n_pins = matrix, 0
    is_free = np.ones(len(radii), bool)
    is_sound = True
    while is_sound and len(
        crossing := np.flatnonzero(is_free & (goal[radial] < bounds))
    ):
        here = position[radial][crossing]
        shares = (here - bounds[crossing]) / (here - goal[radial][crossing])
        group = crossing[shares.argmin()]
        position += max(shares.min(), 0) * (goal - position)
        if first_stop is None and position.any():
            first_stop = position.copy()
        is_free[group] = False
        for i in range(group * size, (group + 1) * size):
            if is_rigid[i]:
                continue
            column = np.concatenate([inverse[i, :i], inverse[i:, i]])
            column -= pins[:n_pins, i] @ pins[:n_pins]
            if not column[i] > 1e-15 * inverse[i, i]:
                goal, is_sound = position, False
                break
            wanted = bounds[group] if i == group * size else 0
            goal += (wanted - goal[i]) / column[i] * column
            pins[n_pins] = column / np.sqrt(column[i])
            n_pins += 1
    step = scale * goal
    step[radial][~is_free] = -radii[~is_free]
    yield step, True
    if first_stop is not None:
        yield scale * first_stop, False
