"""φ(z) and φ'(z) of each margin loss in `skspw._losses.margins`."""

from typing import NamedTuple

from .elementary import exp, log1p
from .jit import dispatched
from .vectors import Vector, maximum, minimum, where

value_and_slope = dispatched("value_and_slope")


class LogisticKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        odds = exp(minimum(z, 0 - z))
        return log1p(odds) - minimum(0, z), where(z > 0, odds, 1) / (-1 - odds)


class GeneralizedLogisticKernel(NamedTuple):
    q: float

    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        logistic, slope = value_and_slope(LogisticKernel(), z)
        x = self.q * logistic
        power = exp(0 - x)
        # 1 - exp(-x) cancels for a small x, where its series does not.
        series = x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120)))))
        return where(x < 0.02, series, 1 - power) / self.q, power * slope


class HingeKernel(NamedTuple):
    width: float

    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        shortfall = maximum(0, (1 + self.width / 2) - z)
        if self.width == 0:
            return shortfall, 0 - (shortfall > 0)
        s = minimum(1, shortfall * (1 / self.width))
        cube = s * s * s
        bend = self.width * cube * s * (2.5 + s * (s - 3))
        slope = cube * (s * (15 - 6 * s) - 10)
        return bend + maximum(0, shortfall - self.width), slope


class SquaredHingeKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        shortfall = maximum(0, 1 - z)
        return shortfall * shortfall, -2 * shortfall


class ExponentialKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        value = exp(0 - z)
        return value, 0 - value


class SquaredKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        return (1 - z) * (1 - z), 2 * (z - 1)
