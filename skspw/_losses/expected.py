"""The expectation of a loss over the labels, without n_classes² terms per row."""

from collections.abc import Callable

import torch
from torch import Tensor

from .margins import Hinge
from .multiclass import AgainstEach, AgainstRival, Loss, OneVsAll
from .piecewise import shared_piecewise


def expected_loss(loss: Loss, scores: Tensor, mass: Tensor) -> Tensor:
    """Compute Σ_y mass_y · loss(scores, y) per row, for one of the `linear_losses`.

    A label with zero mass contributes zero, even if its loss is infinite.
    """
    match loss:
        case OneVsAll(margin):
            as_true = _weighted(margin, scores, mass)
            return as_true + _weighted(margin, -scores, _sums_of_others(mass))
        case AgainstRival(margin, temperature=0):
            return _weighted(margin, shared_piecewise(scores), mass)
        case AgainstRival(margin, temperature=1):
            return _weighted(margin, _log_odds(loss, scores), mass)
        case AgainstEach(Hinge(width=0)):
            return _weighted(torch.positive, _sums_of_hinges(scores), mass)
    raise NotImplementedError(f"{loss} has no expected form.")


def _weighted(phi: Callable[[Tensor], Tensor], z: Tensor, mass: Tensor) -> Tensor:
    # Masking z, rather than φ(z), also keeps 0 · ∞ out of the gradient.
    is_void = (mass == 0) & phi(z.detach()).isinf()
    return (mass * phi(z.masked_fill(is_void, 0))).sum(-1)


def _sums_of_others(mass: Tensor) -> Tensor:
    # Subtracting the largest entry from the total would lose precision.
    largest = mass.argmax(-1, keepdim=True)
    rest = mass.scatter(-1, largest, 0).sum(-1, keepdim=True)
    return (mass.sum(-1, keepdim=True) - mass).scatter(-1, largest, rest)


def _log_odds(loss: AgainstRival, scores: Tensor) -> Tensor:
    """Compute ln(p / (1 - p)), each class's margin over the others' soft maximum."""
    # Only the top class's p can be too close to 1 for that formula.
    leader, log_p = scores.argmax(-1, keepdim=True), scores.log_softmax(-1)
    margins = log_p - torch.log1p(-log_p.exp().scatter(-1, leader, 0))
    return margins.scatter(-1, leader, loss.lead(scores, leader[:, 0])[:, None])


def _sums_of_hinges(scores: Tensor) -> Tensor:
    """Compute Σ_{j≠y} max(0, 1 - g_y + g_j) for each y, by sorting the scores."""
    behind = scores.detach().amax(-1, keepdim=True) - scores
    ordered = behind.sort(-1).values
    n_near = torch.searchsorted(ordered, (behind + 1).contiguous()).clamp(min=1)
    sums = ordered.cumsum(-1).gather(-1, n_near - 1)
    return n_near * behind - sums + (n_near - 1)
