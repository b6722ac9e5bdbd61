"""The L-BFGS estimate of the inverse Hessian, as a few matrix products."""

import numpy as np
from numpy import ndarray


class InverseHessian:
    """The compact form of Byrd, Nocedal and Schnabel (1994), started from γ P.

    With the latest steps S, their changes of gradient Y, R the upper triangle of
    SᵀY, D its diagonal and a = R⁻¹ Sᵀg, the product with a gradient g is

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
        self._gamma = 1.0

    def __len__(self) -> int:
        return min(self._count, len(self._pairs))

    def forget(self) -> None:
        """Start again from P."""
        self._count, self._gamma = 0, 1.0

    def move_to(self, gradient: ndarray, preconditioned: ndarray) -> None:
        """Set the gradient g, and P g, without learning from the change."""
        self._gradient, self._preconditioned = gradient, preconditioned
        m = len(self)
        self._projections[:m] = (self._stacked(m) @ gradient.ravel()).reshape(m, 2)

    def update(self, step: ndarray, gradient: ndarray, preconditioned: ndarray) -> None:
        """Learn from the step that led to this gradient, and move to it."""
        s, y = step.ravel(), (gradient - self._gradient).ravel()
        py = (preconditioned - self._preconditioned).ravel()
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

        # Dropping the oldest row and column of a triangle drops them in its inverse.
        r_inverse = self._r_inverse[:m, :m]
        r_inverse[new] = r_inverse[:, new] = 0
        r_inverse[:, new] = r_inverse @ s_y / -sy
        r_inverse[new, new] = 1 / sy
        self._ypy[new, :m] = self._ypy[:m, new] = py_y
        self._sy[new], self._ypy[new, new] = sy, ypy
        self._gamma = sy / ypy

    def direction(self) -> ndarray:
        """-H g."""
        m, gamma = len(self), self._gamma
        if m == 0:
            return -gamma * self._preconditioned
        r_inverse, (s_g, py_g) = self._r_inverse[:m, :m], self._projections[:m].T
        a = r_inverse @ s_g
        b = (self._sy[:m] * a + gamma * (self._ypy[:m, :m] @ a - py_g)) @ r_inverse
        factors = np.empty(2 * m)
        factors[0::2], factors[1::2] = -b, gamma * a
        direction = (factors @ self._stacked(m)).reshape(self._gradient.shape)
        direction -= gamma * self._preconditioned
        return direction

    def _stacked(self, m: int) -> ndarray:
        return self._pairs[:m].reshape(2 * m, self._pairs.shape[2])
