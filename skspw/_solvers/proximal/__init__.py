"""The step of proximal L-BFGS and of proximal Newton, for an L1 penalty.

Problem
    Minimise L(W, b) + Σ_g l1_g ‖W_g‖ + l2_g/2 ‖W_g‖² within any bounds on W, where L is
    the weighted loss as in `smooth`. A *group* g is one weight, or all the weights of
    one or more features. Without an L1 part, this step is used only when there are too
    many bounded weights for the smooth step.
Update
    Only a `working_set` of groups moves. A *vector* v holds their weights, and then b.
    A step finds the d that minimises ∇Lᵀd + dᵀB d / 2 + penalty(v + d), which makes the
    zeros and the bounds exact, and backtracks along d until Armijo's condition holds.
    B is the L-BFGS update of a cheap `Curvature` (`quasi_newton`), or the exact Hessian
    with Levenberg-Marquardt damping (`active_set`). The working set is reselected
    whenever the curvature is built.
Sources
    Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite
    functions. liblinear's newGLMNET (Yuan, Ho and Lin, 2012) has the same outer loop,
    with coordinate descent on the subproblem.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..._problem.memory import check_capacity
from ..._problem.null_model import NullModel
from ..accuracy import in_enough_precision
from ..continuation import Stage, decay_stages, initial_stages, is_good_start
from ..minimize import minimize
from ..protocol import Iterate, Task
from .step import ProximalStep

_PRELIMINARY_STEPS = 50
"""The step limit of a preliminary stage. It is higher than for L2, because the working
set has to grow before it covers every class."""
_FIRST_DECAY = 0.005
"""The smallest decay that is fitted without a path, as a fraction of the decay at which
the first weight becomes non-zero."""


def solve(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective under a penalty with an L1 part or bounds."""
    # Gradients, trials and the best point. The history covers only the working set.
    check_capacity(task.problem.rows.n_features, task.problem.n_scores, n_copies=8)
    task = in_enough_precision(task)
    step, stages = _start(task)
    # With weak regularisation, far too many features would enter at once, so follow a
    # short path of larger decays. A non-convex loss would lose classes for good on it.
    if stages[0].loss.convex and task.penalty.l1:
        span = _FIRST_DECAY * step.entry_decay() / stages[0].weight_decay
        stages = decay_stages(stages[0], span, 3, _PRELIMINARY_STEPS) + stages
    return minimize(task, step, stages)


def _start(task: Task) -> tuple[ProximalStep, list[Stage]]:
    """Start at the task's warm start if that is good, and otherwise at zero."""
    problem = task.problem
    origin = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    if task.start is not None:
        stages = initial_stages(task, task.start, _PRELIMINARY_STEPS)
        loss, point = stages[0].loss, _extrapolated(task, task.start)
        step = ProximalStep(task, loss, point, task.state)
        at_zero = NullModel(problem.rows, problem.n_scores).value(loss, origin[-1])
        if is_good_start(task.loss, step.value, at_zero):
            return step, stages
    stages = initial_stages(task, None, _PRELIMINARY_STEPS)
    return ProximalStep(task, stages[0].loss, origin, None), stages


def _extrapolated(task: Task, start: ndarray) -> ndarray:
    """Extrapolate the regularisation path, on which W is nearly linear in log λ."""
    point, state = task.problem.to_point(start), task.state or {}
    if len(state.get("path", ())) < 2:
        return point
    last, this = np.diff(np.log([*state["path"], task.penalty.weight_decay]))
    fraction = np.clip(this / last, 0, 1) if last else 0
    before = point.take(state["support"])
    after = before + fraction * state["move"]
    crosses_zero = (state["support"] < point[:-1].size) & (after * before < 0)
    point.ravel()[state["support"]] = after * ~crosses_zero
    return point
