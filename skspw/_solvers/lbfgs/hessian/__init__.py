"""The true Hessian, or as much of it as memory and the work so far can pay for."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..line_search import dot
from ..objective import Objective, Preconditioner
from .features import Features, whitened_features
from .plans import Plan, hessian_plans
from .sums import hessian_sums

_ALWAYS_AFFORDABLE = 2e9
"""About a tenth of a second."""
_RIDGE = 1e-12
"""The share of a diagonal entry, or of the objective, that is lost in rounding."""
_EXACT_SAFETY = 1e4
"""Newton's decrement is the gain left only if the curvature stays as it is. But that
of an outlier can fade, and free a direction which it had blocked."""
_SAFETY = {"whole": _EXACT_SAFETY, "by class": 1e5, "pooled": 1e6}
"""More, where a plan may miss that several classes can move together."""
_SAFETY_OF_THE_REST = 1e9
"""For columns that it leaves out, whose correlations it cannot know at all."""


@dataclass(frozen=True)
class FactorisedHessian:
    """A preconditioner: the plan's columns by its blocks, the others by `rest`."""

    objective: Objective
    plan: Plan
    covered: Tensor
    """The rows of a point that the blocks act on."""
    whitening: Tensor
    roots: Tensor
    rest: Preconditioner

    @property
    def size(self) -> int:
        return self.roots.numel()

    def __call__(self, gradient: Tensor) -> Tensor:
        roots, product = self.roots, self.rest(gradient.index_fill(0, self.covered, 0))
        by_class = self._without_shift(gradient[self.covered].T @ self.whitening)
        sides = by_class.reshape(len(roots), -1, roots.shape[1]).mT
        sides = torch.linalg.solve_triangular(roots, sides, upper=False)
        sides = torch.linalg.solve_triangular(roots.mT, sides, upper=True)
        by_class = self._without_shift(sides.mT.reshape(by_class.shape))
        product[self.covered] = self.whitening @ by_class.T
        return product

    def gain_left(self, gradient: Tensor, product: Tensor) -> float:
        """A generous bound, from a gradient and this one's product with it."""
        decrement = abs(dot(gradient[self.covered], product[self.covered])) / 2
        safety = _EXACT_SAFETY if self.plan.is_exact else _SAFETY[self.plan.kind]
        rest = gradient.index_fill(0, self.covered, 0)
        beyond = _SAFETY_OF_THE_REST * abs(dot(rest, product)) / 2
        if decay := self.objective.weight_decay:
            beyond = min(beyond, dot(rest, rest) / (2 * decay))  # Their duality gap.
        return safety * decrement + beyond

    def _without_shift(self, by_class: Tensor) -> Tensor:
        """Moving all classes together meets no curvature, and magnifies rounding."""
        is_invariant = self.objective.loss.shift_invariant
        return by_class - by_class.mean(0) if is_invariant else by_class


class HessianBuilder:
    """Keeps what the Hessians of one problem share."""

    def __init__(self, objective: Objective) -> None:
        self._plans = hessian_plans(objective)
        self._features: Features | None = None

    def invert(
        self, objective: Objective, point: Tensor, budget: float
    ) -> FactorisedHessian:
        """By the strongest plan within `budget`, or else the cheapest."""
        budget = max(budget, _ALWAYS_AFFORDABLE, self._plans[0].cost)
        plan = [plan for plan in self._plans if plan.cost <= budget][-1]
        problem, decay = objective.problem, objective.weight_decay
        if self._features is None or self._features.columns is not plan.columns:
            self._features = whitened_features(problem, plan.columns)
        share, whitening = (
            plan.n_sampled / problem.rows.n_rows,
            self._features.whitening,
        )
        blocks, total, value = problem.rows.sum(
            hessian_sums, objective.loss, point, self._features, plan, share
        )

        # A direction may have no curvature at all, and yet a gradient.
        least = _RIDGE * (value + objective.penalty_at(point)) + np.finfo(float).tiny
        blocks.diagonal(dim1=1, dim2=2).clamp_(min=0).add_(least)
        n_classes, width = plan.shape[1] // len(whitening), len(whitening)
        by_class = blocks.view(-1, n_classes, width, n_classes, width)
        penalty = decay * whitening[:-1].T @ whitening[:-1]
        by_class.diagonal(dim1=1, dim2=3).add_(penalty[..., None])

        rest: Preconditioner
        if plan.is_complete:  # Only the decay acts on a constant column.
            rest = partial(torch.mul, other=1 / decay if decay else 0)
        else:
            curvature = max(total, least) / problem.moments.total_weight
            rest = objective.gram_preconditioner(curvature)
        covered = torch.from_numpy(np.append(plan.columns, len(point) - 1))
        roots = _cholesky(blocks)
        return FactorisedHessian(objective, plan, covered, whitening, roots, rest)


def _cholesky(blocks: Tensor) -> Tensor:
    """With the least ridge that makes up for rounding. Overwrites `blocks`."""
    diagonals = blocks.diagonal(dim1=1, dim2=2)
    diagonals *= 1 + _RIDGE
    for ridge in _RIDGE * 100.0 ** np.arange(8):
        roots, failures = torch.linalg.cholesky_ex(blocks)
        if not failures.any():
            break
        diagonals += ridge * (100 * diagonals + diagonals.amax(1, keepdim=True) / 100)
    return roots
