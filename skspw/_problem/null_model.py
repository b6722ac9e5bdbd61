"""Intercept-only models, whose loss depends only on each class's total weight."""

import numpy as np
import torch
from numpy import ndarray
from scipy.optimize import minimize
from torch import Tensor

from .._losses import Loss
from .._rows.base import Block, Rows
from .._utils import CHUNK_VALUES

_OPTIONS = {"ftol": 1e-14, "gtol": 1e-10, "maxiter": 200}
"""Tolerances near float64's limit, which is cheap with only one row per class."""


class NullModel:
    """The loss as a function of the intercept alone."""

    def __init__(self, rows: Rows, n_scores: int) -> None:
        (totals,) = rows.sum(_class_totals, max(2, n_scores))
        labels = np.flatnonzero(totals)
        self._total_weight, size = totals.sum(), max(1, CHUNK_VALUES // n_scores)
        self._chunks = [
            (torch.from_numpy(chunk), torch.from_numpy(totals[chunk]))
            for chunk in np.split(labels, range(size, len(labels), size))
        ]

    def value(self, loss: Loss, intercept: ndarray) -> float:
        return self._total(loss, torch.from_numpy(intercept.astype(np.float64))).item()

    def best_intercept(self, loss: Loss, start: ndarray) -> ndarray:
        """Minimise a loss without kinks over the intercept."""

        def mean_and_gradient(intercept: ndarray) -> tuple[float, ndarray]:
            with torch.enable_grad():
                scores = torch.from_numpy(intercept.copy()).requires_grad_()
                mean = self._total(loss, scores) / self._total_weight
                return mean.item(), torch.autograd.grad(mean, scores)[0].numpy()

        return minimize(
            mean_and_gradient, start, jac=True, method="L-BFGS-B", options=_OPTIONS
        ).x

    def _total(self, loss: Loss, intercept: Tensor) -> Tensor:
        parts = [
            loss(intercept.expand(len(labels), -1), labels) @ totals
            for labels, totals in self._chunks
        ]
        return sum(parts[1:], parts[0])


def _class_totals(block: Block, n_classes: int) -> tuple[ndarray]:
    labels, sample_weight = block.labels[block.index], block.sample_weight[block.index]
    return (np.bincount(labels, sample_weight, n_classes).astype(np.float64),)
