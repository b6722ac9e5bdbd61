"""The objective of AdamW: the weighted mean loss, a mini-batch at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._losses import Loss
from .._problem import Problem
from .._rows.base import Block


class WeightSeen(NamedTuple):
    """The mean weight of all rows so far, over the calls of `partial_fit`.

    Gradients are divided by it. Under each call's own mean, the weight of a single
    row would cancel.
    """

    mean_weight: float
    n_rows: float

    @classmethod
    def after(cls, block: Block, saved: Mapping[str, ndarray]) -> "WeightSeen":
        before = cls(*(float(saved.get(name, 0)) for name in cls._fields))
        weights = block.sample_weight[block.index]
        n_rows = before.n_rows + len(weights)
        share = len(weights) / n_rows
        mean = (1 - share) * before.mean_weight + share * float(weights.mean())
        return cls(mean, n_rows)

    def as_state(self) -> dict[str, ndarray]:
        return {name: np.array(value) for name, value in self._asdict().items()}


class MeanLoss:
    """A function of W and the intercept, uncentred as in `torch.nn.Linear`."""

    def __init__(self, problem: Problem, loss: Loss, seen: WeightSeen) -> None:
        rows, block = problem.rows, problem.block
        self.block, self.engine, self.loss = block, problem.engine, loss
        self.fit_intercept = problem.fit_intercept
        self.mean_weight = float(block.sample_weight[block.index].mean())
        self._seen = seen
        self._center = np.zeros(rows.n_features, rows.dtype)

    def __call__(self, weights: Tensor, batch: ndarray) -> tuple[float, Tensor]:
        """Unbiased estimates of the value, and of the gradient; see `WeightSeen`."""
        value, gradient = self.engine.loss_and_gradient(
            self.block.take(batch), self.loss, weights, self._center
        )
        array = gradient.numpy()  # On so small an array, NumPy is the quicker.
        array *= self.gradient_scale(len(batch))
        if not self.fit_intercept:
            array[-1] = 0
        return value / (len(batch) * self.mean_weight), gradient

    def value(self, weights: Tensor) -> float:
        """On all the rows."""
        (total,) = self.engine.loss(self.block, self.loss, weights, self._center)
        return total / (len(self.block.index) * self.mean_weight)

    def gradient_scale(self, n_rows: int) -> float:
        """The factor of the gradient that a batch of so many rows adds up to."""
        return 1 / (n_rows * self._seen.mean_weight)
