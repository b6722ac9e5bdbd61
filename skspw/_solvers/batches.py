"""The objective of AdamW: the weighted mean loss, a mini-batch at a time."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._engines import Engine
from .._losses import Loss
from .._rows.base import Block, working_dtype


class MeanLoss:
    """A function of W and the intercept, uncentred as in `torch.nn.Linear`."""

    def __init__(
        self, block: Block, engine: Engine, loss: Loss, fit_intercept: bool
    ) -> None:
        self.n_rows = len(block.index)
        self._block, self._engine, self._loss = block, engine, loss
        self._fit_intercept = fit_intercept
        self._mean_weight = float(block.sample_weight.sum()) / self.n_rows
        self._center = np.zeros(block.X.shape[1], working_dtype(block.X))

    def batches(self, size: int, generator: np.random.Generator) -> Iterator[ndarray]:
        """One pass over the rows, in a new order."""
        order = generator.permutation(self._block.index)
        for start in range(0, self.n_rows, size):
            yield order[start : start + size]

    def __call__(self, weights: Tensor, batch: ndarray) -> tuple[float, Tensor]:
        """Unbiased estimates of the value and the gradient."""
        value, gradient = self._engine.loss_and_gradient(
            self._block.take(batch), self._loss, weights, self._center
        )
        scale = 1 / (len(batch) * self._mean_weight)
        array = gradient.numpy()  # On so small an array, NumPy is the quicker.
        array *= scale
        if not self._fit_intercept:
            array[-1] = 0
        return value * scale, gradient
