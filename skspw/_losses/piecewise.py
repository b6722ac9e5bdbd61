"""The shared piecewise linear map from scores g to scores f."""

import torch
from torch import Tensor


def shared_piecewise(g: Tensor) -> Tensor:
    """Compute f_y = g_y - max_{y' ≠ y} g_y' along the last axis, in O(n) per row.

    This is Eq. 14 of Zhang and Agarwal (NeurIPS 2020), in the form of their Eq. 18.
    Rivals that tie share the gradient equally.
    """
    top = g.amax(-1, keepdim=True)
    is_top = g == top
    n_top = is_top.sum(-1, keepdim=True)
    runner_up = g.masked_fill(is_top, -torch.inf).amax(-1, keepdim=True)
    behind = g - top
    # amax spreads its gradient over all c classes that tie for the top, but a class is
    # not its own rival. Scaling its zero margin by c / (c - 1) corrects for that.
    tied_margin = behind + behind.masked_fill(~is_top, 0) / (n_top - 1).clamp(min=1)
    return torch.where(is_top & (n_top == 1), g - runner_up, tied_margin)
