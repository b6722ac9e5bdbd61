"""The engine that runs on torch alone, on any device."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from .._losses import Loss
from .._rows.base import Block, torch_dtype, working_dtype

_ACCELERATOR_CHUNK_VALUES = 2**24


class AutogradEngine:
    """Differentiates the loss in the scores by autograd, a chunk of rows at a time.

    If `resident` is an array in memory and fits on the device, it is copied there
    once and stands for every block's X. Otherwise each pass sends the chunks.
    """

    def __init__(self, device: torch.device, resident: Any = None) -> None:
        self.device = device
        self._resident: Tensor | None = None
        if type(resident) is ndarray:
            with suppress(torch.OutOfMemoryError):
                dtype = torch_dtype(working_dtype(resident))
                self._resident = torch.tensor(resident, dtype=dtype, device=device)

    def loss_and_gradient(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float, Tensor]:
        weights = weights.to(self.device)
        value, gradient = 0.0, torch.zeros_like(weights)
        for X, chunk_value, slopes in self._chunks(block, loss, weights, center):
            value += chunk_value
            gradient[:-1].addmm_(X.t(), slopes)
            gradient[-1] += slopes.sum(0)
        return value, gradient.cpu()

    def loss(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float]:
        chunks = self._chunks(block, loss, weights.to(self.device), center)
        return (sum(value for _, value, _ in chunks),)

    def slopes(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> ndarray:
        chunks = self._chunks(block, loss, weights.to(self.device), center)
        return torch.cat([slopes for _, _, slopes in chunks]).numpy(force=True).T

    def gram_product(self, X: Any, index: ndarray, vectors: Tensor) -> Tensor:
        rows = self._sparse_tensor(X[index], vectors.dtype)
        return (rows.t() @ (rows @ vectors.to(self.device))).cpu()

    def in_double(self) -> "AutogradEngine":
        try:
            torch.zeros(1, dtype=torch.float64, device=self.device)
        except (TypeError, RuntimeError):  # Apple's GPUs have no float64.
            return AutogradEngine(torch.device("cpu"))
        return self

    def _chunks(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> Iterator[tuple[Tensor, float, Tensor]]:
        """Each chunk's rows, its weighted loss, and that loss's slopes."""
        at_least = 0 if self.device.type == "cpu" else _ACCELERATOR_CHUNK_VALUES
        for rows in block.chunks(weights.shape[1], at_least):
            if sparse.issparse(block.X):
                X = self._sparse_tensor(block.X[rows], weights.dtype)
            else:
                X = self._dense_tensor(block, rows, weights.dtype)
                X -= self._tensor(center, weights.dtype)
            scores = torch.addmm(weights[-1], X, weights[:-1]).requires_grad_()
            with torch.enable_grad():
                losses = loss(scores, self._tensor(block.labels[rows], torch.int64))
            sample_weight = block.sample_weight[rows]
            (slopes,) = torch.autograd.grad(
                losses, scores, self._tensor(sample_weight, scores.dtype)
            )
            with np.errstate(over="ignore"):  # The solver rejects an infinite loss.
                value = float((losses.numpy(force=True) * sample_weight).sum())
            yield X, value, slopes

    def _dense_tensor(self, block: Block, rows: ndarray, dtype: torch.dtype) -> Tensor:
        if self._resident is None:
            precision = np.float32 if dtype == torch.float32 else np.float64
            return self._tensor(block.read(rows, precision), dtype)
        return self._resident[self._tensor(rows, torch.int64)].to(dtype)

    def _sparse_tensor(self, X: Any, dtype: torch.dtype) -> Tensor:
        X = X.tocoo()
        return torch.sparse_coo_tensor(
            self._tensor(np.stack([X.row, X.col]), torch.int64),
            self._tensor(X.data, dtype),
            X.shape,
            device=self.device,
            check_invariants=False,
        )

    def _tensor(self, array: ndarray, dtype: torch.dtype) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self.device)
