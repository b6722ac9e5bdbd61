"""What dual steps need to know of the rows."""

from ..._losses import SharedPiecewise
from ..._problem import Problem
from ..._rows.base import Block
from ..._rows.memory import MemoryRows
from ..protocol import Task


def memory_block(problem: Problem) -> Block:
    assert isinstance(problem.rows, MemoryRows)
    return problem.rows.block


def n_slopes(task: Task) -> int:
    """How many numbers a row's step keeps."""
    n_scores = task.problem.n_scores
    return 4 * n_scores + 2 if isinstance(task.loss, SharedPiecewise) else n_scores
