"""The first attempt: proximal L-BFGS, in the precision of X."""

import math

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from .descent import Descent
from .metric import Metric
from .secants import Secants

_MIN_ROOM = 500
_MAX_INNER_STEPS = 30
_INNER_SHARE = 0.01
_WINDOW = 5
_INTERVAL = 5


class QuickDescent(Descent):
    _secants: Secants

    def __init__(self, problem: Problem, start: ndarray, by_feature: bool) -> None:
        super().__init__(problem, start, by_feature)
        self._values: list[float] = []

    def begin(self, loss: Loss, penalty: ElasticNet, point: ndarray) -> None:
        super().begin(loss, penalty, point)
        self._values = [self.value]

    def step(self) -> None:
        before = self.current
        length = self._move_towards(self._minimise_model())
        if not length and len(self._secants.steps):
            self._secants.forget()
            length = self._move_towards(self._minimise_model())
        self.is_stuck, now = not length, self.current
        self._secants.update(now.vector - before.vector, now.gradient - before.gradient)
        self._values.append(self.value)
        self.n_steps += 1

    def likely_gain(self) -> float:
        if len(self._values) <= _WINDOW:
            return math.inf
        return self._values[-1 - _WINDOW] - self._values[-1]

    def is_due_to_regroup(self) -> bool:
        return self.n_steps >= self._regroup_at

    def _room(self, n_in_use: int) -> int:
        return max(_MIN_ROOM, n_in_use)

    def _work_on(self, point: ndarray, loss: float) -> None:
        last = self.working_set.positions if self._start is None else None
        super()._work_on(point, loss)
        positions = self.working_set.positions
        steps = changes = np.zeros((0, len(positions)))
        if last is not None:
            _, old, new = np.intersect1d(last, positions, True, return_indices=True)
            steps, changes = np.zeros((2, len(self._secants.steps), len(positions)))
            steps[:, new] = self._secants.steps[:, old]
            changes[:, new] = self._secants.changes[:, old]
        metric = Metric(self.working_set, self.loss, self.current.vector)
        self._secants = Secants(metric, steps, changes)
        self._regroup_at = self.n_steps + max(_INTERVAL, self.n_steps // 3)

    def _minimise_model(self) -> ndarray:
        """Proximal gradient steps, of Barzilai and Borwein's lengths."""
        working_set, penalty, hessian = self.working_set, self.penalty, self._secants
        diagonal = hessian.diagonal
        by_group = working_set.groups(diagonal)
        by_group[:] = by_group.mean(1, keepdims=True)
        rates = 1 / diagonal
        group_rates = working_set.groups(rates)[:, 0].copy()

        vector, value, loss, gradient = self.current
        best, values, length = vector, [value], 1.0
        for _ in range(_MAX_INNER_STEPS):
            trial = vector - length * rates * gradient
            groups = working_set.groups(trial)
            groups[:] = penalty.prox(groups, length * group_rates)
            step = trial - vector
            change = hessian(step)
            curvature, size = step @ change, step @ (diagonal * step)
            if not curvature > 0:
                break
            trial_loss = loss + gradient @ step + curvature / 2
            trial_value = trial_loss + penalty.value(groups)
            gain, length = size / length**2, size / curvature
            if not trial_value < max(values[-10:]):
                continue
            if len(values) == 1:
                first = gain
            if trial_value < min(values):
                best = trial
                if gain < _INNER_SHARE * first:
                    break
            vector, loss, gradient = trial, trial_loss, gradient + change
            values.append(trial_value)
        return best
