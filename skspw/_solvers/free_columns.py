"""Features without a penalty, which the bounds on the minimum treat as the intercept.

No penalty holds their weights, so a duality gap cannot cover them. Like the intercept,
they are taken to move the scores by about a margin more. That needs their slopes in
units of the scores, however they are scaled and correlated.
"""

from functools import cached_property

import numpy as np
from numpy import ndarray

from .._penalties import Penalty
from .._problem import Problem
from .._problem.statistics import outlier_ratio
from .whitening import WhitenedFeatures

_MAX_WHITENED = 1024
"""More are left to the bounds of Newton's method, as under a decay of 0."""


class FreeColumns:
    """The columns that vary, and have no penalty."""

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        is_free = penalty.are_free(problem.rows.n_features)
        self.columns = np.flatnonzero(is_free & (problem.stats.scatter > 0))
        self._problem = problem

    def slopes(self, gradient: ndarray) -> ndarray:
        """Turn the rows of a gradient for these columns into slopes for each margin."""
        if len(self.columns) > _MAX_WHITENED:
            return np.full_like(gradient[:1], np.inf)
        return self._whitening.T @ gradient

    def spreads(self, W: ndarray) -> ndarray:
        """Estimate how far these columns' weights move each score."""
        stats = self._problem.stats
        return np.sqrt(stats.scatter[self.columns] / stats.total_weight @ np.square(W))

    @cached_property
    def _whitening(self) -> ndarray:
        problem = self._problem
        # To move the bulk of the rows by a margin moves far ones by many.
        ratio = max(1.0, outlier_ratio(problem.rows, problem.stats, self.columns))
        return ratio * WhitenedFeatures.of(problem, self.columns).whitening[:-1, :-1]
