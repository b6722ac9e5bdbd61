"""Proximal L-BFGS and proximal Newton, which `solver="lbfgs"` runs for an L1 part.

Problem
    Minimise L(W, b) + Σ_g l1_g ‖W_g‖ + l2_g/2 ‖W_g‖² within any bounds on W, where L is
    the weighted loss as in `smooth`. A *group* g is one weight, or all those of one or
    more features. `grouping` finds them, and `terms` is their penalty. Under L2 they
    serve only where too many weights have bounds for `smooth`.
Update
    Only a `working_set` of groups moves. A *vector* v holds their weights, and then b.
    A step finds the d that minimises ∇Lᵀd + dᵀB d / 2 + penalty(v + d), which makes the
    zeros and bounds exact, and backtracks along d until Armijo's condition holds. In
    `lbfgs`, B is the L-BFGS estimate of the Hessian. If that is slow, `newton` takes
    over in float64 with exact second derivatives, on all rows or a large sample. The
    working set is renewed at each check.
Stop
    The duality gap, at the dual point that the rows' loss derivatives make up once they
    are scaled to be feasible. `stopping` has two more bounds for weak decays.
Sources
    Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite
    functions. liblinear's newGLMNET (Yuan, Ho and Lin, 2012) has the same outer loop,
    with coordinate descent on the subproblem.
"""

from collections.abc import Iterator

import numpy as np

from ..._penalties import ElasticNet
from ..._problem.memory import check_capacity
from ..._problem.null_model import NullModel
from ..accuracy import in_enough_precision
from ..continuation import Stage, decay_stages, initial_stages, is_good_start
from ..driver import run_stages
from ..protocol import Iterate, Task
from .lbfgs import ProximalLbfgs
from .method import ProximalMethod
from .newton import ProximalNewton
from .path import extrapolated_start
from .stopping import ProximalStoppingRule

_PRELIMINARY_STEPS = 50
"""More than under L2, as the working set has to grow before it has every class."""
_FIRST_SHARE = 0.005
"""A fit can go at once to this share of the decay at which no weight would enter."""


def solve(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective under a penalty with an L1 part or bounds."""
    # Gradients, trials and the best point. The history is of the working set alone.
    check_capacity(task.problem.rows.n_features, task.problem.n_scores, n_copies=8)
    method, stages = _start(in_enough_precision(task))
    stages = _stronger_decays(method, stages[0]) + stages
    if task.options.method == "newton":
        method = method.in_double(ProximalNewton)
    return run_stages(method, stages, ProximalStoppingRule(method))


def _start(task: Task) -> tuple[ProximalMethod, list[Stage]]:
    """Set up proximal L-BFGS at the task's start if that is good, or else at zero."""
    problem, penalty = task.problem, task.penalty
    if not isinstance(penalty, ElasticNet):
        penalty = ElasticNet(penalty.weight_decay, penalty.rules, l1_ratio=0)
    origin = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    if task.start is not None:
        stages = initial_stages(task, task.start, _PRELIMINARY_STEPS)
        loss, point = stages[0].loss, extrapolated_start(task)
        method = ProximalLbfgs(task, problem, loss, penalty, point, task.state)
        at_zero = NullModel(problem.rows, problem.n_scores).value(loss, origin[-1])
        if is_good_start(task.loss, method.value, at_zero):
            return method, stages
    stages = initial_stages(task, None, _PRELIMINARY_STEPS)
    return ProximalLbfgs(task, problem, stages[0].loss, penalty, origin), stages


def _stronger_decays(method: ProximalMethod, first: Stage) -> list[Stage]:
    """List a short regularisation path that leads to the `first` stage.

    Under a weak decay any feature lowers the loss at first. Far too many would enter,
    and the penalty is slow to push them out again.
    """
    # A non-convex loss would give up classes there, for good.
    if not (first.loss.convex and method.penalty.l1):
        return []
    largest = method.working_set.grouping.entry_decay(method.full_gradient())
    span = _FIRST_SHARE * largest / first.weight_decay
    return decay_stages(first, span, ratio=3, max_steps=_PRELIMINARY_STEPS)
