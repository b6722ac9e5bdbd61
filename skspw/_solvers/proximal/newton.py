"""The second attempt: proximal Newton's method, in float64."""

import math

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.matrices import diagonals
from ..lbfgs.route import Stage
from .active_set import minimise
from .descent import Descent
from .hessian import hessian

MAX_IN_USE = 2400
"""With its room, the Hessian of so many weights takes 72 MB."""
_MIN_ROOM, _ROOM_SHARE = 50, 0.25
"""Of the weights in use. Most of those that enter at once would leave again."""
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-7, 1e3
"""Curvature for every score, as a share of the objective's mean over the rows. Without
it a step runs far past the kinks of the rows that are level now."""
_LESS_DAMPING, _MORE_DAMPING, _SHORT = 0.3, 4, 0.15
"""Levenberg's rule, after a whole step and a short one. Larger factors make the damping
swing, and hinges take a third more steps."""
_LAST_DAMPINGS = 1.0, 1e-4, 0.0
"""They are tried before it counts as stuck. Only the last gives evidence."""
_FLAT = 1e-20
"""As a damping. A weight can have no curvature at all."""
_SAFETY = 1e7
"""Newton's decrement is the gain left only if the curvature stays as it is. That of an
outlier, or a row at a hinge, can fade. A step squares the error, so this is cheap."""
_STUCK_SAFETY = 1e3
"""Such a row fades under further steps. If none helps, rounding is what is left."""
_LIKELY_FACTOR = 10
"""For a guess. A damped step sees only a part of the gain."""


class NewtonDescent(Descent):
    """It copes with columns that are nearly equal, with outliers and sharp kinks."""

    def __init__(
        self, problem: Problem, loss: Loss, penalty: ElasticNet, start: ndarray
    ) -> None:
        super().__init__(problem, loss, penalty, start)
        self._damping = _FIRST_DAMPING

    def begin(self, stage: Stage) -> None:
        super().begin(stage)
        self._decrement, self._is_damped = math.inf, True

    def step(self) -> None:
        for damping in (self._damping, *_LAST_DAMPINGS):
            if length := self._try(damping):
                break
        if length == 1:
            damping *= _LESS_DAMPING * (damping > _LEAST_DAMPING)
        elif 0 < length < _SHORT:
            damping = min(_MORE_DAMPING * max(damping, _LEAST_DAMPING), _MOST_DAMPING)
        self._damping, self.is_stuck = damping, not length
        self.n_steps += 1

    def likely_gain(self) -> float:
        return _LIKELY_FACTOR * self._decrement

    def greatest_gain(self) -> float:
        safety = _STUCK_SAFETY if self.is_stuck else _SAFETY
        return math.inf if self._is_damped else safety * self._decrement

    def is_due_to_regroup(self) -> bool:
        return True

    def _room(self) -> int:
        return max(_MIN_ROOM, int(_ROOM_SHARE * self.n_in_use))

    def _try(self, damping: float) -> float:
        """A step. Returns the share of it that was taken."""
        working_set, moments = self.working_set, self.problem.moments
        mean = self.value / moments.total_weight
        matrix = hessian(working_set, self.loss, self.current.vector, damping * mean)
        scatter = np.append(moments.scatter.numpy(), moments.total_weight)
        features = working_set.positions // self.problem.n_scores
        diagonals(matrix)[:] += _FLAT * mean * scatter[features]
        target, gain = minimise(matrix, self.current, working_set, self.penalty)
        self._decrement, self._is_damped = gain, damping > 0
        return self._move_towards(target)
