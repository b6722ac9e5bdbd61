"""Proximal L-BFGS, in the precision of X.

The subproblem is solved roughly by SpaRSA (Wright, Nowak and Figueiredo, 2009):
proximal gradient steps of Barzilai and Borwein's lengths, which do not read X.
"""

import math
from collections import deque

from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.memory import check_capacity
from ..continuation import Stage, remaining_stages
from ..costs import proximal_newton_ratio
from ..protocol import Task
from .hessian import n_sampled
from .initial_hessian import initial_hessian
from .method import ProximalMethod
from .newton import MAX_IN_USE, ProximalNewton
from .quasi_newton import N_VECTORS, LbfgsHessian

_MIN_ENTERING = 1000
"""So many weights add little to the time that a step spends in Python."""
_MIN_RENEWAL_INTERVAL = 6
"""In steps. A new working set costs a few passes, as B₀ is measured anew."""
_WINDOW = 5
"""The decrease of this many steps is about what is still to come."""
_MAX_INNER_STEPS, _INNER_SHARE = 30, 0.03
"""B is only a guess. To solve the subproblem more closely saves no passes."""
_INNER_MEMORY = 10
"""SpaRSA is not monotone: a step need only be below the highest of so many values."""
_NEWTON_STEPS = 10
"""About what proximal Newton takes from where this method leaves off."""
_MAX_STEPS = 2500
"""However dear proximal Newton is, it must get a turn before the default `max_iter`."""
_HEADROOM = 0.8
"""The share of `MAX_IN_USE` that leaves room for the weights which may still enter."""


class ProximalLbfgs(ProximalMethod):
    """Gives way to proximal Newton once it has spent as much as that would have."""

    name = "proximal-lbfgs"

    def __init__(
        self,
        task: Task,
        problem: Problem,
        loss: Loss,
        penalty: ElasticNet,
        start: ndarray,
        state: dict[str, ndarray] | None = None,
    ) -> None:
        """Start at a point, with the history from a fit at another decay."""
        super().__init__(task, problem, loss, penalty, start)
        self._values: deque[float] = deque(maxlen=_WINDOW + 1)
        self._hessian = LbfgsHessian(state)

    def begin(self, stage: Stage) -> None:
        super().begin(stage)
        self._values.clear()
        self._values.append(self.value)

    def step(self) -> None:
        before = self.current
        length = self._move_towards(self._solve_subproblem())
        if not length and len(self._hessian):
            self._hessian.forget()
            length = self._move_towards(self._solve_subproblem())
        self.is_stuck, now = not length, self.current
        self._hessian.update(now.vector - before.vector, now.gradient - before.gradient)
        self._values.append(self.value)
        self.n_steps += 1

    def gives_up(self) -> bool:
        if self.is_stuck or not self._suits_newton():
            return self.is_stuck
        rows, n_scores = self.working_set.problem.rows, self.problem.n_scores
        size = int(self.n_in_use / _HEADROOM) + n_scores
        ratio = proximal_newton_ratio(
            rows, n_scores, size, n_sampled(rows.n_rows, size)
        )
        return self.n_steps >= min(_NEWTON_STEPS * ratio, _MAX_STEPS)

    def fallback(
        self, stages: list[Stage], reached: Stage, is_exhausted: bool
    ) -> tuple[ProximalMethod, list[Stage]] | None:
        if self._suits_newton():
            newton = self.in_double(ProximalNewton)
            newton.when_too_large = ProximalLbfgs
            return newton, remaining_stages(stages, reached)
        if self.problem.in_double() is self.problem:
            return None
        return self.in_double(ProximalLbfgs), remaining_stages(stages, reached)

    def likely_suboptimality(self) -> float:
        values = self._values
        return values[0] - values[-1] if len(values) > _WINDOW else math.inf

    def is_due_for_renewal(self) -> bool:
        return self.n_steps >= self._renew_at

    def _n_entering(self) -> int:
        return max(_MIN_ENTERING, self.n_in_use)

    def _suits_newton(self) -> bool:
        fits = self.n_in_use + self.problem.n_scores <= _HEADROOM * MAX_IN_USE
        return fits and self.task.options.method != "lbfgs"

    def _state(self) -> dict[str, ndarray]:
        return self._hessian.state()

    def _renew_working_set(self) -> None:
        super()._renew_working_set()
        width, n_scores = self.problem.rows.n_features, self.problem.n_scores
        share = len(self.current.vector) / n_scores / (width + 1)
        check_capacity(width, n_scores, N_VECTORS * share)
        interval = max(_MIN_RENEWAL_INTERVAL, self.n_steps // 3)
        initial = initial_hessian(
            self.working_set, self.loss, self.current.vector, interval
        )
        self._hessian.move_to(self.working_set.positions, initial)
        self._renew_at = self.n_steps + interval

    def _solve_subproblem(self) -> ndarray:
        """Give a vector near the minimum of the quadratic model plus the penalty."""
        terms, hessian, n = self.terms, self._hessian, len(self.terms)
        diagonal = hessian.diagonal()
        if self.penalty.by_feature:  # One step length for them keeps the prox simple.
            by_feature = diagonal[:n].reshape(-1, self.problem.n_scores)
            by_feature[:] = by_feature.mean(1, keepdims=True)
        rates = 1 / diagonal

        vector, value, loss, gradient = self.current
        best, values, length, enough = vector, [value], 1.0, 0.0
        for _ in range(_MAX_INNER_STEPS):
            trial = vector - length * rates * gradient
            trial[:n] = terms.prox(trial[:n], length * rates[:n])
            step = trial - vector
            change = hessian(step)
            curvature, size = step @ change, step @ (diagonal * step)
            if not curvature > 0:
                break
            trial_loss = loss + gradient @ step + curvature / 2
            value = trial_loss + terms.value(trial)
            residual, length = size / length**2, size / curvature
            if not value < max(values[-_INNER_MEMORY:]):
                continue
            enough = enough or _INNER_SHARE * residual
            if value < min(values):
                best = trial
                if residual < enough:
                    break
            vector, loss, gradient = trial, trial_loss, gradient + change
            values.append(value)

        # Only the penalty resists moving all classes together, which B does not know.
        return self.working_set.centered(best) if self.loss.shift_invariant else best
