"""The line searches, on (x - 1)² behind a wall where the value overflows."""

import numpy as np
import pytest

from skspw._solvers.line_search import Trial, armijo_search, wolfe_search


def parabola(x):
    return (float((x[0] - 1) ** 2) if x[0] < 1.5 else np.inf), 2 * (x - 1)


@pytest.mark.parametrize("length", [1e-3, 1, 1e6])
def test_wolfe_search_meets_both_conditions(length):
    start = Trial(np.zeros(1), *parabola(np.zeros(1)))
    end = wolfe_search(parabola, start, np.array([length]), np.inf, 1e-14)
    assert end.value < start.value
    assert end.gradient[0] >= 0.9 * start.gradient[0]


def test_armijo_search_steps_back_from_an_overflow():
    def try_length(length):
        return 100 * length, parabola(np.array([100 * length]))[0]

    x, length = armijo_search(try_length, 1.0, -200.0)
    assert 0 < x == 100 * length < 1.5


def test_neither_goes_uphill():
    start = Trial(np.zeros(1), *parabola(np.zeros(1)))
    assert wolfe_search(parabola, start, np.array([-1.0]), np.inf, 1e-14) is None
    assert armijo_search(lambda length: (None, 1 + length), 1.0, -2.0) is None
