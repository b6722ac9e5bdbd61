"""The objective of AdamW: the weighted mean loss, a mini-batch at a time."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._losses import Loss
from .._problem import Problem


class MeanLoss:
    """A function of W and the intercept, uncentred as in `torch.nn.Linear`."""

    def __init__(self, problem: Problem, loss: Loss) -> None:
        rows, block = problem.rows, problem.block
        self._block, self._engine, self._loss = block, problem.engine, loss
        self.index = block.index
        self._fit_intercept = problem.fit_intercept
        self._mean_weight = float(block.sample_weight[self.index].mean())
        self._center = np.zeros(rows.n_features, rows.dtype)

    def batches(self, size: int, generator: np.random.Generator) -> Iterator[ndarray]:
        """One pass over the rows, in a new order."""
        order = generator.permutation(self.index)
        for start in range(0, len(order), size):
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
