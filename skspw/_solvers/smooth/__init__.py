"""The step of L-BFGS and of Newton's method, for an L2 penalty.

Problem
    Minimise F(W, b) = Σ_i s_i loss(y_i, (x_i - x̄) W + b) + λ/2 ‖W‖² over a *point*
    [W; b] of shape (n_features + 1, n_scores). b has no penalty. Each feature may have
    its own λ, and each weight its own `bounds`.
Update
    point ← point - t H ∇F, with t from a Wolfe line search. H is the L-BFGS estimate of
    the inverse Hessian, started from the inverse of a `Curvature`. When that is the
    exact Hessian and is rebuilt at each step, this is Newton's method.
Shrinking
    For a hinge, the rows far beyond the margin are left out between checks, as
    Joachims (1999) does in the dual.
Source
    Liu and Nocedal (1989), On the limited memory BFGS method for large scale
    optimization.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy import ndarray
from scipy import sparse

from ..._losses import Loss
from ..._penalties import FeatureRules, Penalty
from ..._problem import Problem
from ..._problem.gram import dominant_columns
from ..._problem.whitening import FreeColumns
from ..accuracy import in_enough_precision, typical_q_ii
from ..certificate import State, allowance, ridge_gap
from ..continuation import SMOOTHING_RATIO, Stage, initial_stages, is_good_start
from ..curvature import Curvature, Site
from ..curvature.ladder import OVERHEAD, Rung
from ..minimize import minimize
from ..protocol import Iterate, Snapshot, Solution, Task
from .bounds import BoundedLbfgs
from .objective import Objective
from .quasi_newton import Lbfgs
from .rungs import smooth_rungs

_CONVEX_STEPS, _CONVEX_TOLERANCE = 10, 1e-3
"""The step limit and tolerance of the convex start of a non-convex loss. It only has to
find the right basin."""
_SHRINK_FACTOR, _MAX_KEPT = 0.7, 0.7
"""Shrinking keeps the rows that have a gradient when the point is scaled by this
factor. It is only worthwhile if at most this fraction of the rows is kept."""
_MOSTLY_SEPARATED = 0.1
"""The penalty's fraction of the objective above which the classes count as
separated."""
_INTERCEPT_DRIFT = 100
"""The assumed maximum error of the intercept after a stage, in multiples of μ."""
_STRONG_DECAY = 1.0
"""The Q_ii below which regularisation counts as strong. An error in the intercept that
barely affects the objective can then change the predicted class."""


def solve(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective under an L2 penalty."""
    is_isotropic = task.penalty.is_smooth and task.penalty.factors is None
    if not (is_isotropic and task.problem.merged):
        return _solve(task)
    (problem, M), start = task.problem.merged, task.start
    start = None if start is None else np.vstack([M.T @ start[:-1], start[-1]])
    iterates = _solve(replace(task, problem=problem, start=start))
    return (each._replace(solution=partial(_expanded, M, each)) for each in iterates)


def _expanded(M: sparse.csr_array, iterate: Iterate) -> Solution:
    """Map the solution of an iterate on merged columns back to the original columns."""

    def expand(coef: ndarray) -> ndarray:
        return np.vstack([M.astype(coef.dtype) @ coef[:-1], coef[-1]])

    solution = iterate.solution()
    if start := solution.convex_start:
        solution = replace(solution, convex_start=lambda: expand(start()))
    return replace(solution, coef=expand(solution.coef))


def _solve(task: Task) -> Iterator[Iterate]:
    task = in_enough_precision(task)
    objective = Objective(task.problem, task.loss, task.penalty, task.problem.rows)
    point, start = objective.origin(), None
    if task.start is not None:
        warm = objective.to_point(task.start)
        if is_good_start(task.loss, objective.value(warm), objective.value(point)):
            point, start = warm, task.start
    stages = initial_stages(task, start, _CONVEX_STEPS, _CONVEX_TOLERANCE)
    return minimize(task, SmoothStep(task, point, stages[0]), stages)


class SmoothStep:
    """A `Step` by preconditioned L-BFGS."""

    name, needs_build = "lbfgs", False

    def __init__(self, task: Task, point: ndarray, stage: Stage) -> None:
        self._task, self._stage, self._earlier_work = task, stage, 0.0
        self._last_minimum: ndarray | None = None
        self._is_warm = bool(point.any())
        self._start(task.problem, point)

    def _start(self, problem: Problem, point: ndarray) -> None:
        loss = self._stage.loss
        penalty = self._task.penalty.at(self._stage.weight_decay)
        self._whole = Objective(problem, loss, penalty, problem.rows)
        """The stage's objective on all the rows."""
        self._lbfgs = (Lbfgs if penalty.is_smooth else BoundedLbfgs)(self._whole, point)
        self._reviewed = self._lbfgs.current
        self._rungs = smooth_rungs(problem, self._task.loss, penalty, self._is_warm)
        # The penalty barely restrains a column with a very large scale, so the bound
        # treats it as unpenalised.
        stats, factors = problem.stats, penalty.factors
        if len(dominant := dominant_columns(stats)):
            factors = np.ones(len(stats.scatter)) if factors is None else factors.copy()
            factors[dominant] = 0
        self._unit = Penalty(1.0, FeatureRules(factors))
        """The penalty that the duality gap assumes, at a decay of 1."""
        self._free = FreeColumns(problem, self._unit.are_free(len(stats.scatter)))
        self._mean_square = self._unit.over_factors(stats.scatter) / stats.total_weight

    @property
    def value(self) -> float:
        return self._lbfgs.current.value

    @property
    def work(self) -> float:
        return self._earlier_work + self._lbfgs.work

    @property
    def is_stuck(self) -> bool:
        return self._lbfgs.is_stuck

    @property
    def _point(self) -> ndarray:
        return self._lbfgs.current.point

    def rungs(self) -> list[Rung]:
        return self._rungs

    def reset(self, stage: Stage) -> None:
        last, point = self._stage, self._point
        if stage == last:
            return
        is_sharper = stage.smoothing < last.smoothing
        if stage.smoothing != last.smoothing:
            is_separated = self.penalty_value() > _MOSTLY_SEPARATED * self.value
            if is_sharper and is_separated and self._last_minimum is not None:
                # The minimum then moves in proportion to μ, so extrapolate.
                point = point + SMOOTHING_RATIO * (point - self._last_minimum)
            self._last_minimum = self._point if is_sharper else None
        self._stage, penalty = stage, self._whole.penalty.at(stage.weight_decay)
        self._whole = replace(self._whole, loss=stage.loss, penalty=penalty)
        rows = self._lbfgs.objective.rows if is_sharper else self._whole.rows
        self._lbfgs.move_to(replace(self._whole, rows=rows), point)
        self._reviewed = self._lbfgs.current

    def build(self, rung: Rung) -> Curvature:
        objective = self._lbfgs.objective
        at = objective.loss, objective.penalty, self._point, self.value
        self._curvature = rung.build(Site(objective.problem, objective.rows, *at))
        self._lbfgs.set_preconditioner(self._curvature.solve)
        self.name = "newton" if rung.is_newton else "lbfgs"
        return self._curvature

    def step(self) -> None:
        self._lbfgs.step()

    def state(self) -> State:
        lbfgs, free, penalty = self._lbfgs, self._free, self._whole.penalty
        residual, gap, linear = lbfgs.residual, math.inf, lbfgs.slack
        norms = abs(residual[-1]) * self._whole.problem.fit_intercept
        radius = min(1.0, _INTERCEPT_DRIFT * self._stage.smoothing or 1.0)
        if self._is_strongly_regularised:
            linear += allowance(norms, radius)
        if len(free):
            norms = norms + free.norms(residual[free.columns])
        if penalty.weight_decay:
            gap = ridge_gap(residual[:-1], self._unit) / penalty.weight_decay
            gap += lbfgs.slack
            gap += allowance(norms, radius, self._mean_square / penalty.weight_decay)
        decrement = self._curvature.decrement(residual, lbfgs.preconditioned)
        return State(self.value, gap, decrement, self._curvature.safety, linear)

    def review(self) -> State:
        is_large = self._whole.pass_cost > 2 * OVERHEAD
        is_hinge = self._whole.loss.margin.kinked
        if is_large and is_hinge and self._whole.problem.is_on_host:
            self._shrink()
        return self.state()

    def move_to_double(self) -> bool:
        problem = self._whole.problem
        if problem.in_double() is problem:
            return False
        coef = self._whole.to_coef(self._point, np.dtype(np.float64))
        self._earlier_work = self.work
        del self._lbfgs  # Free its history first, or memory use would double.
        double = replace(self._whole, problem=problem.in_double())
        self._start(double.problem, double.to_point(coef))
        self._last_minimum = None
        return True

    def loss_value(self, loss: Loss) -> float:
        return self._whole.problem.loss(loss, self._point, self._lbfgs.objective.rows)

    def penalty_value(self) -> float:
        return self._whole.penalty.value(self._point[:-1])

    def intercept(self) -> ndarray:
        return self._point[-1]

    def max_slope(self) -> float:
        problem, loss = self._whole.problem, self._whole.loss
        return problem.derivatives(loss, self._point).max_slope(
            self._lbfgs.objective.rows
        )

    def snapshot(self) -> Snapshot:
        return partial(self._whole.solution, self._task, self._point)

    def final_solution(self, dtype: np.dtype | None) -> Solution:
        return self.snapshot()(dtype)

    @cached_property
    def _is_strongly_regularised(self) -> bool:
        return typical_q_ii(self._task) < _STRONG_DECAY

    def _shrink(self) -> None:
        """Reselect the rows, and backtrack if the last selection made things worse."""
        lbfgs, whole, point = self._lbfgs, self._whole, self._point
        derivatives = whole.problem.derivatives(whole.loss, _SHRINK_FACTOR * point)
        rows = derivatives.nonzero(whole.rows)
        is_worthwhile = rows.n_rows <= _MAX_KEPT * whole.rows.n_rows
        if is_worthwhile or lbfgs.objective.rows is not whole.rows:
            lbfgs.move_to(replace(whole, rows=rows), point)
            if self.value > self._reviewed.value * (1 + 1e-9):
                lbfgs.move_to(whole, self._reviewed.point)
        self._reviewed = lbfgs.current
