"""The part of the Hessian that comes from one block of rows."""

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ...._losses import Loss
from ...._losses.curvature import Curvature
from ...._rows.base import Block
from ..sampling import add_sampled_grams, priority_sample
from .features import Features
from .plans import Plan

_KINK_AHEAD = 0.03
"""A row on a straight part of its loss still has a kink ahead. Curvature of this share
of its slope keeps a step from running far past that."""
_OUTLIER_SHARE = 0.2
"""Of the sample, drawn by leverage alone: an outlier matters at the least curvature."""
_CHUNK_VALUES = 2**21


def hessian_sums(
    block: Block,
    loss: Loss,
    point: Tensor,
    features: Features,
    plan: Plan,
    share: float,
) -> tuple[Tensor, float, float]:
    """The blocks, from a `share` of the rows; their total curvature; and their loss.

    Of a whole Hessian, only the lower triangle is filled in.
    """
    n_scores, width = point.shape[1], len(features.whitening)
    blocks, total, value = torch.from_numpy(np.zeros(plan.shape)), 0.0, 0.0
    generator = np.random.default_rng(len(block.index))
    n_outputs = 16 * n_scores + 2 * width + int(share * plan.shape[0] * plan.shape[1])
    for rows in block.chunks(n_outputs, max(_CHUNK_VALUES, blocks.numel() // 2)):
        weights, size = block.sample_weight[rows], int(share * len(rows)) + 1
        losses, curvature = _differentiate(block, rows, loss, point, features.center)
        diagonal = curvature.diagonal().numpy().T * weights
        total += float(diagonal.sum()) / n_scores
        value += float(losses.numpy() @ weights)
        bent = np.flatnonzero(diagonal.any(0))
        if not len(bent):
            continue
        X, diagonal = features.read(block, rows[bent]), diagonal[:, bent]
        bends = diagonal if plan.kind == "by class" else diagonal.mean(0, keepdims=True)
        floor = _OUTLIER_SHARE * bends.mean(1, keepdims=True) * (bends > 0)
        importances = (bends + floor) * (1 + X.square().sum(1).numpy())
        size = min(size, int(np.count_nonzero(bends, axis=1).max()))
        if plan.kind == "whole":
            [picks], [factors] = priority_sample(importances, size, generator)
            scales = np.sqrt(weights[bent[picks]] * factors)
            X = torch.from_numpy(X.numpy()[picks] * scales[:, None])
            _add_coupled(blocks[0], X, curvature, bent[picks], diagonal[:, picks])
        else:
            add_sampled_grams(blocks, X, bends, importances, size, generator)
    return blocks, total, value


def _differentiate(
    block: Block, rows: ndarray, loss: Loss, point: Tensor, center: ndarray
) -> tuple[Tensor, Curvature]:
    if sparse.issparse(block.X):
        W = point[:-1].numpy()
        scores = torch.from_numpy(block.X[rows] @ W - center @ W) + point[-1]
    else:
        X = torch.from_numpy(block.read(rows, np.float64) - center)
        scores = torch.addmm(point[-1], X, point[:-1])
    labels = torch.from_numpy(block.labels[rows]).long()
    curvature = loss.curvature(scores, labels)
    with torch.enable_grad():
        losses = loss(scores.requires_grad_(), labels)
        (slopes,) = torch.autograd.grad(losses.sum(), scores)
    ahead = Curvature(_KINK_AHEAD * slopes.abs())
    if loss.shift_invariant:  # The row does not mind its classes moving together.
        shares = slopes / slopes.abs().sum(1, keepdim=True).clamp(min=1e-200)
        ahead = Curvature(
            torch.zeros_like(slopes), ((_KINK_AHEAD * slopes, 2 * shares),)
        )
    return losses.detach(), curvature.plus(ahead)


def _add_coupled(
    hessian: Tensor, X: Tensor, curvature: Curvature, rows: ndarray, diagonal: ndarray
) -> None:
    """Add Σ_i H_i ⊗ x_i x_iᵀ, a class at a time, from the rows that it bends."""
    width = X.shape[1]
    is_bent = diagonal > np.finfo(np.float64).eps * diagonal.sum(0)
    for k in np.flatnonzero(is_bent.any(1)).tolist():
        part = X[torch.from_numpy(is_bent[k])]
        column = curvature.column(k, torch.from_numpy(rows[is_bent[k]]))[:, k:]
        products = (column[:, :, None] * part[:, None]).flatten(1)
        hessian[k * width :, k * width : (k + 1) * width].addmm_(products.T, part)
