"""L-BFGS with box constraints on some of the weights.

Each direction d is the exact minimiser of the quadratic model within the bounds. With H
the estimate of the inverse Hessian, and a Lagrange multiplier ν_i for each weight that
d *holds* at a bound (the active set),

    d = -H (∇F + ν).

So only the rows of H for those weights are needed. The active set is found by block
principal pivoting (Júdice and Pires, 1994), starting from that of the previous step. If
pivoting cycles, Lawson and Hanson's NNLS takes over.

Within the bounds, F ≥ F + ν · (point - bounds). So any bound on the suboptimality in
terms of ∇F also holds for the *residual* ∇F + ν, if the *slack* ν · d is added.
"""

import math

import numpy as np
from numpy import ndarray
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import nnls

from ..._penalties import Bounds
from ..._problem.linalg import cholesky
from .objective import Objective, Preconditioner
from .quasi_newton import InverseHessian, Lbfgs

_PATIENCE = 3
"""The number of pivoting rounds without fewer violations after which NNLS takes
over."""
_NNLS_STEPS = 100
"""NNLS's iteration limit per weight. It needs about two, and raises at the limit."""
_STACKED_VALUES = 2**17
"""The size of a stack of unit vectors that fits in the CPU cache. H₀ multiplies such a
stack faster than one vector at a time."""


class BoundedLbfgs(Lbfgs):
    """Takes steps that keep the point within the penalty's bounds."""

    def __init__(self, objective: Objective, start: ndarray) -> None:
        bounds = objective.penalty.rules.bounds
        assert bounds is not None
        self._positions = np.flatnonzero(bounds.are_finite)
        self._bounds = Bounds(*(side.take(self._positions) for side in bounds))
        self._sides = np.zeros(len(self._positions))
        super().__init__(objective, start)

    def move_to(self, objective: Objective, point: ndarray) -> None:
        super().move_to(objective, objective.clipped(point))

    def set_preconditioner(self, precondition: Preconditioner) -> None:
        precondition = self.objective.with_shifts(precondition, self.current.value)
        self._initial = _Submatrix(precondition, self.objective.shape, self._positions)
        super().set_preconditioner(precondition)

    def _update_residual(self) -> None:
        at, (point, _, gradient) = self._positions, self.current
        self._room = Bounds(*(side - point.take(at) for side in self._bounds))
        model = _Model(self._inverse, self._initial, self._room)
        multipliers, self._moves = model.minimise(self._sides)
        self._sides, self.slack = np.sign(multipliers), float(multipliers @ self._moves)
        self.residual = gradient.copy()
        self.residual.ravel()[at] += multipliers
        self.preconditioned = self._precondition(self.residual)

    def _direction(self) -> ndarray:
        direction = super()._direction()
        direction.ravel()[self._positions] = self._moves  # Land exactly on the bounds.
        return direction

    def _max_length(self, direction: ndarray) -> float:
        moves = direction.take(self._positions)
        room = np.where(moves < 0, *self._room)
        return float((room[moves != 0] / moves[moves != 0]).min(initial=math.inf))


class _Submatrix:
    """The submatrix of H₀ at some flat positions. Its rows are computed on demand."""

    def __init__(
        self, precondition: Preconditioner, shape: tuple[int, int], positions: ndarray
    ) -> None:
        self._precondition, self._shape, self.positions = precondition, shape, positions
        self._matrix = np.empty((len(positions), len(positions)))
        self._is_known = np.zeros(len(positions), bool)

    def rows(self, which: ndarray) -> ndarray:
        new, size = which[~self._is_known[which]], math.prod(self._shape)
        n_at_once = 1 + _STACKED_VALUES // size
        for start in range(0, len(new), n_at_once):
            part = new[start : start + n_at_once]
            units = np.zeros((len(part), size))
            units[np.arange(len(part)), self.positions[part]] = 1
            products = self._precondition(units.reshape(-1, *self._shape))
            self._matrix[part] = products.reshape(units.shape)[:, self.positions]
        self._is_known[new] = True
        return self._matrix[which]


class _Model:
    """The quadratic model, as a function of the bounded weights' moves alone.

    `sides` has -1 for a weight that is held at its lower bound, 1 for one at its upper
    bound, and 0 for the others. A multiplier must have the sign of its side.
    """

    def __init__(
        self, inverse: InverseHessian, initial: _Submatrix, room: Bounds
    ) -> None:
        self._inverse, self._initial, self._room = inverse, initial, room
        self._history = inverse.history_at(initial.positions)
        from_initial = inverse.gamma * inverse.preconditioned.take(initial.positions)
        factors = inverse.factors(inverse.projections)
        self._unbounded = self._history @ factors - from_initial

    def minimise(self, sides: ndarray) -> tuple[ndarray, ndarray]:
        """Return ν and the moves, given an initial guess of `sides`."""
        counts: list[int] = []
        while not counts or len(counts) - np.argmin(counts) <= _PATIENCE:
            multipliers, moves, _ = self._hold(sides, keeps_signs=False)
            guess, sides = (
                sides,
                sides * (sides * multipliers > 0) + self._crossings(moves),
            )
            counts.append(int(np.count_nonzero(sides != guess)))
            if not counts[-1]:
                return multipliers, moves

        # Each of these rounds raises the dual objective, until rounding stops it.
        last = -math.inf
        while True:
            multipliers, moves, value = self._hold(sides, keeps_signs=True)
            crossings = self._crossings(moves)
            if not (crossings.any() and value > last):
                return multipliers, self._room.clip(moves)
            sides, last = np.sign(multipliers) + crossings, value

    def _crossings(self, moves: ndarray) -> ndarray:
        return 1.0 * (moves > self._room.upper) - (moves < self._room.lower)

    def _hold(
        self, sides: ndarray, keeps_signs: bool
    ) -> tuple[ndarray, ndarray, float]:
        """Return ν, the moves and twice the dual objective, with these weights held.

        With `keeps_signs`, weights whose multipliers have the wrong sign are released.
        """
        multipliers, held = np.zeros(len(sides)), np.flatnonzero(sides)
        if not len(held):
            return multipliers, self._unbounded, 0.0
        gamma, history = self._inverse.gamma, self._history
        initial, factors = (
            self._initial.rows(held),
            self._inverse.factors(history[held]),
        )
        matrix = initial.take(held, axis=1)
        matrix *= gamma
        matrix -= factors @ history[held].T
        root, targets = cholesky(matrix, ridge=0), np.where(sides < 0, *self._room)
        excess = (self._unbounded - targets)[held]
        if keeps_signs:
            goal = solve_triangular(root, excess, lower=True)
            nu = sides[held] * _scaled_nnls(root.T * sides[held], goal)
        else:
            nu = cho_solve((root, True), excess, check_finite=False)
        multipliers[held] = nu
        moves = self._unbounded - gamma * (nu @ initial) + history @ (nu @ factors)
        return multipliers, np.where(multipliers, targets, moves), float(nu @ excess)


def _scaled_nnls(matrix: ndarray, goal: ndarray) -> ndarray:
    """Return the x >= 0 that minimises ‖matrix @ x - goal‖.

    The columns and the goal are scaled to unit length, as `nnls` may use absolute
    tolerances, which make it cycle or stop early on badly scaled data.
    """
    lengths, size = np.linalg.norm(matrix, axis=0), np.linalg.norm(goal) or 1.0
    x, _ = nnls(matrix / lengths, goal / size, maxiter=_NNLS_STEPS * len(goal))
    return x * size / lengths
