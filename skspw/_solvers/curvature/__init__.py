"""Approximations to the Hessian, from cheap to exact, and the rule that picks one.

| `Curvature`      | Module     | Made from                                          |
|------------------|------------|----------------------------------------------------|
| `Gram`           | `gram`     | XᵀX, times a typical second derivative             |
| `ClassBlocks`    | `blocks`   | Sampled rows, with estimated second derivatives    |
| `Woodbury`       | `woodbury` | Exact second derivatives, as a few rank-one terms  |
| `ExactHessian`   | `exact`    | Exact second derivatives, on all rows or a sample  |

`builder` computes the sums over sampled rows, and `ladder` picks the curvature. On its
working set, the proximal step uses `ScaledGram` in place of `Gram`, and
`WorkingSetHessian` in place of `ExactHessian`.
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
"""The maximum number of entries in a Hessian, which then takes 128 MB."""
EXACT_SAFETY, MAX_SAFETY = 1e3, 1e9
"""Safety factors on the Newton decrement: for an exact Hessian, and for an
approximation that says nothing about the true curvature. The second needs all of
float64's digits."""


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
    """The flat indices of the point's entries that may change, or None for all."""

    @property
    def derivatives(self) -> ScoreDerivatives:
        return self.problem.derivatives(self.loss, self.point)

    def layout(self) -> tuple[ndarray, ndarray, ndarray]:
        """Return the columns of the `entries`, and each entry's place and class.

        A place is an index into those columns, or len(columns) for the intercept.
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
    """The factor that turns the Newton decrement into a bound; see `certificate`."""
    max_decrease = 0.0
    """The bound holds until the objective has fallen by this fraction."""
    needs_preparing = False
    is_exact = False
    """Whether H is the full Hessian, and so is worth rebuilding at each step."""
    diagonal: ndarray

    def solve(self, gradient: ndarray) -> ndarray:
        """Return H⁻¹ times a gradient shaped like a point, or times a stack of them."""
        raise NotImplementedError

    def decrement(self, gradient: ndarray, solved: ndarray) -> float:
        """Return the Newton decrement, given a gradient and its `solve`."""
        return dot(gradient, solved) / 2

    def prepare_bound(self) -> None:
        """Prepare `decrement` for use as a bound, if `needs_preparing` is set."""

    def matvec(self, vector: ndarray) -> ndarray:
        """Return H times a vector that has a value for each of the site's entries."""
        raise NotImplementedError


def outlier_safety(problem: Problem, ratio: float) -> float:
    """Return the safety factor of an exact Hessian, given the columns' outlier ratio.

    An outlier adds a large curvature in its direction, which vanishes once it is
    fitted.
    """
    return min(max(EXACT_SAFETY, ratio * math.sqrt(problem.rows.n_rows)), MAX_SAFETY)
