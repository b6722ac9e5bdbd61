"""Line searches (Nocedal and Wright, Numerical Optimization, chapter 3)."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

T = TypeVar("T")

_DECREASE, _CURVATURE = 1e-4, 0.9
"""The usual c₁ and c₂ of the Wolfe conditions for quasi-Newton methods."""
_MAX_TRIALS, _MAX_SECANTS = 30, 3
"""Limits on trial points, and on secant steps. A rejected trial shrinks the interval by
at least 30%, and a secant search that needs more steps is following noise."""


class Trial(NamedTuple):
    """A point, with the value and the gradient there."""

    point: ndarray
    value: float
    gradient: ndarray


def wolfe_search(
    function: Callable[[ndarray], tuple[float, ndarray]],
    start: Trial,
    direction: ndarray,
    max_length: float,
    resolution: float,
) -> Trial | None:
    """Find a point that meets the weak Wolfe conditions, or at least a lower one.

    The weak conditions suit functions that are nearly non-smooth. Return None if no
    lower point is found.

    The step is at most `max_length` times `direction`, and `max_length` must be at
    least 1. Changes in value below `resolution` are treated as rounding error.
    """
    first_slope = dot(start.gradient, direction)
    if not first_slope < 0:
        return None
    best, low, low_slope, high = None, 0.0, first_slope, math.inf
    # The objective is non-negative, which bounds the step of a quadratic model.
    length = min(1.0, 2 * start.value / -first_slope)
    for _ in range(_MAX_TRIALS):
        point = start.point + (direction if length == 1 else length * direction)
        trial = Trial(point, *function(point))
        slope = dot(trial.gradient, direction)
        enough = start.value + _DECREASE * length * first_slope
        if trial.value < enough and math.isfinite(slope):
            if slope >= _CURVATURE * first_slope or length == max_length:
                return trial
            best, low, low_slope = trial, length, slope
        else:
            high, high_value = length, trial.value

        if high == math.inf:
            length = min(4 * length, max_length)
        elif (high - low) * -low_slope <= resolution:
            break
        else:
            rise = high_value - (best or start).value
            length = low + (high - low) * _parabola_minimum(
                low_slope * (high - low), rise
            )
    return best


def approximate_wolfe_search(
    function: Callable[[ndarray], tuple[float, ndarray]],
    start: Trial,
    direction: ndarray,
    max_length: float,
    resolution: float,
) -> Trial | None:
    """Search by the directional derivative, when rounding hides changes in value.

    This uses the approximate Wolfe conditions of Hager and Zhang (2005), with secant
    steps on the directional derivative.
    """
    first_slope, length = dot(start.gradient, direction), 1.0
    for _ in range(_MAX_SECANTS):
        point = start.point + length * direction
        trial = Trial(point, *function(point))
        slope = dot(trial.gradient, direction)
        if not (first_slope < min(slope, 0)):
            return None
        is_blocked = length == max_length and slope < 0
        if is_blocked or abs(slope) <= -_CURVATURE * first_slope:
            return trial if trial.value <= start.value + resolution else None
        length = min(length * first_slope / (first_slope - slope), max_length)
    return None


def armijo_search(
    try_length: Callable[[float], tuple[T, float]], value: float, slope: float
) -> tuple[T, float] | None:
    """Backtrack from a full step until Armijo's condition holds.

    `try_length` returns a trial and its value. Return the accepted trial and its step
    length, or None once the decrease would be lost in rounding.
    """
    # The objective is non-negative, which bounds the step of a quadratic model.
    length = min(1.0, 4 * value / -slope) if slope < 0 else 0.0
    for _ in range(_MAX_TRIALS):
        if not -length * slope > 1e-15 * value:
            break
        trial, trial_value = try_length(length)
        if trial_value - value < _DECREASE * length * slope:
            return trial, length
        length *= _parabola_minimum(length * slope, trial_value - value)
    return None


def _parabola_minimum(slope: float, rise: float) -> float:
    """Minimise the parabola with p'(0) = slope, p(1) - p(0) = rise, on [0.1, 0.7]."""
    if not slope < rise < math.inf:
        return 0.1
    return min(0.7, max(0.1, slope / (2 * (slope - rise))))


def dot(a: ndarray, b: ndarray) -> float:
    """Compute the inner product of two matrices."""
    return float(np.vdot(a, b))
