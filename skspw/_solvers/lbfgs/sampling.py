"""Gram matrices of weighted rows, estimated from those that matter most."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor


def add_sampled_grams(
    grams: Tensor,
    X: Tensor,
    weights: ndarray,
    leverages: ndarray,
    size: int,
    generator: np.random.Generator,
) -> None:
    """Add about Σ_i weights[k, i] x_i x_iᵀ to each `grams[k]`, from `size` rows.

    Outliers and rows with rare features have high `leverages`, and are drawn first.
    """
    picks, sampled = priority_sample(weights * leverages, size, generator)
    sample = X.index_select(0, torch.from_numpy(picks.flatten()))
    sample = sample.view(*picks.shape, X.shape[1])
    sample *= torch.from_numpy(np.sqrt(sampled / leverages[picks]))[..., None]
    grams.baddbmm_(sample.mT, sample)


def priority_sample(
    weights: ndarray, size: int, generator: np.random.Generator
) -> tuple[ndarray, ndarray]:
    """`size` columns for each row, and their weights in an unbiased sum.

    Heavy entries are certain to be drawn (Duffield, Lund and Thorup, 2007).
    """
    n = weights.shape[1]
    if size >= n:
        return np.broadcast_to(np.arange(n), weights.shape), weights
    priorities = weights / (generator.random(n) - 1)
    order = np.argpartition(priorities, size)
    threshold = -np.take_along_axis(priorities, order[:, size, None], 1)
    picks = order[:, :size]
    return picks, np.maximum(np.take_along_axis(weights, picks, 1), threshold)
