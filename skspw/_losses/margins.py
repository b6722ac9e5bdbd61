"""Margin losses φ(z): the price of leading by z, or of trailing by -z."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


@dataclass(frozen=True)
class Margin(ABC):
    """An elementwise loss of the margin."""

    kinked = False
    """Whether the derivative jumps."""

    vanishes = False
    """Whether the loss is exactly zero at large margins."""

    max_curvature = 0.25
    """About the largest φ'' that a fit meets. It only guides the preconditioner."""

    @abstractmethod
    def __call__(self, z: Tensor) -> Tensor: ...

    def smoothed(self, smoothing: float) -> "Margin":
        """The loss with its kink rounded off, over a width that `smoothing` sets."""
        return self

    def warm_ups(self) -> list["Margin"]:
        """Easier losses whose minimisers lead to a good minimum of this one."""
        return []


@dataclass(frozen=True)
class Logistic(Margin):
    """ln(1 + exp(-z))."""

    def __call__(self, z: Tensor) -> Tensor:
        return -logsigmoid(z)


@dataclass(frozen=True)
class GeneralizedLogistic(Margin):
    """(1 - sigmoid(z)^q) / q: bounded, not convex, and logistic as q → 0."""

    q: float

    def __call__(self, z: Tensor) -> Tensor:
        return -torch.expm1(self.q * logsigmoid(z)) / self.q

    def warm_ups(self) -> list[Margin]:
        return [GeneralizedLogistic(self.q * part) for part in (0.1, 0.5)]


@dataclass(frozen=True)
class Hinge(Margin):
    """max(0, 1 - z), bent over the `width` around the kink.

    The slope follows the quintic smoothstep. Unlike a parabola's, its curvature fades
    with the slope, so rows that barely touch the margin do not stiffen the problem.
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

    def smoothed(self, smoothing: float) -> Margin:
        # At this width it bends about as sharply as a soft max at that temperature.
        return Hinge(4 * smoothing)


@dataclass(frozen=True)
class SquaredHinge(Margin):
    """max(0, 1 - z)²."""

    vanishes = True
    max_curvature = 2.0

    def __call__(self, z: Tensor) -> Tensor:
        return torch.relu(1 - z).square()


@dataclass(frozen=True)
class Exponential(Margin):
    """exp(-z)."""

    max_curvature = 1.0

    def __call__(self, z: Tensor) -> Tensor:
        return torch.exp(-z)


@dataclass(frozen=True)
class Squared(Margin):
    """(1 - z)²."""

    max_curvature = 2.0

    def __call__(self, z: Tensor) -> Tensor:
        return (1 - z).square()


MARGINS: dict[str, Margin] = {
    "logistic": Logistic(),
    "hinge": Hinge(),
    "squared_hinge": SquaredHinge(),
    "exponential": Exponential(),
    "squared": Squared(),
}
