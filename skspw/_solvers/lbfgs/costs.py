"""Rough costs, in multiplications. Choices rest on these, and never on a clock."""

from ..._rows.base import pass_values
from .objective import Objective

OVERHEAD = 2e6
"""Of an iteration, however small the data: the time spent in Python."""


def pass_cost(objective: Objective) -> float:
    """Of one value and gradient."""
    rows = objective.rows
    # A weight costs as much as a few rows.
    values = pass_values(rows) + 16 * rows.n_features
    return OVERHEAD + 2 * values * max(4, objective.problem.n_scores)
