"""The objective in the span of the rows, for sparse data with far more columns.

The optimal W is XᵀA for a matrix A with a row per sample. Working with A takes
the steps that L-BFGS would take in W, on far shorter vectors.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ..._engines import Engine
from ..._problem.gram import CURVATURE
from ..._problem.moments import Moments
from ..._rows.base import Block, Rows
from ..._rows.memory import MemoryRows
from .objective import Objective

_MIN_WIDTH_RATIO = 4
_MIN_EFFECTIVE_COLUMNS = 100


@dataclass(frozen=True)
class RowSpan:
    """Two views of the training rows X."""

    identity: MemoryRows
    """The labels with the identity for features: its weights are the scores."""
    columns: MemoryRows
    """Xᵀ."""
    shares: Tensor
    """Each row's part of the total weight."""


def row_span(rows: Rows, moments: Moments) -> RowSpan | None:
    """The span of the rows, if it is the cheaper place to work."""
    if not (isinstance(rows, MemoryRows) and rows.is_sparse):
        return None
    # Columns cannot be rescaled there, so no few of them may dominate.
    parts = moments.scatter / moments.scatter.sum()
    is_even = parts.square().sum() < 1 / _MIN_EFFECTIVE_COLUMNS
    if rows.n_features < _MIN_WIDTH_RATIO * rows.n_rows or not is_even:
        return None

    X, labels, sample_weight, index = rows.block
    labels, sample_weight = labels[index], sample_weight[index]
    identity = sparse.eye_array(len(index), format="csr")
    transposed = X[index].T.tocsr()
    used = np.flatnonzero(np.diff(transposed.indptr))
    blocks = (
        Block(identity, labels, sample_weight, np.arange(len(index))),
        Block(transposed, labels[:0], sample_weight[:0], used),
    )
    views = [MemoryRows(block, rows.n_scores, rows.threads) for block in blocks]
    return RowSpan(
        views[0], views[1], torch.from_numpy(sample_weight / moments.total_weight)
    )


@dataclass(frozen=True)
class SpanObjective(Objective):
    """A point holds A, and then the centred scores Z = X XᵀA.

    The gradient in W is XᵀR, and its product with a step Xᵀ dA is R · dZ. So R in
    the place of Z, with zeros in the place of A, acts as the gradient of a point.
    """

    span: RowSpan

    def __call__(self, point: Tensor) -> tuple[float, Tensor]:
        n = self.rows.n_rows
        value, slopes = self._loss_and_slopes(point)
        gradient = torch.zeros_like(point)
        torch.add(slopes[:n], point[:n], alpha=self.weight_decay, out=gradient[n:-1])
        gradient[-1] = slopes[-1]
        squared_norm = float(point[:n].view(-1) @ point[n:-1].view(-1))
        return value + self.weight_decay / 2 * squared_norm, gradient

    def precondition(self, gradient: Tensor) -> Tensor:
        n, shares = self.rows.n_rows, self.span.shares
        typical_eigenvalue = float(self.moments.scatter.sum()) / n
        rate = 1 / (CURVATURE * typical_eigenvalue + self.weight_decay)
        product = torch.empty_like(gradient)
        a, z = product[:n], product[n:-1]
        torch.mul(gradient[n:-1], rate, out=a)
        if self.fit_intercept:  # Centring X centres both sides of X Xᵀ.
            a.addr_(shares, a.sum(0), alpha=-1)
        (scores,) = self.span.columns.sum(_gram_product, self.engine, a)
        torch.sub(scores, self.fit_intercept * (shares @ scores), out=z)
        intercept_rate = self.fit_intercept / (CURVATURE * self.moments.total_weight)
        product[-1] = intercept_rate * gradient[-1]
        return product

    def steepest_slope(self, point: Tensor) -> float:
        slopes = self._loss_and_slopes(point)[1][:-1].abs().amax(1)
        return float((slopes / self.span.shares).max()) / self.moments.total_weight

    def origin(self, n_scores: int) -> Tensor:
        return self.span.shares.new_zeros(2 * self.rows.n_rows + 1, n_scores)

    def to_weights(self, point: Tensor, dtype: np.dtype) -> ndarray:
        array = point.numpy()
        W = self.span.columns.block.X @ array[: self.rows.n_rows]
        intercept = array[-1] - self.moments.center @ W
        return np.vstack([W, intercept], dtype=dtype)

    def _loss_and_slopes(self, point: Tensor) -> tuple[float, Tensor]:
        scores = point[self.rows.n_rows :]
        return self.span.identity.sum(
            self.engine.loss_and_gradient, self.loss, scores, self.moments.center
        )


def _gram_product(block: Block, engine: Engine, vectors: Tensor) -> tuple[Tensor]:
    return (engine.gram_product(block.X, block.index, vectors),)
