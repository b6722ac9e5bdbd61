"""The second attempt: proximal Newton's method, in float64."""

import math

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.matrices import diagonals
from .active_set import minimise
from .descent import Descent
from .hessian import hessian

MAX_SIZE = 3000
_MIN_ROOM = 50
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-7
_FLAT = 1e-20
_SAFETY, _STUCK_SAFETY = 1e7, 1e3


class NewtonDescent(Descent):
    def __init__(self, problem: Problem, start: ndarray, by_feature: bool) -> None:
        super().__init__(problem, start, by_feature)
        self._damping, self._promised = _FIRST_DAMPING, math.inf
        self._is_evidence = False

    def begin(self, loss: Loss, penalty: ElasticNet, point: ndarray) -> None:
        super().begin(loss, penalty, point)
        self._promised, self._is_evidence = math.inf, False

    def step(self) -> None:
        damping = self._damping
        length = self._try(damping)
        self.is_stuck = False
        if not length:
            for damping in (1.0, 1e-4, 0.0):
                if length := self._try(damping):
                    break
            self.is_stuck = not length
        if length == 1:
            damping *= 0.1 * (damping > _LEAST_DAMPING)
        elif length and length < 0.5:
            damping = max(damping, _LEAST_DAMPING) / length
        self._damping = min(damping, 1e3)
        self.n_steps += 1

    def likely_gain(self) -> float:
        return 10 * self._promised

    def greatest_gain(self) -> float:
        if not self._is_evidence:
            return math.inf
        return (_STUCK_SAFETY if self.is_stuck else _SAFETY) * self._promised

    def is_due_to_regroup(self) -> bool:
        return True

    def _try(self, damping: float) -> float:
        working_set, moments = self.working_set, self.problem.moments
        self._promised, self._is_evidence = 0.0, True
        if not len(self.current.vector):
            return 0.0
        unit = self.value / moments.total_weight
        matrix = hessian(working_set, self.loss, self.current.vector, damping * unit)
        scatter = np.append(moments.scatter.numpy(), moments.total_weight)
        features = working_set.positions // self.problem.n_scores
        diagonals(matrix)[:] += _FLAT * unit * scatter[features]
        target, self._promised = minimise(
            matrix, self.current, working_set, self.penalty
        )
        self._is_evidence = damping == 0
        return self._move_towards(target)

    def _room(self, n_in_use: int) -> int:
        return max(_MIN_ROOM, n_in_use // 2)
