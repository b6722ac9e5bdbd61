"""Penalties on the weights W. None sees the intercept, or the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor


@dataclass(frozen=True)
class L2:
    """weight_decay / 2 · ‖W‖²."""

    weight_decay: float

    def value(self, weights: ndarray | Tensor) -> float:
        array = np.asarray(weights)
        return self.weight_decay / 2 * float(np.vdot(array, array))

    def add_gradient(
        self, weights: ndarray | Tensor, gradient: ndarray | Tensor
    ) -> None:
        """In place."""
        total = np.asarray(gradient)
        total += self.weight_decay * np.asarray(weights)

    def prox(self, weights: Tensor, step: float) -> Tensor:
        """The V that minimises step · value(V) + ‖V - weights‖² / 2."""
        return weights / (1 + step * self.weight_decay)


def make_penalty(params: Mapping[str, Any], weight_decay: float) -> L2:
    """The penalty that an estimator's parameters ask for, at this strength."""
    return L2(weight_decay)
