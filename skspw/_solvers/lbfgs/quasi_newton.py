"""The L-BFGS estimate of the inverse Hessian, as a few matrix products."""

import numpy as np
import torch
from torch import Tensor


class InverseHessian:
    """The compact form of Byrd, Nocedal and Schnabel (1994), started from γ P.

    With the latest steps S, their changes of gradient Y, R the upper triangle of
    SᵀY, D its diagonal and a = R⁻¹ Sᵀg, the product with a gradient g is

        γ P g - γ P Y a + S R⁻ᵀ ((D + γ YᵀP Y) a - γ YᵀP g).

    S and P Y fill a ring buffer, and R⁻¹ is kept up to date in the same order.
    """

    def __init__(self, like: Tensor, memory: int) -> None:
        self._pairs = like.new_empty(memory, 2, like.numel())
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

    def move_to(self, gradient: Tensor, preconditioned: Tensor) -> None:
        """Set the gradient g, and P g, without learning from the change."""
        self._gradient, self._preconditioned = gradient, preconditioned
        products = self._stacked() @ gradient.view(-1)
        self._projections[: len(self)] = products.numpy().reshape(-1, 2)

    def update(self, step: Tensor, gradient: Tensor, preconditioned: Tensor) -> None:
        """Learn from the step that led to this gradient, and move to it."""
        s, y = step.view(-1), (gradient - self._gradient).view(-1)
        py = (preconditioned - self._preconditioned).view(-1)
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

    def direction(self) -> Tensor:
        """-H g."""
        m, gamma = len(self), self._gamma
        if m == 0:
            return -gamma * self._preconditioned
        r_inverse, (s_g, py_g) = self._r_inverse[:m, :m], self._projections[:m].T
        a = r_inverse @ s_g
        b = (self._sy[:m] * a + gamma * (self._ypy[:m, :m] @ a - py_g)) @ r_inverse
        factors = torch.from_numpy(np.column_stack([-b, gamma * a]).ravel())
        start = self._preconditioned
        direction = torch.addmv(start.view(-1), self._stacked().T, factors, beta=-gamma)
        return direction.view(start.shape)

    def _stacked(self) -> Tensor:
        return self._pairs[: len(self)].flatten(0, 1)
