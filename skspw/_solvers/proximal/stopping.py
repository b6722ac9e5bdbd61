"""The stopping rule: a fit ends when a lower bound shows it to be near the minimum.

That bound, or floor, comes from the plane that touches the loss at the present point.
As under L2, smoothing lowers the plane, and for a non-convex loss it holds of the convex
function that touches that from above.
"""

import math

import numpy as np
from numpy import ndarray

from ..accuracy import AIM, Accuracy
from ..lbfgs.route import Stage
from ..lbfgs.stopping import NUDGE, Verdict
from ..protocol import Task
from .descent import Descent
from .working_set import WorkingSet

_SMOOTHING_SHARE = 0.5
"""How much of the accuracy the smoothing may use up. The gain left gets the rest."""
_ROUGH_SHARE = 0.1
"""Of its smoothing's error: the gain that may be left in a stage before the last."""
_WARM_UP_GAIN = 0.03
"""The share of its value that may be left in a warm-up."""
_NEGLIGIBLE = 1e-16
"""Of a row's weight. If one class has all the rows, the objective only tends to 0."""
_SLACK = 20
"""In multiples of the accuracy, the widest duality gap under which the optimality
conditions count. A smooth loss leaves about the square of the gap to gain."""


class StoppingRule:
    """Judges a descent after those of its steps at which that `is_due`."""

    def __init__(self, task: Task) -> None:
        self._loss = task.loss
        self._negligible = _NEGLIGIBLE * task.problem.moments.typical_weight
        self._accuracy, self._promise = Accuracy.of(task.loss, task.params["tol"])
        self._floor, self._lowest = 0.0, math.inf
        self.best: tuple[WorkingSet, ndarray] | None = None
        """Where the exact value was lowest, of the vectors that it has looked at."""

    @property
    def ceiling(self) -> float:
        """The highest value that keeps the promise. A tighter `tol` is only an aim."""
        return max(self._floor * (1 + self._promise), 2 * self._negligible)

    def begin_stage(self) -> None:
        self._error, self._is_sharp = 0.0, True

    def is_due(self, descent: Descent, stage: Stage) -> bool:
        """From the working set alone, which takes no pass over the rows."""
        if descent.is_stuck or descent.is_due_to_regroup():
            return True
        if stage.is_warm_up:
            return descent.likely_gain() <= _WARM_UP_GAIN * descent.value
        if not self._is_sharp:
            return descent.likely_gain() <= _ROUGH_SHARE * self._error
        floor = self._floor_from(descent, np.zeros(0))
        return descent.value + self._error <= floor * (1 + AIM * self._accuracy)

    def judge(self, descent: Descent, stage: Stage) -> Verdict:
        value, outside = descent.value, descent.pulls_outside()
        if stage.is_warm_up:
            gain = min(
                descent.likely_gain(), value - self._floor_from(descent, outside)
            )
            is_over = descent.is_stuck or gain <= _WARM_UP_GAIN * value
            return Verdict.NEXT_STAGE if is_over else Verdict.GO_ON

        exact, lowering = self._without_smoothing(descent, stage)
        if exact < self._lowest:
            self._lowest, self.best = (
                exact,
                (descent.working_set, descent.current.vector),
            )
        tangent = value - lowering
        self._floor = max(
            self._floor_from(descent, outside, lowering),
            tangent - descent.greatest_gain(),
        )
        if exact <= max(self._floor * (1 + AIM * self._accuracy), self._negligible):
            return Verdict.DONE

        self._error = exact - tangent
        self._is_sharp = self._error <= _SMOOTHING_SHARE * self._accuracy * exact
        gain = min(descent.likely_gain(), tangent - self._floor)
        is_over = descent.is_stuck or gain <= _ROUGH_SHARE * self._error
        return Verdict.NEXT_STAGE if is_over and not self._is_sharp else Verdict.GO_ON

    def _floor_from(
        self, descent: Descent, outside: ndarray, lowering: float = 0.0
    ) -> float:
        """For the working set, and the groups with the pulls `outside`."""
        (vector, value, loss, gradient), penalty = descent.current, descent.penalty
        n = descent.working_set.n_weights
        # The intercept has no penalty to hold it. Its optimum is taken to be no further
        # away than its own size, and one margin.
        lowering += float(np.abs(gradient[n:]) @ (1 + np.abs(vector[n:])))
        pulls = np.append(penalty.norms(descent.working_set.groups(gradient)), outside)
        floor = penalty.floor(loss - lowering - gradient[:n] @ vector[:n], pulls)
        if self._loss.kinked or floor * (1 + _SLACK * self._accuracy) < value:
            return floor
        return max(floor, value - lowering - _gain_within_reach(descent, outside))

    def _without_smoothing(self, descent: Descent, stage: Stage) -> tuple[float, float]:
        """The exact value, and how far the plane must sink to lie below that loss."""
        vector, value, loss, _ = descent.current
        if not stage.smoothing:
            return value, 0.0
        exact = descent.working_set.loss(self._loss, vector)
        smoother = self._loss.smoothed((1 + NUDGE) * stage.smoothing)
        rise = descent.working_set.loss(smoother, vector) - loss
        return value - loss + exact, rise / NUDGE


def _gain_within_reach(descent: Descent, outside: ndarray) -> float:
    """The most that can be gained if the weights move by no more than their sizes.

    Each group fails the optimality conditions by some residual. The largest of those is
    charged the largest move, and so on, as one feature may take over from another.
    """
    groups, penalty = descent.working_set.groups, descent.penalty
    weights, slopes = groups(descent.current.vector), groups(descent.current.gradient)
    sizes = penalty.norms(weights)
    rates = np.divide(penalty.l1, sizes, np.zeros_like(sizes), where=sizes > 0)
    residuals = penalty.norms(slopes + (rates + penalty.l2)[:, None] * weights)
    residuals = np.append(residuals - penalty.l1 * (sizes == 0), outside - penalty.l1)
    return float(np.sort(sizes) @ np.sort(residuals.clip(0))[len(outside) :])
