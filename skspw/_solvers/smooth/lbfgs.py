"""Preconditioned L-BFGS, in the precision of X.

H₀ starts as the inverse of κ XᵀX + λI, for a typical second derivative κ of the loss,
which makes the scale of X irrelevant. As the fit goes on, narrow data get a sampled
Hessian for each class in its place, and wide data a measured κ. On text each class has
its own, at each stage, as a frequent class can have 100 times that of a rare one.
"""

import math

import numpy as np
from numpy import ndarray

from ..._problem.gram import is_diagonal
from ..continuation import Stage, remaining_stages
from ..line_search import dot
from ..protocol import Task
from .method import SmoothMethod
from .newton import Newton, setup_cost, with_stronger_decays
from .objective import Objective, Preconditioner
from .quasi_newton import WINDOW
from .sampled_hessian import SampledHessian, has_room_for_classes, sampling_cost

_FIRST_ADAPTATION, _ADAPTATION_INTERVAL = 8, 50
"""In steps. By the first, most rows are on their final side of the boundary."""
_RESCALING_PASSES = 20
"""What measuring κ costs, with the history that L-BFGS loses by it."""
_DAMPING = 0.03
"""Of the mean κ. A class without curvature may meet some at the next step."""
_MANY_ROWS = 1000
"""A value of this many rows' weight rests on no few of them, so a sample shows it."""
_MAX_OUTLIER_RATIO = 10
"""Outliers can lend a direction its square in curvature, and then let go of it."""
_MAX_DECREASE = 0.02
"""Once the value has fallen by this share, a sampled Hessian bounds nothing."""
_NEARLY_CLOSED, _HOPELESS = 3, 1e4
"""Gaps, in multiples of their target: too small for a sample, too large for L-BFGS."""
_NEWTON_SETUPS = 15
"""About what Newton's method costs in all, in multiples of its start."""
_MAX_STEPS_A_STAGE, _MAX_STEPS = 1500, 3500
"""However dear Newton's method is, it must get a turn before the default `max_iter`."""
_SMOOTH_RATE, _HINGE_RATE = 10, 3
"""Multiples of `tol` and of its root. Checks sooner waste passes, and later steps."""
_ROUGH_RATE = 0.1
"""Times the smoothing squared, about the share of the value the next stage undoes."""
_CLOSE = 90
"""Times the default `tol`, this gap is just within the accuracy of any convex loss."""


class PreconditionedLbfgs(SmoothMethod):
    """Gives way to Newton's method once it has spent as much as that would have.

    Its bound is the duality gap, or on many rows the decrement under a sampled Hessian.
    """

    name = "lbfgs"

    _target: float
    _cautious_inverse: Preconditioner | None

    def __init__(
        self, task: Task, objective: Objective, start: ndarray, stage: Stage
    ) -> None:
        super().__init__(task, objective, start, stage)
        self._adaptation_passes = _RESCALING_PASSES
        if has_room_for_classes(objective):
            rows = objective.rows
            self._adaptation_passes = 4 + rows.n_features**2 // max(rows.n_rows, 1000)
        self._adapt_at = max(_FIRST_ADAPTATION, self._adaptation_passes / 2)
        if start.any() and self._adapt_at == _FIRST_ADAPTATION:
            self._adapt_at = 0  # Near the minimum the Hessian is worth having at once.
        self._newton_cost = setup_cost(objective, task.options)

    def begin(self, stage: Stage) -> None:
        super().begin(stage)
        self._set_budget(_NEWTON_SETUPS)
        self._forget_bounds()
        self._steps_before = self.n_steps
        if self.n_steps and is_diagonal(self.objective.problem.rows):
            self._adapt_at = self.n_steps

    def is_slow(self) -> bool:
        if self._lbfgs.is_slower_than(self._slow_rate()):
            return True
        tol, stake = self.task.options.tol, self.gain_share * self.value
        if not self._stage.loss.convex:
            # A small gap says less here, as the next step may find better rivals.
            return self.suboptimality() <= WINDOW * tol * stake
        if self.suboptimality() <= _CLOSE * tol * stake:
            return True
        # Polishing is lost on the next stage, except where the margins shape them all.
        rough_rate = _ROUGH_RATE * self._stage.smoothing**2
        is_rough_enough = self._lbfgs.is_slower_than(rough_rate, window=1)
        return is_rough_enough and not self._is_mostly_separated()

    def suboptimality(self) -> float:
        gap, gradient = self.duality_gap(), self._lbfgs.residual
        if self._cautious_inverse is None:
            return gap
        decrement = dot(gradient, self._cautious_inverse(gradient)) / 2
        return min(gap, self._completed(decrement))

    def aim_for(self, suboptimality: float) -> None:
        is_first_call = self._target == math.inf
        self._target = suboptimality
        if not is_first_call:
            return
        objective, stats = self._unshrunk, self._unshrunk.problem.stats
        passes = sampling_cost(objective, self.task.options) / objective.pass_cost
        if self.value > _MANY_ROWS * stats.total_weight / objective.rows.n_rows:
            # Unless the sample is cheap, steps that cost as much may close the gap.
            is_cheap = passes < _FIRST_ADAPTATION + self.n_steps / 2
            self._sample_at = self.n_steps + passes
            if is_cheap and self.suboptimality() > _NEARLY_CLOSED * self._target:
                self._sample_for_bound()
        # Among far outliers, more steps would also lead to a worse local minimum.
        is_hopeless = self.suboptimality() > _HOPELESS * self._target
        self._set_budget(1 if is_hopeless else _NEWTON_SETUPS)

    def gives_up(self) -> bool:
        is_spent = self._lbfgs.work >= self._max_work or self.n_steps >= self._max_steps
        return self.is_stuck or (is_spent and self.task.options.method == "auto")

    def fallback(
        self, stages: list[Stage], reached: Stage, is_exhausted: bool
    ) -> tuple[Newton, list[Stage]] | None:
        if self.task.options.method != "auto":
            return None
        coef = self.objective.to_coef(self.point, np.dtype(np.float64))
        mean_value = self.value / self.task.problem.stats.total_weight
        stages = with_stronger_decays(remaining_stages(stages, reached), mean_value)
        work = self._lbfgs.work
        del self._lbfgs  # Newton's method needs the memory.
        return Newton(self.task, coef, stages[0], work), stages

    def _before_step(self) -> None:
        if self.n_steps >= self._sample_at:
            self._sample_for_bound()
        elif self.n_steps >= self._adapt_at and not self._stage.is_preliminary:
            self._adapt_preconditioner()

    def _after_step(self) -> None:
        if self._cautious_inverse and self.value < self._least_bounded:
            self._cautious_inverse, self._target = None, math.inf

    def _reset_preconditioner(self) -> None:
        self._forget_bounds()
        from_gram = self._unshrunk.gram_preconditioner(self._curvatures)
        self._lbfgs.set_preconditioner(from_gram)

    def _slow_rate(self) -> float:
        tol = self.task.options.tol
        if not self._is_hinge:
            return self.gain_share * _SMOOTH_RATE * tol
        # A descent on kinks has about as many steps' decrease to come as it has taken.
        rate = _HINGE_RATE * math.sqrt(tol) / max(1, self.n_steps)
        return self.gain_share * max(tol, rate)

    def _set_budget(self, n_newton_setups: int) -> None:
        self._max_work = self._lbfgs.work + n_newton_setups * self._newton_cost
        self._max_steps = min(_MAX_STEPS, self.n_steps + _MAX_STEPS_A_STAGE)

    def _forget_bounds(self) -> None:
        self._target = self._sample_at = math.inf
        self._cautious_inverse = None

    def _sample_for_bound(self) -> None:
        self._sample_at = math.inf
        if not self._unshrunk.problem.outlier_ratio < _MAX_OUTLIER_RATIO:
            return
        hessian = SampledHessian(self.objective, self.point)
        self._cautious_inverse = self.objective.with_shifts(
            hessian.cautious_inverse(), self.value
        )
        self._least_bounded = (1 - _MAX_DECREASE) * self.value
        if has_room_for_classes(self._unshrunk) and self.suboptimality() > self._target:
            self._lbfgs.set_preconditioner(hessian.preconditioner())
            self._schedule_adaptation()

    def _adapt_preconditioner(self) -> None:
        objective, point = self.objective, self.point
        self._schedule_adaptation()
        if has_room_for_classes(objective):
            hessian = SampledHessian(objective, point)
            self._lbfgs.set_preconditioner(hessian.preconditioner())
        elif is_diagonal(objective.problem.rows):
            curvatures = objective.class_curvatures(point)
            if curvatures.any():
                self._scale_gram(curvatures + _DAMPING * curvatures.mean())
            n_steps = self.n_steps - self._steps_before
            self._adapt_at = self.n_steps + max(_FIRST_ADAPTATION, 2 * n_steps)
        elif not self._is_hinge:
            curvature = objective.class_curvatures(point).mean(keepdims=True)
            if 0 < curvature < self._curvatures / 4:
                self._scale_gram(curvature)

    def _scale_gram(self, curvatures: ndarray) -> None:
        self._curvatures = curvatures
        self._lbfgs.set_preconditioner(self.objective.gram_preconditioner(curvatures))

    def _schedule_adaptation(self) -> None:
        # The intervals grow, as the curvature changes ever less.
        soonest = self.n_steps + _ADAPTATION_INTERVAL + self._adaptation_passes
        self._adapt_at = max(soonest, 3 * self.n_steps)
