"""Centred, and optionally whitened, columns of X, from which Hessians are built."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from .._rows.base import Block
from .._utils import CHUNK_VALUES
from . import Problem
from .gram import dominant_columns
from .linalg import add_own_products, cholesky, diagonals, invert_lower, reciprocal
from .statistics import outlier_ratio

_RIDGE = 1e-10
"""The ridge added in whitening. Columns that differ by less stay partly correlated."""
_MAX_WHITENED = 1024
"""The most unpenalised features to whiten. With more, only the Newton decrement can
establish convergence."""


class Features(NamedTuple):
    """The vectors x_i: centred columns of X and a 1, times `whitening` if given."""

    center: ndarray
    columns: ndarray
    precisions: ndarray
    """The factor on each feature's square in a row's leverage."""
    whitening: ndarray | None = None
    """Of shape (len(columns) + 1, width)."""
    span: ndarray | None = None
    """An orthonormal basis of the range of `whitening`, or None if that is the whole
    space of weights."""

    @classmethod
    def centred(cls, problem: Problem, columns: ndarray) -> Self:
        """Use these columns unwhitened, with leverages from their variances alone."""
        stats = problem.stats
        scale = stats.total_weight / (len(columns) + 1)
        precisions = np.append(scale * reciprocal(stats.scatter[columns]), 0)
        return cls(stats.center, columns, precisions)

    @classmethod
    def in_row_span(cls, problem: Problem, columns: ndarray) -> Self:
        """Whiten the span of the rows, in which all the loss's curvature lies.

        Dominant columns are kept separate, or the others would lose precision.
        """
        features, block = cls.centred(problem, columns), problem.block
        is_apart = np.append(np.isin(columns, dominant_columns(problem.stats)), True)
        basis = np.linalg.qr(features.read(block, block.index)[:, ~is_apart].T).Q
        span = np.zeros((len(is_apart), basis.shape[1] + is_apart.sum()))
        span[~is_apart, : basis.shape[1]] = basis
        span[is_apart, basis.shape[1] :] = np.eye(is_apart.sum())
        return features._replace(whitening=span, span=span).whitened(problem)

    def whitened(self, problem: Problem) -> Self:
        """Make the features uncorrelated, with a mean square of at most 1.

        A Hessian in these features stays accurate, however correlated the columns are.
        """
        (gram,) = problem.rows.sum(_gram, self)
        if not problem.fit_intercept:
            gram[-1] = gram[:, -1] = 0
        scale = np.sqrt(reciprocal(gram.diagonal()))
        if self.span is not None:  # After centring, one direction is pure rounding.
            scale[:-1] = scale[:-1].clip(max=np.median(scale) / math.sqrt(_RIDGE))
        gram *= scale
        gram *= scale[:, None]
        diagonals(gram)[:] = 1
        inverse = invert_lower(cholesky(gram, _RIDGE))
        inverse *= scale * math.sqrt(problem.stats.total_weight)
        whitening = inverse.T if self.whitening is None else self.whitening @ inverse.T
        return self._replace(precisions=np.ones(len(gram)), whitening=whitening)

    @property
    def width(self) -> int:
        return len(self.precisions if self.whitening is None else self.whitening.T)

    def read(self, block: Block, rows: ndarray) -> ndarray:
        """Return the x_i of these rows in float64, of shape (len(rows), width)."""
        is_all = len(self.columns) == len(self.center)
        part = block.read(rows, self.center.dtype, None if is_all else self.columns)
        X = np.ones((len(rows), len(self.columns) + 1))
        np.subtract(part, self.center[self.columns], out=X[:, :-1])
        return X if self.whitening is None else X @ self.whitening

    def leverages(self, X: ndarray) -> ndarray:
        """Estimate the leverage of each of the rows that `read` returned."""
        return 1 + np.square(X) @ self.precisions


class FreeColumns:
    """The non-constant columns without a penalty, for `certificate.allowance`.

    The allowance needs their gradient in units of the scores, however the columns are
    scaled and correlated.
    """

    def __init__(self, problem: Problem, is_free: ndarray) -> None:
        self.columns = np.flatnonzero(is_free & (problem.stats.scatter > 0))
        self._problem, self._whitening = problem, np.empty((0, 0))
        if 0 < len(self.columns) <= _MAX_WHITENED:
            # Moving typical rows' scores by 1 moves an outlier's score much further.
            ratio = max(1.0, outlier_ratio(problem.rows, problem.stats, self.columns))
            whitening = (
                Features.centred(problem, self.columns).whitened(problem).whitening
            )
            assert whitening is not None
            self._whitening = ratio * whitening[:-1, :-1].T

    def __len__(self) -> int:
        return len(self.columns)

    def norms(self, gradient: ndarray) -> ndarray:
        """Return the whitened norm, for each score, of a gradient in these columns."""
        if len(self) > _MAX_WHITENED:
            return np.full(gradient.shape[1], np.inf)
        return np.linalg.norm(self._whitening @ gradient, axis=0)

    def spreads(self, W: ndarray) -> ndarray:
        """Estimate the standard deviation that these columns add to each score."""
        stats = self._problem.stats
        return np.sqrt(stats.scatter[self.columns] / stats.total_weight @ np.square(W))


def _gram(block: Block, features: Features) -> tuple[ndarray]:
    gram = np.zeros((features.width, features.width))
    for rows in block.chunks(features.width, CHUNK_VALUES):
        X = features.read(block, rows)
        X *= np.sqrt(block.sample_weight[rows])[:, None]
        add_own_products(gram[None], X[None])
    return (gram,)
