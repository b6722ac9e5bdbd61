"""The main loop of the L-BFGS and Newton methods, with or without an L1 penalty.

For each `Stage`, the loop takes steps and periodically checks the `certificate`:

1. If the exact objective is within the tolerance of the lower bound, the fit ends.
2. If the smoothing gap is what prevents that, the next stage reduces the smoothing.
3. Otherwise the steps continue, and the `Ladder` may give them a better curvature.

If no step lowers the objective, the loop switches to float64, then rebuilds the
curvature, then climbs the ladder. When none of those helps, it returns the best point.
"""

import enum
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .accuracy import ROUNDING_MARGIN, Accuracy, negligible_objective
from .certificate import Gap, State, certificate
from .continuation import (
    SMOOTHING_RATIO,
    Stage,
    hard_margin_decay,
    newton_stages,
    smoothing_bias,
)
from .curvature.ladder import Ladder
from .protocol import Best, Iterate, Solution, Status, Step, Task, best_of

_SMOOTHING_FRACTION = 0.5
"""The fraction of the tolerance that the last stage's smoothing may use up."""
_MAX_LAST_SMOOTHING = 10
"""The largest μ of a hinge's last stage, in multiples of the tolerance. With few rows
near the margin, more smoothing moves the intercept far but barely changes the
objective."""
_ROUGH = 0.03
"""An intermediate stage's target optimisation gap, as a fraction of its smoothing
gap."""
_EARLY_SMOOTHING, _EARLY_FRACTION = 6, 0.3
"""On separable data, the lower bound is computed early: once the smoothing gap is this
multiple of the tolerance, and to within this fraction of the tolerance."""
_ROUNDING = 1e-15
"""The relative rounding error of an objective in float64."""
_CHECK_INTERVAL = 30
"""The minimum number of steps between routine checks, which cost two passes each."""
_WINDOW, _HORIZON, _HORIZON_GROWTH = 3, 10, 1 / 3
"""The remaining decrease is forecast as the mean decrease of the last _WINDOW steps,
times _HORIZON or, in a long fit, times this fraction of the number of steps so far."""


class _Verdict(enum.Enum):
    CONTINUE = enum.auto()
    NEXT_STAGE = enum.auto()
    CONVERGED = enum.auto()
    STUCK = enum.auto()


def minimize(task: Task, step: Step, stages: list[Stage]) -> Iterator[Iterate]:
    """Yield an iterate after each step, starting from the current point of `step`."""
    return _Loop(task, step, stages).run()


class _Loop:
    def __init__(self, task: Task, step: Step, stages: list[Stage]) -> None:
        self._task, self._step, self._ladder = task, step, Ladder(step)
        self._all_stages, self._stages = stages, list(stages)
        self._accuracy, self._negligible = Accuracy(task), negligible_objective(task)
        self._start = self._convex_start = step.snapshot()
        self._best = Best(self._start)
        """The checked point that has the lowest exact objective."""
        self._is_final = False
        """Whether the current point has converged, and no earlier one was better."""
        self._lower_bound = self._raised_decay = 0.0
        self._has_close_bound, self._smoothing_gap = False, math.inf
        """The smoothing gap as last measured, or as expected in a new stage."""

    def run(self) -> Iterator[Iterate]:
        step = self._step
        while self._stages:
            self._begin(self._stages.pop(0))
            verdict = _Verdict.CONTINUE
            while verdict is _Verdict.CONTINUE:
                self._ladder.update()
                if not self._starts_at_minimum():
                    step.step()
                verdict = self._judge()
                if verdict is _Verdict.CONVERGED:
                    yield Iterate(
                        step.value, Status.FINISHED, self._solution, step.name
                    )
                    return
                yield Iterate(step.value, Status.RUNNING, self._solution, step.name)
                if verdict is not _Verdict.NEXT_STAGE:
                    verdict = self._escalate(is_stuck=verdict is _Verdict.STUCK)
        # No step helps. The point may miss a tight `tol` and still be acceptable.
        solution = self._solution()
        status = Status.FINISHED if solution.is_accepted else Status.STALLED
        yield Iterate(step.value, status, lambda: solution, step.name)

    def _begin(self, stage: Stage) -> None:
        self._stage, self._budget = stage, 0.0 if stage.smoothing else 1.0
        """The budget is the fraction of the tolerance within which this stage must
        prove its optimisation gap, or 0 for an intermediate stage."""
        self._reset()
        expected = SMOOTHING_RATIO * self._smoothing_gap or math.inf
        self._smoothing_gap = min(expected, stage.smoothing * self._step.value)

    def _reset(self) -> None:
        """Pass the stage's objective to the step rule, and reset the progress data."""
        self._decay = max(self._stage.weight_decay, self._raised_decay)
        self._step.reset(self._stage._replace(weight_decay=self._decay))
        self._ladder.note_new_objective()
        self._values, self._stall = [self._step.value], 0.0
        self._check_at = self._ladder.n_steps + _CHECK_INTERVAL

    def _starts_at_minimum(self) -> bool:
        """Return whether a new stage has only rounding error left to gain.

        A step would follow that error, far along any direction that is flat.
        """
        if len(self._values) > 1:
            return False
        return self._step.state().duality_gap <= _ROUNDING * self._step.value

    def _judge(self) -> _Verdict:
        """Decide what to do after a step. This reads the data only if it checks."""
        step, stage, ladder = self._step, self._stage, self._ladder
        self._values.append(step.value)
        is_due = step.is_stuck or step.value <= self._negligible
        forecast = self._forecast()
        if stage.is_preliminary:
            if stage.is_convex_start:
                self._convex_start = step.snapshot()
            is_due |= len(self._values) > stage.max_steps
            is_due |= forecast <= stage.tolerance * step.value
            return _Verdict.NEXT_STAGE if is_due else _Verdict.CONTINUE
        target, asked = self._target(), self._accuracy.asked_tol * step.value
        if self._budget:
            gap = step.state().gap
            # A large gap after progress has stopped may be due to a poor curvature.
            self._stall = gap / asked if 0 < asked >= forecast else 0.0
            is_due |= gap <= target or (forecast <= target and ladder.needs_preparing)
        else:
            is_due |= forecast <= target or step.state().gap <= target
        if is_due or ladder.n_steps >= self._check_at:
            return self._check(forecast)
        return _Verdict.CONTINUE

    def _target(self) -> float:
        """Return the optimisation gap at which the stage can end."""
        value, tolerance = self._step.value, ROUNDING_MARGIN * self._accuracy.target_tol
        if not self._budget:
            return max(_ROUGH * min(self._smoothing_gap, value), _ROUNDING * value)
        debiased = max(0.0, value - self._smoothing_gap)
        return self._budget * debiased * tolerance / (1 + tolerance)

    def _forecast(self) -> float:
        """Estimate the remaining decrease in this stage. This is not a bound."""
        if self._ladder.curvature.is_exact:
            return _HORIZON * abs(self._step.state().decrement)
        if len(values := self._values) <= _WINDOW:
            return math.inf
        horizon = max(_HORIZON, _HORIZON_GROWTH * self._ladder.n_steps)
        return horizon * (values[-1 - _WINDOW] - values[-1]) / _WINDOW

    def _check(self, forecast: float) -> _Verdict:
        """Compute the certificate on the whole problem, and act on it."""
        step, ladder = self._step, self._ladder
        self._check_at = ladder.n_steps + max(_CHECK_INTERVAL, ladder.n_steps // 8)
        is_stuck, value, target = step.is_stuck, step.value, self._target()
        state = step.review()
        if state.value - value > target:  # Rows removed by shrinking have a loss.
            self._values, forecast, is_stuck = [state.value], math.inf, False
        if state.value > self._negligible and self._adjust_decay():
            return _Verdict.CONTINUE
        seems_done = forecast <= target and ladder.needs_preparing
        is_close = state.gap <= target or seems_done
        needs_decrement = self._budget and state.duality_gap > target
        if is_close and needs_decrement and not ladder.has_bound:
            ladder.prepare_bound()
            state = step.state()
        gap = self._certify(state if ladder.has_bound else state.without_decrement())

        # A fit that is stuck need not meet a target that is tighter than `tol`.
        tolerance = self._accuracy.asked_tol if is_stuck else self._accuracy.target_tol
        is_wide = self._stage.smoothing > _MAX_LAST_SMOOTHING * tolerance
        is_wide &= self._task.loss.margin.kinked
        enough = self._lower_bound * (1 + ROUNDING_MARGIN * tolerance)
        if gap.objective <= max(self._negligible, 0 if is_wide else enough):
            # With a non-convex loss, an earlier point may have been in a lower basin.
            limit = self._best.value * (1 + self._accuracy.warn_tol)
            self._is_final = gap.objective <= limit
            return _Verdict.CONVERGED
        if self._stage.smoothing and self._is_stage_over(gap, is_wide, forecast):
            return _Verdict.NEXT_STAGE
        if is_stuck and self._budget < _SMOOTHING_FRACTION and self._stage.smoothing:
            return _Verdict.NEXT_STAGE
        return _Verdict.STUCK if is_stuck else _Verdict.CONTINUE

    def _is_stage_over(self, gap: Gap, is_wide: bool, forecast: float) -> bool:
        """Set the stage's budget, and return whether to reduce the smoothing."""
        allowed = ROUNDING_MARGIN * self._accuracy.target_tol * gap.objective
        # Both parts of the gap, as multiples of the tolerance.
        smoothing = max(0.0, gap.smoothing)
        rest = gap.objective - gap.smoothing - self._lower_bound
        self._smoothing_gap = smoothing * self._decay_factor
        smoothing, optimisation = np.divide([smoothing, rest], allowed).tolist()
        self._budget = self._stall = 0.0
        if optimisation <= _SMOOTHING_FRACTION:
            self._has_close_bound = True  # Good enough, once the smoothing is small.
            return True
        left = min(forecast, gap.optimisation * self._decay_factor)
        is_settled = left <= self._target()
        if self._has_close_bound and not is_settled:
            return False
        # On separable data, smoothing inflates the weights but hardly lowers the bound.
        # So the bound is computed early, while the problem is far better conditioned.
        is_separable = self._step.penalty_value() > self._step.value / 2
        if smoothing <= _SMOOTHING_FRACTION and not is_wide:
            self._budget = 1 - smoothing
        elif (
            is_separable and smoothing <= _EARLY_SMOOTHING and not self._has_close_bound
        ):
            self._budget = _EARLY_FRACTION
        return is_settled and not self._budget

    def _certify(self, state: State) -> Gap:
        """Compute the gap, and update the best point, the bound and the tolerance."""
        task, step, stage = self._task, self._step, self._stage
        objective, bias, raised = state.value, 0.0, step.penalty_value()
        penalty = raised / self._decay_factor
        if stage.smoothing:
            objective = step.loss_value(task.loss) + penalty
            bias = smoothing_bias(
                task.loss, stage, state.value - raised, step.loss_value
            )
        gap = certificate(state, objective, bias, 1 / self._decay_factor)
        self._accuracy.measure(objective, penalty, step.intercept())
        self._best.offer(step.snapshot(), objective)
        # A non-convex objective can fall below an earlier bound, which is then invalid.
        earlier = self._lower_bound if self._lower_bound < objective else 0.0
        self._lower_bound = max(gap.lower_bound, earlier)
        return gap

    @property
    def _decay_factor(self) -> float:
        """The decay that the steps use, divided by the true one."""
        return self._decay / self._stage.weight_decay if self._decay else 1.0

    @property
    def _mean_value(self) -> float:
        return self._step.value / self._task.problem.stats.total_weight

    def _adjust_decay(self) -> bool:
        """Switch a hinge to its `hard_margin_decay`, and return whether it changed."""
        if not self._task.loss.margin.kinked:
            return False
        decays = self._decay, self._stage.weight_decay
        decay = hard_margin_decay(*decays, self._mean_value, self._step.max_slope)
        if decay == self._decay:
            return False
        self._raised_decay = decay
        self._reset()
        self._ladder.expire()
        return True

    def _escalate(self, is_stuck: bool) -> _Verdict:
        """Switch to float64 or to a more accurate Hessian approximation, if needed."""
        step, ladder, was_newton = self._step, self._ladder, self._ladder.rung.is_newton
        if not is_stuck:
            ladder.climb_if_due(self._stall)
        elif step.move_to_double() or ladder.has_moved:
            ladder.expire()
        elif not ladder.climb():
            self._stages = []
            return _Verdict.STUCK
        if was_newton or not ladder.rung.is_newton:
            return _Verdict.CONTINUE
        step.move_to_double()
        self._stages = newton_stages(self._all_stages, self._stage, self._mean_value)
        self._smoothing_gap = math.inf
        return _Verdict.NEXT_STAGE

    def _solution(self) -> Solution:
        """Return the best model, in float64 if only that is within the tolerance."""
        solution = self._in_precision(None)
        if solution.is_accepted or solution.coef.dtype == np.float64:
            return solution
        exact = self._in_precision(np.dtype(np.float64))
        return exact if exact.is_accepted else solution

    def _in_precision(self, dtype: np.dtype | None) -> Solution:
        if self._is_final:
            solution = self._step.final_solution(dtype)
        else:  # The current point may be good only for its stage or for the kept rows.
            snapshots = self._step.snapshot(), self._best.item, self._start
            solution = best_of(snapshot(dtype) for snapshot in snapshots)
        accepted = self._lower_bound * (1 + self._accuracy.warn_tol)
        solution = replace(solution, max_accepted=max(accepted, 2 * self._negligible))
        if self._task.loss.convex:
            return solution
        start = self._convex_start
        return replace(solution, convex_start=lambda: start(None).coef)
