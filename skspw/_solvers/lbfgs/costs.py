"""Rough costs, in multiplications. Choices rest on these, and never on a clock."""

from .objective import Objective

OVERHEAD = 2e6
"""Of an iteration, however small the data: the time spent in Python."""


def pass_cost(objective: Objective) -> float:
    """Of one value and gradient."""
    rows = objective.rows
    # The loss costs as much as a few dozen features, a sparse value as much as several
    # dense ones, and a weight as much as a few rows.
    values = rows.n_values * (4 if rows.is_sparse else 1)
    values += 32 * rows.n_rows + 16 * rows.n_features
    return OVERHEAD + 2 * values * max(4, objective.problem.n_scores)
