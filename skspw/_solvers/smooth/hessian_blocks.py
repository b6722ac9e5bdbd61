"""Sum the Hessian of the loss, Σ_i s_i H_i ⊗ x_i x_iᵀ, over a block of rows.

H_i is the Hessian of a row's loss in its scores. A `BlockStructure` says which parts of
it are kept.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._losses.curvature import Curvature
from ..._problem.derivatives import ScoreDerivatives
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from ..sampling import sample_rows
from ..whitening import WhitenedFeatures
from .block_structure import BlockStructure


def sum_blocks(
    block: Block,
    derivatives: ScoreDerivatives,
    features: WhitenedFeatures,
    structure: BlockStructure,
    share: float,
) -> tuple[ndarray, float]:
    """Estimate the blocks from a `share` of the rows, and the rows' total curvature.

    Of a whole Hessian, only the lower triangle is filled in.
    """
    n_scores, (n_blocks, size, _) = derivatives.n_scores, structure.shape
    blocks, total = np.zeros(structure.shape), 0.0
    n_drawn = share * n_blocks * (size + 16 * n_scores)
    n_outputs = 4 * n_scores + 2 * len(features.whitening) + int(n_drawn)
    chunks = block.chunks(n_outputs, max(2 * CHUNK_VALUES, blocks.size // 2))
    for sample in sample_rows(block, chunks, features, derivatives, n_blocks, share):
        total += float(sample.curvatures.sum()) / n_blocks
        sample_weight = block.sample_weight[sample.rows[sample.picks]]
        drawn, places = np.unique(sample.picks, return_inverse=True)
        places = places.reshape(sample.picks.shape)
        curvature = derivatives.hessians(block, sample.rows[drawn])
        diagonal = curvature.diagonal().numpy().T
        if structure.kind == "whole":
            X = sample.X[sample.picks[0]] * np.sqrt(sample.factors * sample_weight).T
            hessian, rows = torch.from_numpy(blocks[0]), places[0]
            _add_coupled(
                hessian, torch.from_numpy(X), curvature, rows, diagonal[:, rows]
            )
            continue
        if structure.kind == "pooled":
            diagonal = diagonal.mean(0, keepdims=True)
        sample.add_grams(
            blocks, sample_weight * np.take_along_axis(diagonal, places, 1)
        )
    return blocks, total


def _add_coupled(
    hessian: Tensor, X: Tensor, curvature: Curvature, rows: ndarray, diagonal: ndarray
) -> None:
    """Add Σ_i H_i ⊗ x_i x_iᵀ, a class at a time, from the rows with curvature there."""
    width = X.shape[1]
    is_curved = diagonal > np.finfo(np.float64).eps * diagonal.sum(0)
    for k in np.flatnonzero(is_curved.any(1)).tolist():
        part = X[torch.from_numpy(is_curved[k])]
        column = curvature.column(k, torch.from_numpy(rows[is_curved[k]]))[:, k:]
        products = (column[:, :, None] * part[:, None]).flatten(1)
        hessian[k * width :, k * width : (k + 1) * width].addmm_(products.T, part)
