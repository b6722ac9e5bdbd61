"""Gram matrices of weighted rows, estimated from those that matter most."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor


def add_sampled_grams(
    grams: Tensor,
    X: Tensor,
    weights: ndarray,
    importances: ndarray,
    size: int,
    generator: np.random.Generator,
) -> None:
    """Add about Σ_i weights[k, i] x_i x_iᵀ to each `grams[k]`, from `size` rows."""
    picks, factors = priority_sample(importances, size, generator)
    sample = X.index_select(0, torch.from_numpy(picks.flatten()))
    sample = sample.view(*picks.shape, X.shape[1])
    sample *= torch.from_numpy(
        np.sqrt(factors * np.take_along_axis(weights, picks, 1))
    )[..., None]
    grams.baddbmm_(sample.mT, sample)


def priority_sample(
    importances: ndarray, size: int, generator: np.random.Generator
) -> tuple[ndarray, ndarray]:
    """`size` columns for each row, and the factors that make a sum over them unbiased.

    Important entries are certain to be drawn (Duffield, Lund and Thorup, 2007).
    """
    shape = importances.shape
    if size >= shape[1]:
        return np.broadcast_to(np.arange(shape[1]), shape), np.ones(shape)
    priorities = importances / (generator.random(shape[1]) - 1)
    order = np.argpartition(priorities, size)
    threshold = -np.take_along_axis(priorities, order[:, size, None], 1)
    picks = order[:, :size]
    drawn = np.take_along_axis(importances, picks, 1)
    is_chance = drawn < threshold
    return picks, np.divide(threshold, drawn, np.ones(picks.shape), where=is_chance)
