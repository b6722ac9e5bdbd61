"""The proximal step on a working set."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._problem import Problem
from ..._problem.gram import FullGram
from ..._problem.memory import check_capacity
from ..._problem.statistics import outlier_ratio
from ..._rows.base import pass_values
from ..certificate import State, allowance, group_gap
from ..continuation import Stage
from ..curvature import EXACT_SAFETY, Curvature, Site, outlier_safety
from ..curvature.blocks import ClassBlocks, class_blocks_cost
from ..curvature.exact import WorkingSetHessian, n_sampled
from ..curvature.gram import ScaledGram
from ..curvature.ladder import HESSIAN_PASSES, OVERHEAD, Rung
from ..line_search import armijo_search
from ..protocol import Snapshot, Solution, Task, best_of
from .active_set import Damping, solve_subproblem
from .grouping import Grouping
from .quasi_newton import N_VECTORS, LbfgsHessian
from .terms import Evaluation
from .working_set import WorkingSet

MAX_IN_USE = 2400
"""The maximum number of weights in use for proximal Newton. Together with those that
may enter, their Hessian takes 72 MB."""
_NEWTON_ENTERING, _LBFGS_ENTERING = (50, 0.25), (1000, 1.0)
"""How many zero weights may join the working set at once: the larger of a count and a
fraction of the weights in use. If more entered, most would leave again."""
_LIFETIME, _GROWTH = 6, 1 / 3
"""`Rung.lifetime` and `Rung.growth` for proximal L-BFGS. They space out the updates of
the working set, each of which costs a few passes."""
_BLOCK_READS = 40
"""The approximate number of products with the curvature in one subproblem."""
_NEWTON_BUILDS = 10
"""About how many steps proximal Newton needs from where L-BFGS leaves off."""
_TIE_BREAK = 1e-3
"""The perturbation of the intercepts at the start of a non-convex stage. Equally large
classes without weights tie exactly, and the shared losses have a zero gradient on that
ridge."""
_MOVING_SAFETY = 10
"""An extra safety factor on the decrement while the steps still lower the objective."""
_RADIUS = 2
"""The scores are assumed to move by at most this multiple of their size plus 1."""


class ProximalStep:
    """A `Step` by proximal L-BFGS or proximal Newton."""

    name, needs_build, is_stuck, _work = "proximal-lbfgs", True, False, 0.0
    _current: Evaluation

    def __init__(
        self, task: Task, loss: Loss, point: ndarray, state: dict[str, ndarray] | None
    ) -> None:
        """Start at a point, with any L-BFGS history from a fit at another decay."""
        self._task, self._loss, self._decay = task, loss, task.penalty.weight_decay
        self._hessian, self._damping = LbfgsHessian(state), Damping()
        self._curvature, self._decrement = Curvature(), math.inf
        self._start(task.problem, point)

    def _start(self, problem: Problem, point: ndarray) -> None:
        grouping = Grouping(problem, self._task.penalty)
        point = grouping.allowed(point)
        self._working_set = WorkingSet.of_support(grouping, point)
        self._terms = self._working_set.terms.times(self._decay)
        """The penalty on the working set."""
        self._outlier_ratios = np.zeros(len(point) - 1)
        self._evaluate(point.take(self._working_set.positions))

    @property
    def value(self) -> float:
        return self._current.value

    @property
    def work(self) -> float:
        """The cost so far, with the inner steps if the prox has no closed form."""
        inner = self._hessian.n_inner_steps * (not self._terms.has_closed_prox)
        return self._work + 2 * OVERHEAD * inner

    def rungs(self) -> list[Rung]:
        problem, cost = self._working_set.problem, self._step_cost()
        rows, n_scores = problem.rows, problem.n_scores
        rungs = [Rung(0, ScaledGram, 0, 0, _LIFETIME, _GROWTH)]
        # Allow the blocks to double a step's cost. Its subproblem reads them often.
        width = len(self._working_set.columns) + 1
        sampling = class_blocks_cost(rows, n_scores, width, n_scores)
        is_cheap = sampling / _LIFETIME + _BLOCK_READS * n_scores * width**2 <= cost
        if is_cheap and n_scores > 1 and isinstance(problem.gram, FullGram):
            blocks = partial(ClassBlocks, n_blocks=n_scores)
            rungs.append(Rung(1, blocks, 0, 0, _LIFETIME, _GROWTH))
        # Before switching to Newton's method, leave room for the weights that enter.
        size = self._n_in_use() + n_scores
        size += 0 if self._is_newton else int(_NEWTON_ENTERING[1] * size)
        if size <= MAX_IN_USE:
            n_rows = min(rows.n_rows, 2 * n_sampled(rows.n_rows, size))
            algebra = n_rows * size * (size + 50 * n_scores) + 2 * size**3
            cost = HESSIAN_PASSES / 2 * cost + algebra / 3
            build = partial(WorkingSetHessian, oversampling=self._damping.oversampling)
            rungs.append(Rung(2, build, cost, _NEWTON_BUILDS, 1, is_newton=True))
        return rungs

    def reset(self, stage: Stage) -> None:
        vector, self._decay = self._current.vector, stage.weight_decay
        self._terms = self._working_set.terms.times(self._decay)
        self._current = self._with_penalty(vector, *self._current[2:])
        if stage.loss != self._loss:
            self._loss, vector = stage.loss, vector.copy()
            if not stage.loss.convex:
                intercept = vector[self._working_set.n_coef :]
                intercept += _TIE_BREAK * np.linspace(0, 1, len(intercept))
            self._evaluate(vector)
        self.needs_build = True

    def build(self, rung: Rung) -> Curvature:
        self._renew(*(_NEWTON_ENTERING if rung.is_newton else _LBFGS_ENTERING))
        working_set, vector = self._working_set, self._current.vector
        problem, point = working_set.problem, working_set.to_local_point(vector)
        at = self._task.penalty, point, self.value, working_set.local_positions
        self._curvature = rung.build(Site(problem, problem.rows, self._loss, *at))
        self.name = "proximal-newton" if rung.is_newton else "proximal-lbfgs"
        self.needs_build, self._decrement = False, math.inf
        if not rung.is_newton:
            width, n_scores = working_set.full.rows.n_features, problem.n_scores
            fraction = len(vector) / n_scores / (width + 1)
            check_capacity(width, n_scores, N_VECTORS * fraction)
            self._hessian.move_to(working_set.positions, self._curvature)
        return self._curvature

    def step(self) -> None:
        self._work += self._step_cost()
        if isinstance(self._curvature, WorkingSetHessian):
            self.is_stuck = not self._newton_step(self._curvature)
        else:
            self.is_stuck = not self._lbfgs_step()

    def state(self) -> State:
        return self._state(np.empty((3, 0)))

    def review(self) -> State:
        working_set = self._working_set
        at = self._full_gradient(), self._decay, 1.0, working_set.members
        found, violators = working_set.grouping.candidates(*at)
        self.needs_build |= bool(len(found))
        return self._state(violators)

    def move_to_double(self) -> bool:
        problem = self._working_set.full
        if problem.in_double() is problem:
            return False
        point = self._working_set.to_point(self._current.vector)
        coef = problem.to_coef(point, np.dtype(np.float64))
        self._start(problem.in_double(), problem.in_double().to_point(coef))
        return True

    def loss_value(self, loss: Loss) -> float:
        return self._working_set.loss(loss, self._current.vector)

    def penalty_value(self) -> float:
        return self._terms.value(self._current.vector)

    def intercept(self) -> ndarray:
        return self._working_set.intercept(self._current.vector)

    def max_slope(self) -> float:
        problem = self._working_set.problem
        point = self._working_set.to_local_point(self._current.vector)
        return problem.derivatives(self._loss, point).max_slope(problem.rows)

    def entry_decay(self) -> float:
        """Return the decay below which the first group would leave zero."""
        return self._working_set.grouping.entry_decay(self._full_gradient())

    def snapshot(self) -> Snapshot:
        return partial(self._working_set.solution, self._task, self._current.vector)

    def final_solution(self, dtype: np.dtype | None) -> Solution:
        """Return the current model, or the intercept-only one if that is no worse."""
        task, working_set, vector = self._task, self._working_set, self._current.vector
        solution = working_set.solution(task, vector, dtype)
        null = working_set.without_weights(task.loss, vector, solution.objective)
        if null is not None:
            solution = best_of([working_set.solution(task, null, dtype), solution])
        # The next fit of a path extrapolates from the last two decays.
        path = np.append((task.state or {}).get("path", []), task.penalty.weight_decay)
        support, now = working_set.positions[vector != 0], vector[vector != 0]
        before = now
        if task.start is not None:
            before = working_set.full.to_point(task.start).take(support)
        state = {"path": path[-2:], "support": support, "move": now - before}
        return replace(solution, state=state | self._hessian.state())

    @property
    def _is_newton(self) -> bool:
        return isinstance(self._curvature, WorkingSetHessian)

    def _lbfgs_step(self) -> float:
        """Take a step, retrying without the history, and return its length."""
        before, hessian, working_set = self._current, self._hessian, self._working_set
        n_tied = working_set.full.n_scores if self._task.penalty.by_feature else 1
        for _ in range(2 if len(hessian) else 1):
            target = hessian.solve_subproblem(before, self._terms, n_tied)
            if self._loss.shift_invariant:
                # B cannot model a common shift, which affects only the penalty.
                target = working_set.centered(target)
            if length := self._move_towards(target):
                break
            hessian.forget()
        now = self._current
        hessian.update(now.vector - before.vector, now.gradient - before.gradient)
        return length

    def _newton_step(self, hessian: WorkingSetHessian) -> float:
        """Take a step, retrying with other dampings, and return its length."""
        for damping in self._damping.trials():
            matrix, start = hessian.damped(damping), self._current
            target, self._decrement = solve_subproblem(matrix, start, self._terms)
            if length := self._move_towards(target):
                break
        self._damping.update(damping, length, self._task.loss.margin.kinked)
        return length

    def _state(self, violators: ndarray) -> State:
        """Bound the gap, given (norms, l1, l2) of the other groups that could enter."""
        (vector, value, loss, gradient), terms = self._current, self._terms
        working_set, free = self._working_set, self._working_set.grouping.free
        in_W, n = terms.unresisted(vector, gradient), len(terms)
        offset = loss - (in_W * terms.is_penalised) @ vector[:n]
        groups = np.hstack([[terms.norms(in_W), terms.l1, terms.l2], violators])
        gap = group_gap(value, offset, *groups)
        gap += allowance(abs(gradient[n:]), 1 + abs(vector[n:]))
        if len(free):
            G, W = map(working_set.of_free_columns, (in_W, vector))
            gap += allowance(free.norms(G), 1 + free.spreads(W))
        if self._decrement == math.inf:
            return State(value, gap)

        stats, ratio = working_set.full.stats, self._outlier_ratio()
        variances = np.append(stats.scatter / stats.total_weight, 1)
        variances = variances[working_set.positions // working_set.full.n_scores]
        radius = _RADIUS * ratio * (1 + math.sqrt(variances @ vector**2))
        # Where all the curvature is damping, the true decrease may continue linearly.
        linear = radius * math.sqrt(2 * self._decrement * self._damping.last * value)
        # The decrement ignores the groups outside the working set.
        linear += value * (1 - (violators[1] / violators[0]).min(initial=1))
        # After a failed line search, only rounding error remains.
        safety = _MOVING_SAFETY * outlier_safety(working_set.full, ratio)
        safety = EXACT_SAFETY if self.is_stuck else safety
        return State(value, gap, self._decrement, safety, linear)

    def _outlier_ratio(self) -> float:
        """Return the largest outlier ratio of the columns that have been in use."""
        problem, columns = self._working_set.full, self._working_set.columns
        if len(new := columns[self._outlier_ratios[columns] == 0]):
            ratio = outlier_ratio(problem.rows, problem.stats, new)
            self._outlier_ratios[new] = max(1.0, ratio)
        return self._outlier_ratios.max(initial=1.0)

    def _step_cost(self) -> float:
        """Estimate the cost of a pass, and of the subproblem's inner steps."""
        problem = self._working_set.problem
        return 10 * OVERHEAD + 2 * pass_values(problem.rows) * max(4, problem.n_scores)

    def _n_in_use(self) -> int:
        """Count the weights in groups that are non-zero or have no L1 penalty."""
        is_in_use = self._working_set.are_in_use(self._current.vector)
        return int(self._terms.groups.sizes @ is_in_use)

    def _renew(self, min_entering: int, fraction: float) -> None:
        """Reselect the working set, using the gradient in all the weights."""
        last, gradient = self._working_set, self._full_gradient()
        vector, n_entering = self._current.vector, fraction * self._n_in_use()
        n_entering = max(min_entering, int(n_entering))
        self._working_set = last.renewed(self._decay, vector, gradient, n_entering)
        self._terms = self._working_set.terms.times(self._decay)
        at, loss = self._working_set.positions, self._current.loss
        vector = last.to_point(vector).take(at)
        self._current = self._with_penalty(vector, loss, gradient.take(at))

    def _full_gradient(self) -> ndarray:
        """Return the gradient of the loss in all the weights, which may take a pass."""
        if self._gradient is None:
            self._evaluate(self._current.vector)
        assert self._gradient is not None
        return self._gradient

    def _evaluate(self, vector: ndarray) -> None:
        problem, point = self._working_set.full, self._working_set.to_point(vector)
        loss, gradient = problem.loss_and_gradient(self._loss, point, problem.rows)
        self._gradient: ndarray | None = gradient
        own = gradient.take(self._working_set.positions)
        self._current = self._with_penalty(vector, loss, own)

    def _with_penalty(
        self, vector: ndarray, loss: float, gradient: ndarray
    ) -> Evaluation:
        return Evaluation(vector, loss + self._terms.value(vector), loss, gradient)

    def _move_towards(self, target: ndarray) -> float:
        """Search the line to `target`, and return the fraction of it taken, or 0."""
        working_set, start = self._working_set, self._current
        direction = target - start.vector
        slope = self._terms.value(target) - self._terms.value(start.vector)
        slope += start.gradient @ direction

        def try_length(length: float) -> tuple[tuple[Evaluation, ndarray], float]:
            vector = target if length == 1 else start.vector + length * direction
            self._terms.clip(vector)  # Rounding may have crossed a bound.
            loss, gradient = working_set.loss_and_gradient(self._loss, vector)
            own = gradient.take(working_set.local_positions)
            trial, is_finite = self._with_penalty(vector, loss, own), np.isfinite(own)
            return (trial, gradient), trial.value if is_finite.all() else math.inf

        found = armijo_search(try_length, start.value, slope)
        if found is None:
            return 0.0
        (self._current, gradient), length = found
        self._gradient = gradient if working_set.copied is None else None
        return length
