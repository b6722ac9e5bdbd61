"""Which methods `solver="lbfgs"` stands for: the smooth ones, or the proximal ones."""

from collections.abc import Iterator

from .._penalties import L2
from . import proximal, smooth
from .costs import pass_cost
from .protocol import Iterate, Task

_FACTORISING_PASSES, _READING_PASSES = 1000, 2
"""Limits on m³, and on m times the size of W, for m bounded weights. Beyond them an
exact step within the bounds is so dear that many more proximal ones cost less."""
_HINGE_FACTOR = 20
"""Without shrinking, the proximal methods are about so much slower on a hinge."""


def solve(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective by L-BFGS and Newton's method."""
    return (smooth if _suits_smooth(task) else proximal).solve(task)


def _suits_smooth(task: Task) -> bool:
    problem, penalty, bounds = task.problem, task.penalty, task.penalty.rules.bounds
    if not (isinstance(penalty, L2) and bounds):
        return penalty.is_smooth
    is_bounded = bounds.are_finite
    n_bounded, cost = int(is_bounded.sum()), pass_cost(problem.rows, problem.n_scores)
    cost *= _HINGE_FACTOR if task.loss.margin.vanishes else 1
    return (
        n_bounded**2 <= task.options.max_hessian_entries
        and n_bounded**3 <= _FACTORISING_PASSES * cost
        and n_bounded * is_bounded.size <= _READING_PASSES * cost
    )
