"""Newton's method in float64, with L-BFGS steps where a Hessian is dear.

H₀ is the inverse of the Hessian, in whitened features or as a few terms of `low_rank`.
A cheap, exact one is rebuilt at each step, which gives plain Newton with a line search.
"""

import math

from numpy import ndarray

from ..._options import SolverOptions
from ..._penalties import L2
from ..._problem import Problem
from ..._rows.memory import MemoryRows
from ..continuation import Stage, decay_stages
from ..costs import row_basis_cost
from ..protocol import Task
from .block_structure import block_structures
from .hessian import HessianBuilder
from .method import SmoothMethod
from .objective import BasisObjective, Objective
from .quasi_newton import ROUNDING, WINDOW, require_room
from .row_span import SpanObjective

_MAX_BASIS_ROWS = 2000
"""Their Gram matrix takes 32 MB, and a second or two to factorise."""
_STEPS_SHARE = 0.04
"""The work on steps between Hessians, as a share of one. Where rows cross the margin,
a stale Hessian helps so little that it pays to spend nearly all on fresh ones."""
_OVERSHOOT = 16
"""In Newton steps, each of which divides a loss on its tail by e."""


def setup_cost(objective: Objective, options: SolverOptions) -> float:
    """Estimate what it costs to start Newton's method on this objective's problem."""
    if _suits_row_basis(objective.problem, objective.penalty):
        return row_basis_cost(objective.rows, objective.problem.n_scores)
    if isinstance(objective, SpanObjective):  # No Hessian that fits would do better.
        return math.inf
    return block_structures(objective, options.max_hessian_entries)[0].cost


def with_stronger_decays(stages: list[Stage], mean_value: float) -> list[Stage]:
    """Come to a squared hinge on separable data through stronger decays.

    Under a weak decay it is a wall at the margin of each row, and Newton's method meets
    them one by one. `mean_value` is the objective so far, over the total weight.
    """
    margin = stages[0].loss.margin
    if margin.kinked or not margin.vanishes or not mean_value > 0:
        return stages
    return decay_stages(stages[0], 1 / mean_value, ratio=10, max_steps=100) + stages


def _suits_row_basis(problem: Problem, penalty: L2) -> bool:
    rows = problem.rows
    is_wide = rows.n_rows < min(rows.n_features, _MAX_BASIS_ROWS)
    return is_wide and isinstance(rows, MemoryRows) and penalty.is_isotropic


class Newton(SmoothMethod):
    """The last resort. Its bound is the duality gap, or the Newton decrement."""

    name = "newton"

    def __init__(
        self, task: Task, coef: ndarray, stage: Stage, work: float = 0
    ) -> None:
        """Start at `coef`. The `work` done so far may be spent again on one Hessian."""
        problem, penalty = task.problem.in_double(), task.penalty
        assert isinstance(penalty, L2)
        objective = Objective(problem, task.loss, penalty, problem.rows)
        if _suits_row_basis(problem, penalty):
            objective = BasisObjective.of(problem, task.loss, penalty)
        require_room(objective)
        self._builder = HessianBuilder(objective, task.options.max_hessian_entries)
        self._other_work = work
        super().__init__(task, objective, objective.to_point(coef), stage)

    def begin(self, stage: Stage) -> None:
        if stage is not self._stage:
            super().begin(stage)
            self._reset_preconditioner()

    def is_slow(self) -> bool:
        left = min(self._lbfgs.decrement(), self.duality_gap())
        return left <= WINDOW * self._slow_rate() * self.value

    def confirm_slow(self) -> bool:
        self._build_if_moved()
        return self.is_stuck or (self.is_slow() and not self._try_overshoot())

    def suboptimality(self) -> float:
        lbfgs = self._lbfgs
        estimate = self._inverse.suboptimality(lbfgs.residual, lbfgs.preconditioned)
        return min(self.duality_gap(), self._completed(estimate))

    def gives_up(self) -> bool:
        return self.is_stuck

    def fallback(self, stages: list[Stage], reached: Stage, is_exhausted: bool) -> None:
        return None

    def _before_step(self) -> None:
        n_steps = self.n_steps - self._steps_at_build
        # A step also reads the factors twice, at the speed of memory.
        spent = (
            self._lbfgs.work - self._work_at_build + 4 * n_steps * self._inverse.size
        )
        is_paid = spent >= _STEPS_SHARE * self._inverse.cost
        if is_paid and n_steps >= self._inverse.least_steps(self.n_steps):
            self._reset_preconditioner()

    def _after_step(self) -> None:
        if self.is_stuck:
            self._build_if_moved()

    def _reset_preconditioner(self) -> None:
        lbfgs, budget = self._lbfgs, self._other_work + self._lbfgs.work
        self._inverse = self._builder.invert(
            self.objective, self.point, self.value, budget
        )
        lbfgs.set_preconditioner(self._inverse)
        self._other_work += self._inverse.cost
        self._built_at, self._steps_at_build = self.point, self.n_steps
        self._work_at_build = lbfgs.work

    def _slow_rate(self) -> float:
        return self.gain_share * self.task.options.tol

    def _try_overshoot(self) -> bool:
        """Go far beyond Newton's step if the value is lower there, and say whether.

        That happens on the tail of an outlier's loss. Its curvature hides all that the
        other rows have to gain in its direction, until it has faded.
        """
        point = self.objective.clipped(
            self.point - _OVERSHOOT * self._lbfgs.preconditioned
        )
        if not self.objective.value(point) < self.value * (1 - ROUNDING):
            return False
        self._lbfgs.move_to(self.objective, point)
        self._build_if_moved()
        return True

    def _build_if_moved(self) -> None:
        if self._built_at is not self.point:
            self._reset_preconditioner()
