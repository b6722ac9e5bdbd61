"""The weights that move in a round of the active-set method, and their constraints."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._problem.linalg import diagonals
from .terms import Segments, Terms


class Constraint(NamedTuple):
    """Requires that step[axes] @ normal equals `value`."""

    axes: slice
    normal: ndarray
    value: float


class Face:
    """The groups that are non-zero or may enter, without the weights held at a bound.

    A Householder reflection aligns each group with its first, *radial* axis, because
    the norm has far more curvature across that axis than along it. A *step* is in these
    axes. Constraints are numbered: each group's radius, then any lower and upper
    bounds.
    """

    def __init__(self, vector: ndarray, gradient: ndarray, terms: Terms) -> None:
        n, spread = len(terms), terms.groups.spread
        is_held, norms = terms.are_held(vector, gradient), terms.norms(vector)
        enters = terms.norms(gradient[:n] * ~is_held) >= terms.l1
        own = np.flatnonzero(spread((norms > 0) | enters) & ~is_held)
        kept, sizes = np.unique(spread(np.arange(len(norms)))[own], return_counts=True)
        self.entries = np.append(own, np.arange(n, len(vector)))
        self._vector, self._gradient, self._own = vector, gradient, own
        self._groups = groups = Segments(sizes)
        self._l1, self._l2, self._norms = terms.l1[kept], terms.l2[kept], norms[kept]
        self._radii = radii = groups.norms(vector[own])
        self._terms = terms

        directions = np.where(groups.spread(radii > 0), vector[own], -gradient[own])
        directions[groups.starts] += groups.norms(directions) == 0
        directions /= groups.spread(groups.norms(directions))
        self._signs = groups.spread(np.where(directions[groups.starts] < 0, -1.0, 1.0))
        self._normals = self._signs * directions
        self._normals[groups.starts] += 1

        has_kink = (self._l1 > 0) & terms.may_vanish[kept] & (radii >= self._norms)
        self._rooms = [np.where(has_kink, radii, np.inf)]
        if terms.bounds is not None:
            lower, upper = (side[own] for side in terms.bounds)
            self._rooms += [vector[own] - lower, upper - vector[own]]
        self.is_growing = not all(room.all() for room in self._rooms)

    def quadratic(self, hessian: ndarray) -> tuple[ndarray, ndarray]:
        """Return the Hessian and the gradient of the model, including the penalty."""
        groups, l1, n = self._groups, self._l1, len(self._own)
        matrix = self._reflect(hessian.take(self.entries, 0))
        matrix = self._reflect(matrix.T.take(self.entries, 0))
        linear = self._reflect(self._gradient[self.entries, None])[:, 0]
        # The fraction of each group's norm that is in weights free to move.
        ratios = np.divide(
            self._radii, self._norms, np.ones(len(l1)), where=self._norms > 0
        )
        linear[groups.starts] += l1 * ratios + self._l2 * self._radii
        # This curvature is infinite at zero, so an entering group moves only radially.
        across = np.divide(l1, self._norms, np.zeros(len(l1)), where=l1 > 0)
        curvatures = groups.spread(across).copy()
        curvatures[groups.starts] = np.where(ratios < 1, across * (1 - ratios**2), 0)
        diagonals(matrix)[:n] += curvatures + groups.spread(self._l2)
        return matrix, linear

    def slacks(self, step: ndarray) -> ndarray:
        """Return the slack of each constraint after a step."""
        radial = self._rooms[0] + step[self._groups.starts]
        if len(self._rooms) == 1:
            return radial
        change = self._change(step)[: len(self._own)]
        return np.concatenate(
            [radial, self._rooms[1] + change, self._rooms[2] - change]
        )

    def constraints(self, number: int) -> list[Constraint]:
        """Return the equalities that keep a group at zero, or a weight on its bound."""
        group, entry, side = self._locate(number)
        first = int(self._groups.starts[group])
        end, one = first + self._groups.sizes[group], np.ones(1)
        if not side:
            # The other axes of an entering group are already fixed.
            others = range(first + 1, end if self._norms[group] else 0)
            radial = Constraint(slice(first, first + 1), one, -self._radii[group])
            return [radial, *(Constraint(slice(i, i + 1), one, 0.0) for i in others)]
        unit = np.zeros(len(self.entries))
        unit[entry] = 1
        room = self._rooms[side][entry] * (-1 if side == 1 else 1)
        return [Constraint(slice(first, end), self._change(unit)[first:end], room)]

    def count_in_group(self, number: int, is_met: ndarray) -> int:
        """Count the active constraints in the same group as constraint `number`."""
        group = self._locate(number)[0]
        return int((self._group_of_each()[is_met] == group).sum())

    def target(self, step: ndarray, is_met: ndarray) -> ndarray:
        """Return the vector after a step, placed exactly on the active constraints."""
        target, own, n_groups = self._vector.copy(), self._own, len(self._radii)
        target[self.entries] += self._change(step)
        at_bounds = is_met[n_groups:].reshape(2, -1)
        for side, is_at in zip(self._terms.bounds or (), at_bounds, strict=False):
            target[own[is_at]] = side[own[is_at]]
        target[own[self._groups.spread(is_met[:n_groups])]] = 0
        return self._terms.clip(target)

    def _group_of_each(self) -> ndarray:
        numbers = np.arange(len(self._radii))
        of_entries = [self._groups.spread(numbers)] * (len(self._rooms) - 1)
        return np.concatenate([numbers, *of_entries])

    def _locate(self, number: int) -> tuple[int, int, int]:
        """Return a constraint's group, its entry, and its index in `_rooms`."""
        if number < len(self._radii):
            return number, 0, 0
        side, entry = divmod(number - len(self._radii), len(self._own))
        return (
            int(self._groups.starts.searchsorted(entry, "right")) - 1,
            entry,
            side + 1,
        )

    def _change(self, step: ndarray) -> ndarray:
        return self._reflect(step[:, None].copy())[:, 0]

    def _reflect(self, matrix: ndarray) -> ndarray:
        """Reflect the rows of a matrix in place. A reflection is its own inverse."""
        groups, normals, rows = (
            self._groups,
            self._normals[:, None],
            matrix[: len(self._own)],
        )
        if not groups.are_single:
            along = groups.sums(normals * rows) / normals[groups.starts]
            np.subtract(normals * groups.spread(along), rows, out=rows)
        rows *= self._signs[:, None]
        return matrix
