"""A kernel for each margin loss φ in `skspw._losses.margins`.

`value_and_slope` returns φ(z) and φ'(z). `prox` is the one-variable dual update: it
solves z = base + Q_ii α with α = -φ'(z), starting from the current margin `z`. For the
hinge that is α = clip((1 - base) / Q_ii, 0, 1), as in liblinear with α in units of C.
"""

from typing import Any, NamedTuple

from .elementary import exp, log1p
from .jit import dispatched, inlined
from .vectors import Vector, anywhere, full, is_double, maximum, minimum, where

value_and_slope = dispatched("value_and_slope")
prox = dispatched("prox")
_curvature = dispatched("curvature")

_MAX_NEWTON_STEPS = 50
"""The iteration limit in `prox`. Steps grow geometrically, so it covers any margin."""


class Tangent(NamedTuple):
    """The line `offset` - `alpha` · z, a tangent of φ, so that `offset` is -φ*(-α)."""

    alpha: Vector
    offset: Vector
    sensitivity: Vector
    """-dα/d(base), for the Newton search of a step with several α."""


class LogisticKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        odds = exp(minimum(z, 0 - z))
        return log1p(odds) - minimum(0, z), where(z > 0, odds, 1) / (-1 - odds)

    def curvature(self, alpha: Vector) -> Vector:
        return alpha * (1 - alpha)

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        return _prox_by_newton(self, base, q_ii, z)


class GeneralizedLogisticKernel(NamedTuple):
    q: float

    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        logistic, slope = value_and_slope(LogisticKernel(), z)
        x = self.q * logistic
        power = exp(0 - x)
        # For small x, use the series of 1 - exp(-x) to avoid cancellation.
        series = x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120)))))
        return where(x < 0.02, series, 1 - power) / self.q, power * slope

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        """Take the step for the scaled logistic loss that majorises this one at z."""
        logistic = value_and_slope(LogisticKernel(), z)[0]
        factor = exp(0 - self.q * logistic)
        rest = value_and_slope(self, z)[0] - factor * logistic
        alpha, offset, sensitivity = prox(LogisticKernel(), base, factor * q_ii, z)
        return Tangent(factor * alpha, factor * offset + rest, factor * sensitivity)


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

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        """Take the step for the exact hinge, as dual steps need no smoothing."""
        sensitivity = 1 / q_ii
        alpha = minimum(1, maximum(0, (1 - base) * sensitivity))
        return Tangent(alpha, alpha, (alpha > 0) * (alpha < 1) * sensitivity)


class SquaredHingeKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        shortfall = maximum(0, 1 - z)
        return shortfall * shortfall, -2 * shortfall

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        alpha, offset, sensitivity = prox(SquaredKernel(), minimum(1, base), q_ii, z)
        return Tangent(alpha, offset, (alpha > 0) * sensitivity)


class ExponentialKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        value = exp(0 - z)
        return value, 0 - value

    def curvature(self, alpha: Vector) -> Vector:
        return alpha

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        return _prox_by_newton(self, base, q_ii, z)


class SquaredKernel(NamedTuple):
    def value_and_slope(self, z: Vector) -> tuple[Vector, Vector]:
        return (1 - z) * (1 - z), 2 * (z - 1)

    def prox(self, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
        sensitivity = 1 / (0.5 + q_ii)
        alpha = (1 - base) * sensitivity
        return Tangent(alpha, alpha * (1 - 0.25 * alpha), sensitivity)


@inlined
def is_unconverged(mismatch: Vector) -> Vector:
    """Return whether an error in the scores matters. The loss grows by its square."""
    return mismatch * mismatch > (1e-18 if is_double(mismatch) else 1e-5)


@inlined
def _prox_by_newton(margin: Any, base: Vector, q_ii: Vector, z: Vector) -> Tangent:
    value = alpha = sensitivity = step = full(z, 0)
    for _ in range(_MAX_NEWTON_STEPS):
        z += step
        value, slope = value_and_slope(margin, z)
        alpha = 0 - slope
        curvature = _curvature(margin, alpha)
        mismatch, damping = base + q_ii * alpha - z, 1 / (1 + q_ii * curvature)
        sensitivity = curvature * damping
        if not anywhere(is_unconverged(mismatch)):
            break
        # Limit the step, which could otherwise oscillate across the curved part of φ.
        limit = 2 + 0.5 * maximum(z, 0 - z)
        step = minimum(limit, maximum(0 - limit, mismatch * damping))
    return Tangent(alpha, value + alpha * z, sensitivity)
