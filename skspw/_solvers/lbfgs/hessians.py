"""The Hessian at a point, one block a class, as a preconditioner for smooth losses.

Near the optimum only the rows at a class's boundary curve its part of the
objective, and they can look nothing like the data as a whole.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._problem.gram import CURVATURE, FullGram, reciprocal
from ..._problem.slopes import Slopes
from ..._rows.base import Block
from .objective import Objective

_DAMPING = 0.03


def class_hessians(
    objective: Objective,
    slopes: Slopes,
    gram: FullGram,
) -> Tensor:
    """Σ_i h_ik x_i x_iᵀ plus the decay, for each class k, from a sample of the rows.

    x_i is a centred row and then a 1, and h_ik about the loss's second derivative.
    """
    rows, moments, decay = objective.rows, objective.moments, objective.weight_decay
    width = rows.n_features + 1
    # Enough rows for full rank, or as many as a few passes can pay for and it can use.
    affordable = min(1 / slopes.n_scores, 8 / width, 100 * width / rows.n_rows)
    share = max(max(256, 2 * width) / rows.n_rows, affordable)
    rarity = (
        moments.total_weight / width * reciprocal(moments.scatter + decay / CURVATURE)
    )
    (hessians,) = rows.sum(_sampled_hessians, slopes, moments.center, rarity, share)
    constant = torch.nonzero(moments.scatter == 0)[:, 0]  # But for rounding.
    hessians[:, constant] = hessians[:, :, constant] = 0
    # The Gram matrix covers the directions that the sample missed.
    totals = hessians[:, -1:, -1:]
    if objective.loss.margin.vanishes:
        # A class can have no row on its margin now, and meet one at the next step.
        totals.clamp_(
            min=objective.loss.margin.max_curvature * moments.typical_weight / 10
        )
    mean_curvatures = totals / moments.total_weight
    hessians[:, :-1, :-1].addcmul_(mean_curvatures, gram.matrix, value=_DAMPING)
    hessians.diagonal(dim1=1, dim2=2)[:, :-1].add_(decay)
    if not objective.fit_intercept:
        hessians[:, -1] = hessians[:, :, -1] = 0
    return hessians


def _sampled_hessians(
    block: Block,
    slopes: Slopes,
    center: ndarray,
    rarity: Tensor,
    share: float,
) -> tuple[Tensor]:
    n_scores, width = slopes.n_scores, len(center) + 1
    hessians = torch.from_numpy(np.zeros((n_scores, width, width)))
    generator = np.random.default_rng(len(block.index))
    for rows in block.chunks(
        n_scores + width + int(min(1, share) * n_scores * width), 2**19
    ):
        X = torch.from_numpy(np.ones((len(rows), width)))
        np.subtract(block.read(rows), center, out=X[:, :-1].numpy())
        curvatures = slopes.curvatures(block, rows)
        # Outliers and rows with rare features shape the Hessian most.
        leverages = 1 + (X[:, :-1].square() @ rarity).numpy()
        picks, weights = _priority_sample(
            curvatures * leverages, int(share * len(rows)) + 1, generator
        )
        sample = X.index_select(0, torch.from_numpy(picks.flatten())).view(
            *picks.shape, width
        )
        sample *= torch.from_numpy(np.sqrt(weights / leverages[picks]))[..., None]
        hessians.baddbmm_(sample.mT, sample)
    return (hessians,)


def _priority_sample(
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
