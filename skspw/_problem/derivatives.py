"""Derivatives of the loss with respect to each row's scores, and their summaries."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .._engines import Engine
from .._engines.autograd import centered_rows
from .._losses import Loss
from .._losses.hessians import RowHessians
from .._rows.base import CACHED_VALUES, Block, Rows


@dataclass(frozen=True)
class ScoreDerivatives:
    """The derivatives at one point, computed in chunks to limit memory use."""

    engine: Engine
    loss: Loss
    coef: ndarray
    center: ndarray

    @property
    def n_scores(self) -> int:
        return self.coef.shape[1]

    def of(self, block: Block, rows: ndarray) -> ndarray:
        """Compute the weighted losses' score gradients, of shape (n_scores, n_rows)."""
        return self.engine.score_grad(
            block.take(rows), self.loss, self.coef, self.center
        )

    def scores(self, block: Block, rows: ndarray) -> Tensor:
        """Compute the scores at the point, of shape (n_rows, n_scores)."""
        coef = self.coef
        X = centered_rows(block, rows, self.center, coef.dtype)
        return torch.from_numpy(X @ coef[:-1] + coef[-1])

    def hessians(self, block: Block, rows: ndarray) -> RowHessians:
        """Compute the exact Hessian of each row's unweighted loss in its scores."""
        labels = torch.from_numpy(block.labels[rows]).long()
        return self.loss.curvature(self.scores(block, rows), labels).numpy()

    def curvatures(self, block: Block, rows: ndarray) -> ndarray:
        """Estimate the weighted second derivatives from the first, shaped like `of`."""
        sample_weight = block.sample_weight[rows]
        sizes = self._sizes(block, rows) / sample_weight
        return sample_weight * self.loss.margin.typical_curvature(sizes)

    def class_curvatures(self, rows: Rows) -> ndarray:
        """Sum `curvatures` over the rows, for each score."""
        return rows.sum(self._class_curvatures)[0]

    def max_slope(self, rows: Rows) -> float:
        """Find the largest absolute derivative of any row's unweighted loss."""
        return float(max(rows.sum(self._max_slope)[0], default=0))

    def nonzero(self, rows: Rows) -> Rows:
        """Select the rows whose gradient is not zero."""
        return rows.select(self._nonzero)

    def _class_curvatures(self, block: Block) -> tuple[ndarray]:
        parts = (self.curvatures(block, rows).sum(1) for rows in self._pieces(block))
        return (sum(parts, np.zeros(self.n_scores)),)

    def _max_slope(self, block: Block) -> tuple[list[float]]:
        largest = (
            self._sizes(block, rows) / block.sample_weight[rows]
            for rows in self._pieces(block)
        )
        return ([piece.max() for piece in largest],)

    def _nonzero(self, block: Block) -> ndarray:
        masks = [self._sizes(block, rows).any(0) for rows in self._pieces(block)]
        return np.concatenate(masks) if masks else np.empty(0, bool)

    def _sizes(self, block: Block, rows: ndarray) -> ndarray:
        return np.abs(self.of(block, rows))

    def _pieces(self, block: Block) -> Iterator[ndarray]:
        size = max(256, CACHED_VALUES // self.n_scores)
        for start in range(0, len(block.index), size):
            yield block.index[start : start + size]
