"""What L-BFGS and Newton's method share: stages, shrinking and the duality gap."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from ..._problem.gram import CURVATURE
from ..continuation import SMOOTHING_RATIO, Stage, hard_margin_decay
from ..costs import OVERHEAD
from ..driver import Method, Snapshot
from ..free_columns import FreeColumns
from ..line_search import dot
from ..protocol import Task
from .bounds import BoundedLbfgs
from .objective import Objective
from .quasi_newton import WINDOW, Lbfgs

_MAX_KEPT_SHARE = 0.7
"""Shrinking that keeps more of the rows does not pay for its checks."""
_MIN_SHRINKING_INTERVAL = 20
"""In steps. To shrink costs two passes over all the rows."""
_MOSTLY_SEPARATED = 0.1
"""The penalty's share of the value, beyond which the margins shape the minimum."""
_INTERCEPT_DRIFT = 100
"""In multiples of the smoothing, how far the last stage may have left the intercept."""
_SMALL_GAIN = 0.1
"""Under this `gain_share`, an intercept of nearly the best value can pick the class."""


class SmoothMethod(Method):
    """Takes L-BFGS steps. A subclass chooses H₀, and says when to check and to give up.

    Under a hinge, rows far beyond the margin are left out between checks. That is the
    shrinking of Joachims (1999), here in the primal.
    """

    def __init__(
        self, task: Task, objective: Objective, start: ndarray, stage: Stage
    ) -> None:
        self.task, self._stage, self.n_steps = task, stage, 0
        self.gain_share = 1.0
        """The share of the value against which progress is measured; see `Accuracy`."""
        self._last_minimum: ndarray | None = None
        self._curvatures = np.array([CURVATURE])
        """The κ of the last H₀ that was made from the Gram matrix."""
        penalty = objective.penalty.at(stage.weight_decay)
        self._free = FreeColumns(objective.problem, penalty.at(1))
        stats = objective.problem.stats
        self._mean_squared_norm = (
            penalty.over_factors(stats.scatter) / stats.total_weight
        )
        self._unshrunk = replace(objective, loss=stage.loss, penalty=penalty)
        kind = Lbfgs if penalty.is_smooth else BoundedLbfgs
        self._lbfgs = kind(self._unshrunk, start)
        self._reset_preconditioner()
        self._schedule_shrinking()

    @property
    def objective(self) -> Objective:
        return self._lbfgs.objective

    @property
    def point(self) -> ndarray:
        return self._lbfgs.current.point

    @property
    def value(self) -> float:
        return self._lbfgs.current.value

    @property
    def is_stuck(self) -> bool:
        return self._lbfgs.is_stuck

    def snapshot(self) -> Snapshot:
        return Snapshot(self.objective, self.point)

    def candidates(self) -> list[Snapshot]:
        return [self.snapshot(), Snapshot(self.objective, self._last_shrunk.point)]

    def begin(self, stage: Stage) -> None:
        if stage is self._stage:
            return
        point, penalty = self.point, self._unshrunk.penalty
        if self._last_minimum is not None and self._is_mostly_separated():
            # The minimum then moves in proportion to the smoothing, so extrapolate.
            point = point + SMOOTHING_RATIO * (point - self._last_minimum)
        self._last_minimum = self.point if self._stage.smoothing else None
        if stage.weight_decay != self._stage.weight_decay:
            penalty = penalty.at(stage.weight_decay)
        self._stage = stage
        self._unshrunk = replace(self._unshrunk, loss=stage.loss, penalty=penalty)
        self._lbfgs.move_to(replace(self._unshrunk, rows=self.objective.rows), point)
        self._schedule_shrinking()

    def step(self) -> None:
        self._before_step()
        if self._is_hinge and self.n_steps >= self._shrink_at:
            self._review(may_start_shrinking=self._unshrunk.pass_cost > 2 * OVERHEAD)
        self._lbfgs.step()
        self.n_steps += 1
        self._after_step()

    def holds_on_all_rows(self, is_zero: bool) -> bool:
        """Look at all the rows, and say whether the point is still about as good.

        A value that `is_zero` needs no other decay, and none might give a row a slope.
        """
        if self._is_hinge and is_zero:
            return self.objective.rows is self._unshrunk.rows or self._shrink()
        return not self._is_hinge or self._review(may_start_shrinking=False)

    def confirm_slow(self) -> bool:
        """Bring `suboptimality` up to date, and say whether a check is still due."""
        return True

    def aim_for(self, suboptimality: float) -> None:
        """Learn how far the stopping rule needs `suboptimality` to fall."""

    def suboptimality(self) -> float:
        """Bound how far the value is above the stage's minimum."""
        return self.duality_gap()

    def duality_gap(self) -> float:
        """Compute ‖∇F‖² / (2λ), with terms for the intercept and for free features.

        It is the gap at the dual point that the rows' loss derivatives make up.
        """
        objective, gradient = self.objective, self._lbfgs.residual
        if objective.weight_decay == 0:
            return math.inf
        squares = objective.squared_norm(
            gradient, self._lbfgs.preconditioned, self._curvatures
        )
        # The intercept has no penalty. But it moves no further than to make up for
        # what W does to the score of a row, plus a distance of its own.
        slopes = self._unpenalised_slopes()
        squares += self._mean_squared_norm * dot(slopes, slopes)
        linear = self._intercept_term(slopes) + self._lbfgs.slack
        return squares / (2 * objective.weight_decay) + linear

    def penalty_share(self) -> float:
        return self.objective.penalty_at(self.point) / self.value if self.value else 0.0

    @abstractmethod
    def is_slow(self) -> bool:
        """Say whether the stage seems to be near enough to its minimum for a check."""

    @abstractmethod
    def _before_step(self) -> None:
        """Update H₀, if that is due."""

    @abstractmethod
    def _after_step(self) -> None:
        """Drop or rebuild a Hessian that the step has shown to be stale."""

    @abstractmethod
    def _reset_preconditioner(self) -> None:
        """Set H₀ at the start, or under another decay."""

    @abstractmethod
    def _slow_rate(self) -> float:
        """Give the relative decrease in a step that counts as slow."""

    @property
    def _is_hinge(self) -> bool:
        return self._stage.loss.margin.kinked and not self._stage.is_preliminary

    def _is_mostly_separated(self) -> bool:
        return self.penalty_share() > _MOSTLY_SEPARATED

    def _unpenalised_slopes(self) -> ndarray:
        """Give the gradient in the intercept, and in the scores of free features."""
        gradient, free = self._lbfgs.residual, self._free
        in_b = gradient[-1:] * self.objective.problem.fit_intercept
        if not len(free.columns):
            return in_b
        return np.vstack([free.slopes(gradient[free.columns]), in_b])

    def _intercept_term(self, slopes: ndarray) -> float:
        """Bound the decrease that a move along these slopes alone can bring."""
        distance = min(1.0, _INTERCEPT_DRIFT * self._stage.smoothing or 1.0)
        return distance * float(abs(slopes).sum())

    def _completed(self, decrement: float) -> float:
        """Complete a bound that is quadratic in the gradient."""
        if self.gain_share < _SMALL_GAIN and self.objective.problem.fit_intercept:
            decrement += self._intercept_term(self._lbfgs.residual[-1])
        return decrement + self._lbfgs.slack

    def _review(self, may_start_shrinking: bool) -> bool:
        """Choose a hinge's decay and rows anew, and say whether little has changed."""
        objective = self.objective
        decay = hard_margin_decay(
            objective.weight_decay,
            self._stage.weight_decay,
            self.value / objective.problem.stats.total_weight,
            partial(objective.max_slope, self.point),
        )
        if decay != self._unshrunk.weight_decay:
            self._unshrunk = replace(
                self._unshrunk, penalty=objective.penalty.at(decay)
            )
            self._lbfgs.move_to(self._unshrunk, self.point)
            self._reset_preconditioner()
            holds = False
        elif may_start_shrinking or objective.rows is not self._unshrunk.rows:
            holds = self._shrink()
        else:
            holds = True
        self._schedule_shrinking()
        return holds

    def _shrink(self) -> bool:
        """Choose the rows anew, and say whether those left out had hardly any loss."""
        lbfgs, unshrunk = self._lbfgs, self._unshrunk
        value, was_stuck = self.value, self.is_stuck
        shrunk = unshrunk.shrunk(self.point, self.task.options.shrink_factor)
        is_worth_it = shrunk.rows.n_rows <= _MAX_KEPT_SHARE * unshrunk.rows.n_rows
        if self.objective.rows is unshrunk.rows and not is_worth_it:
            return True
        lbfgs.move_to(shrunk, self.point)
        if self.value - value <= WINDOW * self._slow_rate() * value:
            lbfgs.is_stuck = was_stuck
            return True
        if self.value > self._last_shrunk.value:
            lbfgs.move_to(unshrunk, self._last_shrunk.point)
        return False

    def _schedule_shrinking(self) -> None:
        self._last_shrunk = self._lbfgs.current
        self._shrink_at = self.n_steps + max(_MIN_SHRINKING_INTERVAL, self.n_steps // 8)
