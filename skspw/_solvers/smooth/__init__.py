"""L-BFGS and Newton's method, which `solver="lbfgs"` runs under an L2 penalty.

Problem
    Minimise F(W, b) = Σ_i s_i loss(y_i, (x_i - x̄) W + b) + λ/2 ‖W‖² over a *point*
    [W; b] of shape (n_features + 1, n_scores). b has no penalty, and each feature may
    have its own λ, and each weight its `bounds`. Kinks and non-convex losses are
    reached by `continuation`.
Update
    point ← point - t H ∇F, with t from a Wolfe line search and H the L-BFGS estimate of
    the inverse Hessian, started from a preconditioner H₀. In `lbfgs`, H₀ comes from the
    Gram matrix or a sample of the rows. If that is slow, `newton` takes over in float64
    with H₀ from the losses' exact second derivatives, on all rows or a large sample.
Stop
    For a fixed b, F is λ-strongly convex, so F - min F ≤ ‖∇F‖² / (2λ), which is the
    duality gap. `SmoothMethod.duality_gap` adds an allowance for b. Where λ is too weak
    for the gap to close, a large multiple of ∇Fᵀ H₀ ∇F / 2 stands in. The code calls
    that the *decrement*: it is half the square of Newton's. See `stopping`.
Sources
    Liu and Nocedal (1989), On the limited memory BFGS method for large scale
    optimization. Boyd and Vandenberghe (2004), Convex Optimization, sections 9.1 and
    9.5, for the bound and the decrement.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..._penalties import L2
from ..accuracy import in_enough_precision
from ..continuation import initial_stages, is_good_start
from ..driver import run_stages
from ..protocol import Iterate, Task
from .lbfgs import PreconditionedLbfgs
from .method import SmoothMethod
from .newton import Newton
from .objective import Objective
from .quasi_newton import require_room
from .row_span import SpanObjective, suits_row_span
from .stopping import SmoothStoppingRule

_CONVEX_STEPS = 10
"""The convex start of a non-convex loss only has to find the right basin."""


def solve(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective under an L2 penalty."""
    task = in_enough_precision(task)
    objective = _objective(task)
    start = _warm_start(task, objective)
    stages = initial_stages(task, None if start is None else task.start, _CONVEX_STEPS)
    point = objective.origin() if start is None else start
    method: SmoothMethod
    if task.options.method == "newton":
        method = Newton(task, objective.to_coef(point, np.dtype(float)), stages[0])
    else:
        method = PreconditionedLbfgs(task, objective, point, stages[0])
    return run_stages(method, stages, SmoothStoppingRule(method))


def _objective(task: Task) -> Objective:
    """Choose the coordinates. A warm start keeps those in which it was found."""
    problem, penalty = task.problem, task.penalty
    assert isinstance(penalty, L2)
    is_cold = task.start is None
    in_span = suits_row_span(problem) if is_cold else "point" in (task.state or {})
    kind = SpanObjective if in_span and penalty.is_isotropic else Objective
    objective = kind(problem, task.loss, penalty, problem.rows)
    require_room(objective)
    return objective


def _warm_start(task: Task, objective: Objective) -> ndarray | None:
    """Give the point of the task's start, if that is better to start from than zero."""
    if task.start is None:
        return None
    point = (task.state or {}).get("point")
    point = objective.to_point(task.start) if point is None else point
    values = objective.value(point), objective.value(objective.origin())
    return point if is_good_start(task.loss, *values) else None
