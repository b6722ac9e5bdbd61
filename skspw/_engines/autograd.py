"""The CPU engine that uses torch's autograd, and so does not need numba."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from .._losses import Loss
from .._rows.base import Block


class AutogradEngine:
    """Differentiates the loss with respect to the scores, one chunk at a time.

    The matrix products use NumPy and SciPy, because a global setting can make torch
    compute them in bfloat16.
    """

    def loss_and_gradient(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float, ndarray]:
        value, gradient = 0.0, np.zeros_like(coef)
        for X, scores, labels, sample_weight in self._chunks(block, coef, center):
            losses, score_grad = losses_and_score_grad(
                loss, scores, labels, sample_weight
            )
            value += _weighted_sum(losses, sample_weight)
            gradient[:-1] += X.T @ score_grad.numpy()
            gradient[-1] += score_grad.sum(0).numpy()
        return value, gradient

    def loss(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float]:
        chunks = self._chunks(block, coef, center)
        return (sum(_weighted_sum(loss(g, y), s) for _, g, y, s in chunks),)

    def score_grad(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> ndarray:
        chunks = self._chunks(block, coef, center)
        parts = [losses_and_score_grad(loss, g, y, s)[1] for _, g, y, s in chunks]
        return torch.cat(parts).numpy().T

    def in_double(self) -> "AutogradEngine":
        return self

    def _chunks(
        self, block: Block, coef: ndarray, center: ndarray
    ) -> Iterator[tuple[Any, Tensor, Tensor, Tensor]]:
        """Yield each chunk's rows, scores, labels and sample weights."""
        # Chunks must be large enough to outweigh the cost of adding a full gradient.
        for rows in block.chunks(coef.shape[1], min_values=4 * len(coef)):
            X = centered_rows(block, rows, center, coef.dtype)
            scores = torch.from_numpy(X @ coef[:-1] + coef[-1])
            labels = torch.from_numpy(block.labels[rows]).long()
            yield X, scores, labels, torch.from_numpy(block.sample_weight[rows])


def centered_rows(block: Block, rows: ndarray, center: ndarray, dtype: np.dtype) -> Any:
    """Return a copy of the rows in `dtype`, centred unless they are sparse."""
    if sparse.issparse(block.X):
        return block.X[rows].astype(dtype, copy=False)
    X = block.read(rows, dtype)
    X -= center
    return X


def losses_and_score_grad(
    loss: Loss, scores: Tensor, labels: Tensor, sample_weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute the rows' losses, and their weighted sum's gradient in the scores."""
    with torch.enable_grad():
        losses = loss(scores.requires_grad_(), labels)
    factors = sample_weight.to(scores.dtype)
    # A trial step may overflow. The solver rejects it, but anomaly mode would raise.
    if torch.is_anomaly_enabled() and not (losses * factors).isfinite().all():
        return losses.detach(), torch.full_like(scores, torch.nan)
    (score_grad,) = torch.autograd.grad(losses, scores, factors)
    return losses.detach(), score_grad


def _weighted_sum(losses: Tensor, sample_weight: Tensor) -> float:
    with np.errstate(over="ignore"):  # The solver rejects an infinite loss.
        return float((losses.numpy(force=True) * sample_weight.numpy()).sum())
