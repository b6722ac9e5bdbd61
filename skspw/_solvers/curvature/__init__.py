"""Approximations to the Hessian, from cheap to exact, and the rule that picks one.

| `Curvature`      | Module     | Made from                                          |
|------------------|------------|----------------------------------------------------|
| `Gram`           | `gram`     | XᵀX, times a typical second derivative             |
| `ClassBlocks`    | `blocks`   | A sample of rows, with guessed second derivatives  |
| `Woodbury`       | `woodbury` | Exact second derivatives, as a few rank-one terms  |
| `ExactHessian`   | `exact`    | Exact second derivatives, on all rows or a sample  |

`builder` sums the rows for the sampled ones, and `ladder` holds the rule. `ScaledGram`
and `WorkingSetHessian` are the first and the last on the proximal step's working set.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import Penalty
from ..._problem import Problem
from ..._problem.derivatives import ScoreDerivatives
from ..._rows.base import Rows
from ..line_search import dot

MAX_ENTRIES = 2**24
"""The size of the largest Hessian, which takes 128 MB."""
EXACT_SAFETY, MAX_SAFETY = 1e3, 1e9
"""Safety factors on the Newton decrement: under an exact Hessian, and under one that
says nothing about the true curvature. The second asks for all the digits of float64."""


class Site(NamedTuple):
    """The objective and the point at which a curvature is measured."""

    problem: Problem
    rows: Rows
    """The problem's rows, or those that shrinking has kept."""
    loss: Loss
    penalty: Penalty
    point: ndarray
    value: float
    entries: ndarray | None = None
    """The flat positions in the point that may move. None means all of them."""

    @property
    def derivatives(self) -> ScoreDerivatives:
        return self.problem.derivatives(self.loss, self.point)

    def layout(self) -> tuple[ndarray, ndarray, ndarray]:
        """Return the columns of the `entries`, and each entry's place and class.

        A place is a position among those columns, after which comes the intercept.
        """
        assert self.entries is not None
        features, classes = np.divmod(self.entries, self.problem.n_scores)
        columns = np.unique(features[features < self.rows.n_features])
        return columns, columns.searchsorted(features), classes


class Curvature:
    """An approximation H to the Hessian at a `Site`.

    The smooth step needs `solve`, whose H includes the L2 penalty. The proximal step
    needs `matvec` and `diagonal`, whose H is that of the loss on the site's entries.
    """

    safety = math.inf
    """The factor that makes the Newton decrement under H a bound; see `certificate`."""
    max_decrease = 0.0
    """The bound holds until the objective has fallen by this fraction."""
    needs_preparing = False
    is_exact = False
    """Whether H is the whole Hessian, and so worth a new build at each step."""
    diagonal: ndarray

    def solve(self, gradient: ndarray) -> ndarray:
        """Return H⁻¹ times a gradient of the shape of a point, or a stack of them."""
        raise NotImplementedError

    def decrement(self, gradient: ndarray, solved: ndarray) -> float:
        """Return the Newton decrement, given a gradient and its `solve`."""
        return dot(gradient, solved) / 2

    def prepare_bound(self) -> None:
        """Make `decrement` the one that `safety` applies to, if it `needs_preparing`."""

    def matvec(self, vector: ndarray) -> ndarray:
        """Return H times a vector that has a value for each of the site's entries."""
        raise NotImplementedError


def outlier_safety(problem: Problem, ratio: float) -> float:
    """Return the safety factor of an exact Hessian, for columns with this outlier ratio.

    An outlier lends its direction a large curvature, which vanishes once it is fitted.
    """
    return min(max(EXACT_SAFETY, ratio * math.sqrt(problem.rows.n_rows)), MAX_SAFETY)
