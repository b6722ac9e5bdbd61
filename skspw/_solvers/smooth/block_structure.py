"""Which parts of the Hessian fit in memory, and what each costs to build."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from ..costs import hessian_cost
from .objective import Objective

Kind: TypeAlias = Literal["pooled", "by class", "whole"]
"""One block that is the mean over the classes, one for each, or their coupling too."""

_NARROW = 1024
"""Up to this width no structure is worth having that leaves out columns."""
_DOMINANT, _MAX_DOMINANT = 100, 256
"""Raw numbers beside text or one-hot columns: few, with many times their scatter.
So are features with a tiny penalty factor."""
_ROWS_PER_DIMENSION, _MIN_ROWS = 8, 2000
"""A sample by leverage of this size gets each eigenvalue within a small factor."""


class BlockStructure(NamedTuple):
    """A choice of the parts of the Hessian that are built."""

    kind: Kind
    columns: ndarray
    """The columns of X that it covers, beside the intercept."""
    shape: tuple[int, int, int]
    """The shape of the stack of blocks."""
    n_sampled: int
    is_complete: bool
    """Whether it covers every column that varies."""
    is_exact: bool
    """Whether it is complete, and leaves out no coupling of classes."""
    cost: float


def block_structures(objective: Objective, max_entries: int) -> list[BlockStructure]:
    """List the structures of at most `max_entries`, from cheapest to fullest."""
    scatter = objective.problem.stats.scatter
    n_scores, used = objective.problem.n_scores, np.flatnonzero(scatter)
    width, structures = len(used) + 1, []
    if width > _NARROW or width**2 > max_entries:
        limit = min(_MAX_DOMINANT, math.isqrt(max_entries // n_scores) - 1)
        factors = objective.penalty.factors
        sizes = scatter[used] / (1 if factors is None else factors[used])
        dominant = np.flatnonzero(sizes > _DOMINANT * np.median(sizes))
        largest = used[dominant[np.argsort(-sizes[dominant])[:limit]]]
        structures.append(
            _structure(objective, "by class", np.sort(largest), len(used))
        )
    if width**2 <= max_entries:
        kind: Kind = "by class" if n_scores * width**2 <= max_entries else "pooled"
        structures.append(_structure(objective, kind, used, len(used)))
    if objective.loss.shift_invariant and (n_scores * width) ** 2 <= max_entries:
        structures.append(_structure(objective, "whole", used, len(used)))
    return structures


def _structure(
    objective: Objective, kind: Kind, columns: ndarray, n_used: int
) -> BlockStructure:
    n_rows, n_scores = objective.rows.n_rows, objective.problem.n_scores
    width = len(columns) + 1
    n_blocks = n_scores if kind == "by class" else 1
    size = width * n_scores if kind == "whole" else width
    n_sampled = min(n_rows, max(_MIN_ROWS, _ROWS_PER_DIMENSION * size))
    cost = hessian_cost(objective.rows, n_scores, width, n_blocks, size, n_sampled)
    is_complete = len(columns) == n_used
    # Classes are coupled exactly if only the differences of their scores matter.
    needed = "whole" if objective.loss.shift_invariant else "by class"
    is_exact = is_complete and kind == needed
    shape = n_blocks, size, size
    return BlockStructure(kind, columns, shape, n_sampled, is_complete, is_exact, cost)
