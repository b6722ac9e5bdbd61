"""Bounds on how far an objective is above its minimum. Every function here is pure.

Let F be the objective, and F_μ the same with its kinks smoothed. At any point,

    F - min F  ≤  (F - F_μ + μ dF_μ/dμ)  +  (F_μ - min F_μ)
                   the smoothing gap         the optimisation gap

because F_μ is convex in the point and μ together (Nesterov, 2005). The optimisation gap
is bounded by the smaller of two numbers:

- The duality gap, at the dual point given by the gradient of the loss in the scores.
  It treats the unpenalised weights as fixed, so an `allowance` is added for them.
- The Newton decrement gᵀH⁻¹g / 2 (Boyd and Vandenberghe, 2004, section 9.5) times a
  safety factor, for regularisation that is too weak for the duality gap to close. The
  decrement equals the gap if the Hessian H is constant. The factor is how far the
  curvature may fall on the way to the minimum, so this bound rests on an assumption.

For a non-convex loss all this holds for its convex majoriser at the current point, so
the model is certified to be nearly stationary.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .._penalties import Penalty


class State(NamedTuple):
    """What is known about the smoothed objective at one point."""

    value: float
    duality_gap: float
    """The duality gap, including the allowance for the unpenalised weights."""
    decrement: float = math.inf
    safety: float = math.inf
    """The factor that turns the decrement into a bound, or infinity if there is
    none."""
    linear_gap: float = 0.0
    """The part of the gap that is linear in the gradient, which a decrement misses."""

    @property
    def newton_gap(self) -> float:
        if self.safety == math.inf:
            return math.inf
        return self.safety * abs(self.decrement) + self.linear_gap

    @property
    def gap(self) -> float:
        """An upper bound on the value minus its minimum."""
        return min(self.duality_gap, self.newton_gap)

    def without_decrement(self) -> "State":
        return self._replace(safety=math.inf)


class Gap(NamedTuple):
    """An exact objective, and two terms that bound its distance from the minimum."""

    objective: float
    smoothing: float
    optimisation: float

    @property
    def lower_bound(self) -> float:
        return self.objective - self.smoothing - self.optimisation


def certificate(
    state: State, objective: float, bias: float = 0.0, decay_ratio: float = 1.0
) -> Gap:
    """Bound the distance of the exact `objective` from its minimum.

    `bias` is μ dF_μ/dμ. `decay_ratio` is the true decay divided by the one that `state`
    was computed with, and is at most 1. Losses are not negative, so multiplying the
    decay by this ratio lowers the minimum by at most the same ratio.
    """
    smoothing = objective - decay_ratio * (state.value - bias)
    return Gap(objective, smoothing, decay_ratio * min(state.gap, state.value))


def ridge_gap(residual: ndarray, penalty: Penalty) -> float:
    """Return the duality gap Σ_j ‖r_j‖² / (2 λ_j) under an L2 penalty.

    `residual` is the objective's gradient in W, of shape (n_features, n_scores), plus
    the multipliers of any bounds. This is `group_gap` without an L1 part, in a form
    that has no subtraction and so avoids cancellation.
    """
    if penalty.factors is None:
        squares = float(np.vdot(residual, residual))
    else:
        squares = penalty.over_factors(np.einsum("ij,ij->i", residual, residual))
    return squares / (2 * penalty.weight_decay)


def group_gap(
    value: float, offset: float, norms: ndarray, l1: ndarray, l2: ndarray
) -> float:
    """Return the duality gap under the penalty Σ_g l1_g ‖w_g‖ + l2_g ‖w_g‖² / 2.

    The loss lies above its tangent `offset` + ⟨G, w⟩, and `norms` holds the norm of G
    in each group. The loss is non-negative, so it also lies above s times the tangent
    for s in [0, 1]. The dual objective is the minimum over w of that plus the penalty,
    at the best s. For the lasso, s is the usual rescaling of the dual point (Ndiaye,
    Fercoq, Gramfort and Salmon, 2017).
    """
    is_active = (norms > l1) & (l1 + l2 > 0)
    if offset <= 0 or not is_active.any():
        return value - max(offset, 0.0)
    if not l2.any():
        return value - offset * float((l1[is_active] / norms[is_active]).min())
    while True:  # The derivative in s is piecewise linear. Each round drops a group.
        norms, l1, l2 = norms[is_active], l1[is_active], l2[is_active]
        scale = min(1.0, (offset + (norms / l2) @ l1) / ((norms / l2) @ norms))
        is_active = scale * norms > l1
        if is_active.all() or not is_active.any():
            excess = (scale * norms - l1) * is_active
            return value - float(scale * offset - excess @ (excess / l2) / 2)


def allowance(norms: ndarray, radii: ndarray | float, coupling: float = 0.0) -> float:
    """Bound the decrease still available from the intercept and unpenalised features.

    No penalty limits them, so they are assumed to move each score by at most its entry
    of `radii`, plus what is needed to offset the penalised weights' change of the
    score. `norms` holds their gradient norm for each score, in units of the scores.
    `coupling` is the mean ‖x‖² / λ of a row.
    """
    return float(norms @ (radii + coupling / 2 * norms))
