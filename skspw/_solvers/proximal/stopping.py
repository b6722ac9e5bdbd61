"""The stopping rule: a fit ends when a lower bound shows it to be near the minimum."""

import math

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..accuracy import AIM, Accuracy
from ..lbfgs.route import Stage
from ..lbfgs.stopping import Verdict
from .descent import Descent

_SMOOTHING_SHARE = 0.5
_ROUGH_SHARE = 0.1
_WARM_UP_GAIN = 0.03
_NUDGE = 0.01


class StoppingRule:
    def __init__(
        self, loss: Loss, penalty: ElasticNet, tol: float, negligible: float
    ) -> None:
        self._loss, self._penalty, self._negligible = loss, penalty, negligible
        self._accuracy, self._promise = Accuracy.of(loss, tol)
        self._floor, self._lowest = 0.0, math.inf
        self.best: tuple | None = None

    @property
    def ceiling(self) -> float:
        return max(self._floor * (1 + self._promise), 2 * self._negligible)

    def begin_stage(self) -> None:
        self._error = 0.0
        self._is_last = True

    def is_due(self, descent: Descent, stage: Stage) -> bool:
        value = descent.value
        if descent.is_stuck or descent.is_due_to_regroup():
            return True
        if stage.is_warm_up:
            return descent.likely_gain() <= _WARM_UP_GAIN * value
        if not self._is_last:
            return descent.likely_gain() <= _ROUGH_SHARE * self._error
        floor = descent.floor(whole=False)
        return value + self._error <= floor * (1 + AIM * self._accuracy)

    def judge(self, descent: Descent, stage: Stage) -> Verdict:
        value = descent.value
        if stage.is_warm_up:
            gain = min(descent.likely_gain(), value - descent.floor(whole=True))
            is_over = descent.is_stuck or gain <= _WARM_UP_GAIN * value
            return Verdict.NEXT_STAGE if is_over else Verdict.GO_ON
        exact, lowering = self._without_smoothing(descent, stage)
        if exact < self._lowest:
            self._lowest, self.best = (
                exact,
                (descent.working_set, descent.current.vector),
            )
        floor = max(
            descent.floor(whole=True, lowering=lowering),
            value - lowering - descent.greatest_gain(),
        )
        self._floor = floor
        if exact <= max(floor * (1 + AIM * self._accuracy), self._negligible):
            return Verdict.DONE
        self._error = exact - value + lowering
        allowed = _SMOOTHING_SHARE * self._accuracy * exact
        self._is_last = not stage.smoothing or self._error <= allowed
        gain = min(descent.likely_gain(), value - lowering - floor)
        if not self._is_last and (
            descent.is_stuck or gain <= _ROUGH_SHARE * self._error
        ):
            return Verdict.NEXT_STAGE
        return Verdict.GO_ON

    def _without_smoothing(self, descent: Descent, stage: Stage) -> tuple[float, float]:
        vector, value, loss, _ = descent.current
        if not stage.smoothing:
            return value, 0.0
        exact = descent.working_set.loss(self._loss, vector)
        smoother = self._loss.smoothed((1 + _NUDGE) * stage.smoothing)
        rise = descent.working_set.loss(smoother, vector) - loss
        return value - loss + exact, rise / _NUDGE
