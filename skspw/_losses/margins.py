"""Margin losses φ(z), where the margin z is positive for a correct prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import logsigmoid


@dataclass(frozen=True)
class Margin(ABC):
    """An elementwise loss of the margin."""

    kinked = False
    """Whether the loss has a kink, a point where its derivative is discontinuous."""

    vanishes = False
    """Whether the loss is exactly zero at large margins."""

    convex = True

    is_steep = False
    """Whether the derivative is unbounded as the margin decreases."""

    max_curvature = 0.25
    """Roughly the largest φ'' in a fit. It guides preconditioners and step sizes."""

    @abstractmethod
    def __call__(self, z: Tensor) -> Tensor: ...

    @abstractmethod
    def curvature(self, z: Tensor) -> Tensor:
        """Compute φ''(z), or 0 where that is negative."""

    def typical_curvature(self, abs_slope: ndarray) -> ndarray:
        """Estimate φ'' from |φ'|, assuming that both vanish together."""
        return self.max_curvature * np.minimum(4 * abs_slope, 1)

    def slope(self, z: Tensor) -> Tensor:
        """Compute φ'(z)."""
        with torch.enable_grad():
            z = z.detach().requires_grad_()
            return torch.autograd.grad(self(z).sum(), z)[0]

    def smoothed(self, smoothing: float) -> "Margin":
        """Return the loss with its kink smoothed, over a width set by `smoothing`."""
        return self

    def convex_starts(self) -> list["Margin"]:
        """Return convex losses whose minimisers are good starts for this one."""
        return []


@dataclass(frozen=True)
class Logistic(Margin):
    """The logistic loss, ln(1 + exp(-z))."""

    def __call__(self, z: Tensor) -> Tensor:
        return -logsigmoid(z)

    def curvature(self, z: Tensor) -> Tensor:
        return torch.sigmoid(z) * torch.sigmoid(-z)


@dataclass(frozen=True)
class GeneralizedLogistic(Margin):
    """(1 - sigmoid(z)^q) / q: bounded, not convex, and logistic as q → 0."""

    q: float

    convex = False

    def __call__(self, z: Tensor) -> Tensor:
        # 1 - exp(x) = 2t / (1 + t) for t = tanh(-x / 2). On Apple's GPUs `expm1` can
        # be exp(x) - 1, which is zero for a small q.
        t = torch.tanh(-self.q / 2 * logsigmoid(z))
        return 2 / self.q * t / (1 + t)

    def curvature(self, z: Tensor) -> Tensor:
        right, wrong = torch.sigmoid(z), torch.sigmoid(-z)
        return right**self.q * wrong * torch.relu(right - self.q * wrong)

    def convex_starts(self) -> list[Margin]:
        # This is the logistic loss up to rounding, but needs no second kernel.
        return [GeneralizedLogistic(1e-8)]


@dataclass(frozen=True)
class Hinge(Margin):
    """max(0, 1 - z), smoothed over an interval of length `width` around the kink.

    The derivative is a quintic smoothstep. Unlike with quadratic smoothing, the
    curvature vanishes with the derivative, so rows that barely reach the margin do not
    worsen the conditioning.
    """

    width: float = 0.0

    kinked = True
    vanishes = True

    def __call__(self, z: Tensor) -> Tensor:
        if self.width == 0:
            return torch.relu(1 - z)
        depth = (1 - z) / self.width + 0.5
        s = depth.clamp(0, 1)
        return self.width * (s**4 * (2.5 + s * (s - 3)) + (depth - s).clamp(min=0))

    def curvature(self, z: Tensor) -> Tensor:
        if self.width == 0:
            return torch.zeros_like(z)
        s = ((1 - z) / self.width + 0.5).clamp(0, 1)
        return 30 / self.width * (s * (1 - s)).square()

    def typical_curvature(self, abs_slope: ndarray) -> ndarray:
        # Each term in the linear part adds 1 to |φ'|. Such terms get some curvature
        # too, so that a step does not overshoot their kink, a few margins away.
        bent = abs_slope - np.floor(abs_slope)
        return 7.5 / self.width * bent * (1 - bent) + 0.3 * abs_slope

    def smoothed(self, smoothing: float) -> Margin:
        # This width gives about the curvature of a soft maximum at that temperature.
        return Hinge(4 * smoothing)


@dataclass(frozen=True)
class SquaredHinge(Margin):
    """The squared hinge, max(0, 1 - z)²."""

    vanishes = True
    is_steep = True
    max_curvature = 2.0

    def __call__(self, z: Tensor) -> Tensor:
        return torch.relu(1 - z).square()

    def curvature(self, z: Tensor) -> Tensor:
        return 2 * (z < 1).to(z.dtype)


@dataclass(frozen=True)
class Exponential(Margin):
    """The exponential loss, exp(-z)."""

    is_steep = True
    max_curvature = 1.0

    def __call__(self, z: Tensor) -> Tensor:
        return torch.exp(-z)

    def curvature(self, z: Tensor) -> Tensor:
        return torch.exp(-z)


@dataclass(frozen=True)
class Squared(Margin):
    """The squared loss, (1 - z)²."""

    is_steep = True
    max_curvature = 2.0

    def __call__(self, z: Tensor) -> Tensor:
        return (1 - z).square()

    def curvature(self, z: Tensor) -> Tensor:
        return torch.full_like(z, 2)

    def typical_curvature(self, abs_slope: ndarray) -> ndarray:
        return np.full_like(abs_slope, 2)


MARGINS: dict[str, Margin] = {
    "logistic": Logistic(),
    "hinge": Hinge(),
    "squared_hinge": SquaredHinge(),
    "exponential": Exponential(),
    "squared": Squared(),
}
