"""The engine that runs on torch alone, on the CPU."""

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
    """Differentiates the loss in the scores by autograd, a chunk of rows at a time."""

    def loss_and_gradient(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float, Tensor]:
        value, gradient = 0.0, torch.zeros_like(weights)
        for X, scores, labels, sample_weight in self._chunks(block, weights, center):
            losses, slopes = losses_and_slopes(loss, scores, labels, sample_weight)
            value += _weighted_sum(losses, sample_weight)
            gradient[:-1].addmm_(X.t(), slopes)
            gradient[-1] += slopes.sum(0)
        return value, gradient

    def loss(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float]:
        chunks = self._chunks(block, weights, center)
        return (sum(_weighted_sum(loss(g, y), s) for _, g, y, s in chunks),)

    def slopes(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> ndarray:
        chunks = self._chunks(block, weights, center)
        parts = [losses_and_slopes(loss, g, y, s)[1] for _, g, y, s in chunks]
        return torch.cat(parts).numpy().T

    def gram_product(self, block: Block, vectors: Tensor) -> tuple[Tensor]:
        rows = _sparse_tensor(block.X[block.index], vectors.dtype)
        return (rows.t() @ (rows @ vectors),)

    def in_double(self) -> "AutogradEngine":
        return self

    def _chunks(
        self, block: Block, weights: Tensor, center: ndarray
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Each chunk's rows, scores, labels and sample weights."""
        for rows in block.chunks(weights.shape[1]):
            if sparse.issparse(block.X):
                X = _sparse_tensor(block.X[rows], weights.dtype)
            else:
                dense = block.read(rows, weights.numpy().dtype)
                dense -= center
                X = torch.from_numpy(dense)
            scores = torch.addmm(weights[-1], X, weights[:-1])
            labels = torch.from_numpy(block.labels[rows]).long()
            yield X, scores, labels, torch.from_numpy(block.sample_weight[rows])


def losses_and_slopes(
    loss: Loss, scores: Tensor, labels: Tensor, sample_weight: Tensor
) -> tuple[Tensor, Tensor]:
    """The rows' losses, and the derivatives of their weighted sum in the scores."""
    with torch.enable_grad():
        losses = loss(scores.requires_grad_(), labels)
    (slopes,) = torch.autograd.grad(losses, scores, sample_weight.to(scores.dtype))
    return losses.detach(), slopes


def _weighted_sum(losses: Tensor, sample_weight: Tensor) -> float:
    with np.errstate(over="ignore"):  # The solver rejects an infinite loss.
        return float((losses.numpy(force=True) * sample_weight.numpy()).sum())


def _sparse_tensor(X: Any, dtype: torch.dtype) -> Tensor:
    X = X.tocoo()
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.stack([X.row, X.col])).long(),
        torch.from_numpy(X.data).to(dtype),
        X.shape,
        device="cpu",
        check_invariants=False,
    )
