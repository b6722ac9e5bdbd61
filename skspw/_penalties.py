"""Penalties on the weights W. None sees the intercept, or the data."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class L2:
    """weight_decay / 2 · ‖W‖²."""

    weight_decay: float

    def value(self, weights: Tensor) -> float:
        flat = weights.reshape(-1)
        return self.weight_decay / 2 * float(torch.dot(flat, flat))

    def add_gradient(self, weights: Tensor, gradient: Tensor) -> None:
        """In place, as W can be too large to copy."""
        gradient.add_(weights, alpha=self.weight_decay)

    def prox(self, weights: Tensor, step: float) -> Tensor:
        """The V that minimises step · value(V) + ‖V - weights‖² / 2."""
        return weights / (1 + step * self.weight_decay)
