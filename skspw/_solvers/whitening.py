"""Features in which the Hessian keeps its digits, however alike the columns are."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from .._problem import Problem
from .._problem.linalg import (
    add_own_products,
    cholesky,
    diagonals,
    invert_lower,
    reciprocal,
)
from .._rows.base import Block
from .._utils import CHUNK_VALUES
from .sampling import CenteredFeatures

_RIDGE = 1e-10
"""Columns that differ by less are only partly told apart."""


class WhitenedFeatures(NamedTuple):
    """Centred features times `whitening`, which makes them uncorrelated."""

    centered: CenteredFeatures
    whitening: ndarray

    @classmethod
    def of(cls, problem: Problem, columns: ndarray) -> Self:
        """Whiten these columns over all the rows, to a mean square of at most 1."""
        centered = CenteredFeatures(problem.stats.center, columns)
        (gram,) = problem.rows.sum(_gram, centered, len(columns) + 1)
        if not problem.fit_intercept:
            gram[-1] = gram[:, -1] = 0
        scale = np.sqrt(reciprocal(gram.diagonal()))
        gram *= scale
        gram *= scale[:, None]
        diagonals(gram)[:] = 1
        inverse = invert_lower(cholesky(gram, _RIDGE))
        inverse *= scale * math.sqrt(problem.stats.total_weight)
        return cls(centered, inverse.T)

    def read(self, block: Block, rows: ndarray) -> ndarray:
        return self.centered.read(block, rows) @ self.whitening

    def leverages(self, X: ndarray) -> ndarray:
        return 1 + np.einsum("ij,ij->i", X, X)


def _gram(block: Block, features: CenteredFeatures, width: int) -> tuple[ndarray]:
    gram = np.zeros((width, width))
    for rows in block.chunks(width, CHUNK_VALUES):
        X = features.read(block, rows)
        X *= np.sqrt(block.sample_weight[rows])[:, None]
        add_own_products(gram[None], X[None])
    return (gram,)
