"""exp and log1p of vectors, to about the precision of their type."""

from math import factorial, log

import numpy as np

from .jit import inlined
from .vectors import (
    Vector,
    full,
    is_double,
    maximum,
    minimum,
    nearest_exponent,
    power_of_two,
    where,
)

_LN2 = log(2)
_EXP_SERIES = np.array([1 / factorial(k) for k in range(12)])
_ATANH_SERIES = np.array([1 / (2 * k + 1) for k in range(9)])


@inlined
def exp(x: Vector) -> Vector:
    """Compute eˣ = 2ⁿ eʳ with |r| ≤ ln(2) / 2.

    Very small results are flushed to 0, because subnormal numbers are slow.
    """
    lowest = -300.0 if is_double(x) else -40.0
    clipped = minimum((1024 if is_double(x) else 128) * _LN2, maximum(lowest, x))
    # Adding and subtracting this constant rounds to the nearest integer.
    rounder = 1.5 * 2.0 ** (52 if is_double(x) else 23)
    n = (clipped * (1 / _LN2) + rounder) - rounder
    r = clipped - n * _LN2
    degree = 11 if is_double(x) else 6
    series = full(x, _EXP_SERIES[degree])
    for k in range(degree - 1, -1, -1):
        series = series * r + _EXP_SERIES[k]
    return where(x < lowest, 0, series * power_of_two(n))


@inlined
def log1p(x: Vector) -> Vector:
    """Compute ln(1 + x) = n ln(2) + 2 atanh(s) for x ≥ 0, with |s| < 0.172."""
    n = nearest_exponent(1 + x)
    scale = power_of_two(0 - n)
    reduced = x * scale + (scale - 1)
    s = reduced / (2 + reduced)
    degree = 8 if is_double(x) else 3
    series = full(x, _ATANH_SERIES[degree])
    for k in range(degree - 1, -1, -1):
        series = series * (s * s) + _ATANH_SERIES[k]
    return n * _LN2 + 2 * s * series
