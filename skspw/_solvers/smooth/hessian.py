"""The true Hessian, or as much of it as memory and the work so far can pay for."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._problem import Problem
from ..._problem.linalg import cholesky, diagonals, reciprocal
from ..._problem.statistics import outlier_ratio
from ..line_search import dot
from ..whitening import WhitenedFeatures
from .block_structure import BlockStructure, block_structures
from .hessian_blocks import sum_blocks
from .low_rank import LowRankHessian, affordable_terms
from .objective import Objective, Preconditioner

_ALWAYS_AFFORDABLE = 2e9
"""About a tenth of a second."""
_RIDGE = 1e-12
"""The share of a diagonal entry, or of the objective, that is lost in rounding."""
_LEAST_WITH_DECAY, _TINY = 1e-20, 1e-200
"""The least curvature beside a decay, as a share of the value; and one to avoid 0."""
_EXACT_SAFETY = 1e3
"""The Newton decrement is the suboptimality only if the curvature stays as it is. That
of an outlier can fade, so the factor is also at least the size of the largest one."""
_SAFETY = {"whole": _EXACT_SAFETY, "by class": 1e5, "pooled": 1e6}
"""The factor is larger where the blocks may miss that classes can move together."""
_MAX_SAFETY = 1e9
"""It asks for all that float64 has. Columns that the blocks leave out get this."""
_STEPS_TO_LEARN_COUPLING, _STEPS_TO_LEARN_THE_REST = 10, 50
"""What the blocks leave out L-BFGS has to learn, and a new Hessian makes it forget."""


@dataclass(frozen=True)
class FactorisedHessian:
    """H₀ for Newton's method: Cholesky factors on some columns, `rest` on others."""

    objective: Objective
    structure: BlockStructure
    covered: ndarray
    """The rows of a point that the blocks act on."""
    whitening: ndarray
    roots: Tensor
    rest: Preconditioner
    safety: float

    @property
    def size(self) -> int:
        return self.roots.numel()

    @property
    def cost(self) -> float:
        return self.structure.cost

    def __call__(self, gradient: ndarray) -> ndarray:
        roots, product = self.roots, self.rest(self._uncovered(gradient))
        covered = gradient[..., self.covered, :].swapaxes(-1, -2)
        by_class = self._without_shift(covered @ self.whitening)
        # Each block solves for a column from each gradient, and each class it pools.
        sides = (
            torch.from_numpy(by_class).reshape(-1, *roots.shape[:2]).permute(1, 2, 0)
        )
        sides = torch.linalg.solve_triangular(roots, sides, upper=False)
        sides = torch.linalg.solve_triangular(roots.mT, sides, upper=True)
        by_class = sides.permute(2, 0, 1).reshape(by_class.shape).numpy()
        by_feature = self._without_shift(by_class).swapaxes(-1, -2)
        product[..., self.covered, :] = self.whitening @ by_feature
        return product

    def suboptimality(self, gradient: ndarray, product: ndarray) -> float:
        """Bound the suboptimality, given a gradient and its product with this H₀."""
        decrement = abs(dot(gradient[self.covered], product[self.covered])) / 2
        rest = self._uncovered(gradient)
        beyond = _MAX_SAFETY * abs(dot(rest, product)) / 2
        # Their duality gap, which is infinite if one of them is free.
        gap = np.sum(
            rest[:-1] ** 2 / self.objective.penalty.decays, where=rest[:-1] != 0
        )
        beyond = min(beyond, float(gap) / 2)
        return self.safety * decrement + beyond

    def least_steps(self, n_taken: int) -> int:
        """Count the steps that are due before the next Hessian, after `n_taken`."""
        if self.structure.is_exact:
            return 1
        if self.structure.is_complete and self.structure.kind == "by class":
            return _STEPS_TO_LEARN_COUPLING
        return max(_STEPS_TO_LEARN_THE_REST, n_taken // 4)

    def _uncovered(self, gradient: ndarray) -> ndarray:
        rest = gradient.copy()
        rest[..., self.covered, :] = 0
        return rest

    def _without_shift(self, by_class: ndarray) -> ndarray:
        # Moving all classes together meets no curvature, and magnifies rounding.
        is_invariant = self.objective.loss.shift_invariant
        return by_class - by_class.mean(-2, keepdims=True) if is_invariant else by_class


class HessianBuilder:
    """Keeps what the Hessians of one problem share."""

    def __init__(self, objective: Objective, max_entries: int) -> None:
        self._structures = block_structures(objective, max_entries)
        self._max_entries = max_entries
        self._features: WhitenedFeatures | None = None
        self._outlier_safety = 0.0

    def invert(
        self,
        objective: Objective,
        point: ndarray,
        value: float,
        budget: float,
    ) -> FactorisedHessian | LowRankHessian:
        """Factorise the fullest Hessian within `budget`, or else the cheapest."""
        budget = max(budget, _ALWAYS_AFFORDABLE, self._structures[0].cost)
        structure = [each for each in self._structures if each.cost <= budget][-1]
        # A direction may have no curvature, and yet the rounding of a gradient.
        share = _LEAST_WITH_DECAY if objective.penalty.decays.all() else _RIDGE
        least = share * value + _TINY
        cost = structure.cost if structure.is_exact else budget
        if max_terms := affordable_terms(objective, cost, self._max_entries):
            problem = objective.problem
            safety = max(_EXACT_SAFETY, _outlier_safety(problem, problem.outlier_ratio))
            if hessian := LowRankHessian.of(objective, point, max_terms, least, safety):
                return hessian
        return self._in_blocks(objective, point, least, structure)

    def _in_blocks(
        self,
        objective: Objective,
        point: ndarray,
        least: float,
        structure: BlockStructure,
    ) -> FactorisedHessian:
        problem, decays = objective.problem, _decays(objective)
        if (
            self._features is None
            or self._features.centered.columns is not structure.columns
        ):
            self._features = WhitenedFeatures.of(problem, structure.columns)
            ratio = outlier_ratio(problem.rows, problem.stats, structure.columns)
            self._outlier_safety = _outlier_safety(problem, ratio)
        blocks, total = _hessian(objective, point, self._features, structure, least)

        rest: Preconditioner
        if structure.is_complete:  # Only the decay acts on a constant column.
            rest = partial(np.multiply, reciprocal(np.vstack([decays, 0])))
        else:
            curvature = max(total / problem.stats.total_weight, _TINY)
            rest = objective.gram_preconditioner(np.array([curvature]))
        covered = np.append(structure.columns, len(point) - 1)
        roots = torch.from_numpy(cholesky(blocks, _RIDGE))
        whitening = self._features.whitening
        safety = max(
            self._outlier_safety,
            _EXACT_SAFETY if structure.is_exact else _SAFETY[structure.kind],
        )
        return FactorisedHessian(
            objective, structure, covered, whitening, roots, rest, safety
        )


def _decays(objective: Objective) -> ndarray:
    return np.broadcast_to(objective.penalty.decays, (objective.rows.n_features, 1))


def _outlier_safety(problem: Problem, ratio: float) -> float:
    return min(ratio * math.sqrt(problem.rows.n_rows), _MAX_SAFETY)


def _hessian(
    objective: Objective,
    point: ndarray,
    features: WhitenedFeatures,
    structure: BlockStructure,
    least: float,
) -> tuple[ndarray, float]:
    """Sum the blocks with the penalty and `least` curvature, and the rows' total."""
    rows, decays = objective.problem.rows, _decays(objective)[structure.columns]
    share, derivatives = structure.n_sampled / rows.n_rows, objective.derivatives(point)
    blocks, total = rows.sum(sum_blocks, derivatives, features, structure, share)
    diagonal = diagonals(blocks)
    diagonal[:] = diagonal.clip(0) + least
    to_coef = features.whitening[:-1]
    _class_blocks(blocks, features)[:] += to_coef.T @ (decays * to_coef)
    return blocks, total


def _class_blocks(blocks: ndarray, features: WhitenedFeatures) -> ndarray:
    """View the square of each class with itself, along the first two axes."""
    width = len(features.whitening)
    n_classes = blocks.shape[1] // width
    squares = blocks.reshape(-1, n_classes, width, n_classes, width)
    return np.einsum("bkikj->bkij", squares)
