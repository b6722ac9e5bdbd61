"""The L-BFGS iteration, for any preconditioner H₀."""

import math

import numpy as np
from numpy import ndarray

from ..._problem.memory import check_capacity
from ..line_search import Trial, approximate_wolfe_search, dot, wolfe_search
from .objective import Objective, Preconditioner

ROUNDING = 1e-14
"""The relative rounding error of the objective."""
_PATIENCE = 10
"""The number of approximate Wolfe steps within which the decrement must halve. Steps
that are any slower are following noise."""


def _history_length(n_parameters: int, n_values: float) -> int:
    """Return a history length whose cost is a small fraction of a data pass."""
    return int(min(60, max(5, max(2**18, n_values / 8) / (2 * n_parameters))))


class Lbfgs:
    """The current point and the history, which is kept when the objective changes."""

    residual: ndarray
    """The gradient, plus the Lagrange multipliers of any active bounds."""
    preconditioned: ndarray
    """The product of H₀ with the residual."""
    slack = 0.0
    """The decrease still available from moving weights onto those bounds."""

    def __init__(self, objective: Objective, start: ndarray) -> None:
        """Evaluate the start. `set_preconditioner` must be called next."""
        memory = _history_length(start.size, objective.rows.n_values)
        # Besides the history, there are gradients, trials and the best point so far.
        check_capacity(len(start) - 1, start.shape[1], 2 * memory + 12)
        self._inverse = InverseHessian(start, memory)
        self.objective, self.work = objective, 0.0
        self._least_decrement, self._n_idle = math.inf, 0
        self.current, self.is_stuck = Trial(start, *self._evaluate(start)), False
        self._has_preconditioner = False

    def move_to(self, objective: Objective, point: ndarray) -> None:
        """Continue from `point`, on an objective similar to the previous one."""
        if objective.loss != self.objective.loss:
            self._least_decrement = math.inf
        self.objective = objective
        self.current = Trial(point, *self._evaluate(point))
        self._restart()

    def set_preconditioner(self, precondition: Preconditioner) -> None:
        """Replace H₀, and forget the history."""
        self._precondition, self._has_preconditioner = precondition, True
        self._inverse.forget()
        self._restart()

    def step(self) -> None:
        """Move to a lower point, or set `is_stuck`."""
        start, end = self.current, None
        resolution = ROUNDING * start.value
        for _ in range(2 if len(self._inverse) else 1):  # Retry without the history.
            direction = self._direction()
            if not len(self._inverse) and not start.point.any():
                # The scale is unknown, so stop where the linear model reaches zero.
                direction /= max(1, -dot(start.gradient, direction) / start.value)
            line = self._evaluate, start, direction, self._max_length(direction)
            # A decrease near the rounding error cannot guide a search by value.
            if -dot(start.gradient, direction) > 100 * resolution:
                end = wolfe_search(*line, resolution)
            elif self._is_still_converging():
                end = approximate_wolfe_search(*line, 100 * resolution)
            if end is not None:
                break
            self._inverse.forget()
            self._update_residual()
        self.is_stuck = end is None
        if end is not None:
            step = end.point - start.point
            self._inverse.update(step, end.gradient, self._precondition(end.gradient))
            self.current = end
            self._update_residual()

    def decrement(self) -> float:
        """Compute ∇Fᵀ H₀ ∇F / 2, the Newton decrement if H₀ is the inverse Hessian."""
        return dot(self.residual, self.preconditioned) / 2 + self.slack

    def _evaluate(self, point: ndarray) -> tuple[float, ndarray]:
        self.work += self.objective.pass_cost
        return self.objective(point)

    def _update_residual(self) -> None:
        self.residual = self._inverse.gradient
        self.preconditioned = self._inverse.preconditioned

    def _direction(self) -> ndarray:
        return self._inverse.direction(self.residual, self.preconditioned)

    def _max_length(self, direction: ndarray) -> float:
        return math.inf

    def _is_still_converging(self) -> bool:
        if self.decrement() < self._least_decrement / 2:
            self._least_decrement, self._n_idle = self.decrement(), 0
        self._n_idle += 1
        return self._n_idle <= _PATIENCE

    def _restart(self) -> None:
        gradient, self.is_stuck = self.current.gradient, False
        if self._has_preconditioner:
            self._inverse.move_to(gradient, self._precondition(gradient))
            self._update_residual()


class InverseHessian:
    """The L-BFGS inverse Hessian in compact form (Byrd, Nocedal and Schnabel, 1994).

    The initial estimate is γ P, with P = H₀. Let S hold the latest steps and Y their
    changes of gradient. With R the upper triangle of SᵀY, D its diagonal and
    a = R⁻¹ Sᵀg, the product with a gradient g is

        γ P g - γ P Y a + S R⁻ᵀ ((D + γ YᵀP Y) a - γ YᵀP g).

    S and P Y fill a ring buffer, and R⁻¹ is kept up to date in the same order.
    """

    def __init__(self, like: ndarray, memory: int) -> None:
        self._pairs = np.empty((memory, 2, like.size))
        self._r_inverse = np.zeros((memory, memory))
        self._ypy = np.zeros((memory, memory))
        self._sy = np.zeros(memory)
        self._projections = np.zeros((memory, 2))
        self._count = 0
        self.gamma = 1.0

    def __len__(self) -> int:
        return min(self._count, len(self._pairs))

    @property
    def projections(self) -> ndarray:
        """Sᵀg and YᵀP g, interleaved as the pairs are."""
        return self._projections[: len(self)].ravel()

    def forget(self) -> None:
        """Discard the history, which resets the estimate to P."""
        self._count, self.gamma = 0, 1.0

    def move_to(self, gradient: ndarray, preconditioned: ndarray) -> None:
        """Set the gradient g and P g, without adding a pair to the history."""
        self.gradient, self.preconditioned = gradient, preconditioned
        self._projections[: len(self)] = self._project(gradient).reshape(-1, 2)

    def update(self, step: ndarray, gradient: ndarray, preconditioned: ndarray) -> None:
        """Add the step that led to this gradient to the history, and set g and P g."""
        s, y = step.ravel(), (gradient - self.gradient).ravel()
        py = (preconditioned - self.preconditioned).ravel()
        sy, ypy = float(s @ y), float(y @ py)
        if not (sy > 0 and ypy > 0):
            self.move_to(gradient, preconditioned)
            return

        new = self._count % len(self._pairs)
        self._count += 1
        self._pairs[new, 0], self._pairs[new, 1] = s, py
        m = len(self)
        before = self._projections[:m].copy()
        self.move_to(gradient, preconditioned)
        s_y, py_y = (self._projections[:m] - before).T

        # Dropping the oldest row and column of the triangular R does the same to R⁻¹.
        r_inverse = self._r_inverse[:m, :m]
        r_inverse[new] = r_inverse[:, new] = 0
        r_inverse[:, new] = r_inverse @ s_y / -sy
        r_inverse[new, new] = 1 / sy
        self._ypy[new, :m] = self._ypy[:m, new] = py_y
        self._sy[new], self._ypy[new, new] = sy, ypy
        self.gamma = sy / ypy

    def direction(self, gradient: ndarray, preconditioned: ndarray) -> ndarray:
        """Compute the search direction -H g, from any g and P g."""
        m, is_own = len(self), gradient is self.gradient
        if m == 0:
            return -self.gamma * preconditioned
        factors = self.factors(self.projections if is_own else self._project(gradient))
        direction = (factors @ self._stacked(m)).reshape(gradient.shape)
        direction -= self.gamma * preconditioned
        return direction

    def history_at(self, positions: ndarray) -> ndarray:
        """Return the entries of S and P Y at these flat positions, one row for each."""
        return self._stacked(len(self))[:, positions].T

    def factors(self, projections: ndarray) -> ndarray:
        """Return the coefficients of S and P Y in -H g, given Sᵀg and YᵀP g."""
        m, gamma = len(self), self.gamma
        r_inverse = self._r_inverse[:m, :m]
        a = projections[..., 0::2] @ r_inverse.T
        b = self._sy[:m] * a + gamma * (a @ self._ypy[:m, :m] - projections[..., 1::2])
        factors = np.empty((*a.shape[:-1], 2 * m))
        factors[..., 0::2], factors[..., 1::2] = -b @ r_inverse, gamma * a
        return factors

    def _project(self, gradient: ndarray) -> ndarray:
        return self._stacked(len(self)) @ gradient.ravel()

    def _stacked(self, m: int) -> ndarray:
        return self._pairs[:m].reshape(2 * m, self._pairs.shape[2])
