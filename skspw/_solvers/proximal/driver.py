"""Follow a route: quickly at first, and by Newton's method if that leaves a doubt."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from numpy import ndarray

from ..._capacity import check_capacity
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.null_model import NullModel
from ..._problem.predictions import unpredicted_shares
from ..._rows.base import pass_values
from ..lbfgs.route import Stage, cold_route, warm_route
from ..lbfgs.stopping import Verdict
from ..protocol import Iterate, Solution, Status, Task
from .descent import Descent
from .hessian import n_sampled
from .newton import MAX_SIZE, NewtonDescent
from .quick import QuickDescent
from .stopping import StoppingRule

_WORST_START = 2
_WORKING_COPIES = 8
_NEARLY_NULL = 1.01
_NULL_SMOOTHINGS = 1e-3, 1e-5
_PATIENCE = 10


def solve(task: Task) -> Iterator[Iterate]:
    problem, penalty = task.problem, task.penalty
    assert isinstance(penalty, ElasticNet)
    check_capacity(problem.rows.n_features, problem.n_scores, _WORKING_COPIES)
    point, route = _set_out(task)
    run = _Run(task, penalty, point)
    reached = yield from run.follow(
        route, QuickDescent(problem, point, penalty.by_feature)
    )
    if reached is None:
        return
    double = problem.in_double()
    weights = problem.to_weights(run.descent.point, np.dtype(np.float64))
    kind = NewtonDescent if _size(run.descent) <= MAX_SIZE else QuickDescent
    descent = kind(double, double.to_point(weights).numpy(), penalty.by_feature)
    n_coarse = sum(s.is_warm_up or s.smoothing > 0.1 for s in route)
    route = route[min(n_coarse, route.index(reached)) :]
    run.is_last = True
    if (yield from run.follow(route, descent)):
        solution = run.best_solution()
        is_close = solution.objective <= solution.ceiling
        status = Status.FINISHED if is_close else Status.STALLED
        yield Iterate(descent.value, status, lambda: solution)


def _size(descent: Descent) -> int:
    return int(np.count_nonzero(descent.current.vector))


def _gives_up(descent: Descent) -> bool:
    size, rows = int(_size(descent) * 1.3), descent.working_set.problem.rows
    if size > MAX_SIZE:
        return False
    step = 2e7 + 2 * pass_values(rows) * max(4, descent.problem.n_scores)
    newton = (
        5 * step
        + n_sampled(rows.n_rows, size) * size * (size + 50 * descent.problem.n_scores)
        + 2 * size**3
    )
    return descent.n_steps * step >= _PATIENCE * newton or descent.n_steps > 2500


def _value(task: Task, problem: Problem, point: ndarray) -> float:
    return problem.loss(task.loss, point, problem.rows) + task.penalty.value(point[:-1])


def _set_out(task: Task) -> tuple[ndarray, list[Stage]]:
    problem, loss, decay = task.problem, task.loss, task.penalty.weight_decay
    origin = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    if task.start is None:
        return origin, cold_route(loss, decay)
    point = problem.to_point(task.start).numpy()
    if not _value(task, problem, point) < _WORST_START * _value(task, problem, origin):
        return origin, cold_route(loss, decay)
    is_sound = loss.convex or not unpredicted_shares(problem.rows, task.start).any()
    return point, (warm_route if is_sound else cold_route)(loss, decay)


class _Run:
    def __init__(self, task: Task, penalty: ElasticNet, start: ndarray) -> None:
        self._task, self._penalty, self.is_last = task, penalty, False
        negligible = 1e-16 * task.problem.moments.typical_weight
        self._rule = StoppingRule(task.loss, penalty, task.params["tol"], negligible)
        self._start = self._convex_start = task.problem, start

    def follow(
        self, route: list[Stage], descent: Descent
    ) -> Generator[Iterate, None, Stage | None]:
        self.descent, rule = descent, self._rule
        for stage in route:
            penalty = replace(self._penalty, weight_decay=stage.weight_decay)
            descent.begin(stage.loss, penalty, descent.point)
            rule.begin_stage()
            for n_steps in count(1):
                descent.step()
                is_due = rule.is_due(descent, stage)
                verdict = rule.judge(descent, stage) if is_due else Verdict.GO_ON
                if verdict is Verdict.DONE:
                    yield Iterate(descent.value, Status.FINISHED, self._final_solution)
                    return None
                yield Iterate(descent.value, Status.RUNNING, self.best_solution)
                if verdict is Verdict.NEXT_STAGE or n_steps >= stage.budget:
                    break
                if not self.is_last and _gives_up(descent):
                    return stage
                if is_due:
                    before = descent.working_set.positions
                    descent.regroup()
                    if (
                        descent.is_stuck
                        and np.isin(descent.working_set.positions, before).all()
                    ):
                        return stage
            if stage.loss != self._task.loss and stage.is_warm_up:
                self._convex_start = descent.problem, descent.point
        return stage

    def _final_solution(self) -> Solution:
        problem, point = self.descent.problem, self.descent.point
        solution, loss = self._solution(problem, point), self._task.loss
        null = NullModel(problem.rows, problem.n_scores)
        if null.value(loss, point[-1]) > _NEARLY_NULL * solution.objective:
            return solution
        point[:-1] = 0
        for smoothing in _NULL_SMOOTHINGS * problem.fit_intercept:
            smooth = loss.smoothed(smoothing) if loss.kinked else loss
            point[-1] = null.best_intercept(smooth, point[-1])
        return min(self._solution(problem, point), solution, key=_rank)

    def best_solution(self) -> Solution:
        seen = [(self.descent.problem, self.descent.point), self._start]
        if self._rule.best:
            working_set, vector = self._rule.best
            seen.append((working_set.whole, working_set.to_point(vector)))
        return min((self._solution(*where) for where in seen), key=_rank)

    def _solution(self, problem: Problem, point: ndarray) -> Solution:
        task, dtype = self._task, problem.model_dtype
        weights = problem.to_weights(point, dtype)
        if task.loss.shift_invariant:
            weights[-1] -= weights[-1].mean()
        weights += 0
        coordinates, start = self._convex_start
        return Solution(
            weights,
            _value(task, problem, problem.to_point(weights).numpy()),
            self._rule.ceiling,
            None if task.loss.convex else partial(coordinates.to_weights, start, dtype),
        )


def _rank(solution: Solution) -> float:
    return math.inf if math.isnan(solution.objective) else solution.objective
