"""Proximal Newton's method in float64, damped by Levenberg and Marquardt's rule."""

import math

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.linalg import diagonals
from ..._problem.statistics import outlier_ratio
from ..continuation import Stage, remaining_stages
from ..protocol import Task
from .active_set import solve_subproblem
from .hessian import hessian
from .method import ProximalMethod

MAX_IN_USE = 2400
"""With those that may enter, the Hessian of so many weights takes 72 MB."""
_MIN_ENTERING, _ENTERING_SHARE = 50, 0.25
"""Beside the non-zero weights. Of more entering at once, most would leave again."""
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-7, 1e3
"""Curvature for every score, as a share of the objective's mean over the rows. Without
it a step runs far past the kinks of the rows that are level now."""
_LESS_DAMPING, _MORE_DAMPING, _FAIR_LENGTH = 0.3, 4, 0.6
"""Levenberg's rule, after a whole step and at most after a short one. Larger factors
make the damping swing, and hinges take a third more steps."""
_LAST_DAMPINGS = 1.0, 1e-4, 0.0
"""These are tried before the method counts as stuck."""
_FLAT = 1e-20
"""A damping that is always added, as a weight can have no curvature at all."""
_SAFETY, _OUTLIER_SAFETY, _MAX_SAFETY = 1e4, 10, 1e9
"""The Newton decrement is the suboptimality only if the curvature stays as it is. That
of a row at a hinge can fade, and that of an outlier by as much as it stands out."""
_STUCK_SAFETY = 1e3
"""Such a row fades under further steps. If none helps, rounding is what is left."""
_RADIUS = 2
"""The scores are taken to move by at most this many times their size and a margin."""
_LIKELY_FACTOR = 10
"""A damped step sees only about this part of the decrease that is to come."""


class ProximalNewton(ProximalMethod):
    """Copes with columns that are nearly equal, with outliers and with sharp kinks."""

    name = "proximal-newton"
    when_too_large: type[ProximalMethod] | None = None
    """The method that goes on if the Hessian outgrows `MAX_IN_USE`."""

    def __init__(
        self,
        task: Task,
        problem: Problem,
        loss: Loss,
        penalty: ElasticNet,
        start: ndarray,
    ) -> None:
        super().__init__(task, problem, loss, penalty, start)
        self._damping, self._oversampling = _FIRST_DAMPING, 1
        self._ratio, self._seen = 1.0, np.zeros(0, np.intp)

    def begin(self, stage: Stage) -> None:
        super().begin(stage)
        self._decrement, self._last_damping = math.inf, 0.0

    def step(self) -> None:
        for damping in (self._damping, *_LAST_DAMPINGS):
            if length := self._step_with(damping):
                break
        if length == 1:
            damping *= _LESS_DAMPING * (damping > _LEAST_DAMPING)
        elif length:
            factor = min(_MORE_DAMPING, _FAIR_LENGTH / length)
            damping = min(factor * max(damping, _LEAST_DAMPING), _MOST_DAMPING)
            # Without a kink to blame, the sample may have missed a rare column's rows.
            self._oversampling += not self.task.loss.margin.kinked
        self._damping, self.is_stuck = damping, not length
        self.n_steps += 1

    def gives_up(self) -> bool:
        return self.is_stuck or self.n_in_use > MAX_IN_USE

    def fallback(
        self, stages: list[Stage], reached: Stage, is_exhausted: bool
    ) -> tuple[ProximalMethod, list[Stage]] | None:
        if self.is_stuck or is_exhausted or self.when_too_large is None:
            return None
        return self.in_double(self.when_too_large), remaining_stages(stages, reached)

    def likely_suboptimality(self) -> float:
        return _LIKELY_FACTOR * self._decrement

    def suboptimality(self) -> float:
        if self._decrement == math.inf:
            return math.inf
        problem, ratio = self.problem, self._outlier_ratio()
        safety = _OUTLIER_SAFETY * ratio * math.sqrt(problem.rows.n_rows)
        safety = min(max(_SAFETY, safety), _MAX_SAFETY)
        if self.is_stuck:
            safety = _STUCK_SAFETY
        # Where only the damping curves the model, the decrease may go on linearly.
        slope = math.sqrt(2 * self._decrement * self._last_damping * self.value)
        variances = self._scatters() / problem.stats.total_weight
        radius = _RADIUS * ratio * (1 + math.sqrt(variances @ self.current.vector**2))
        return safety * self._decrement + slope * radius

    def is_due_for_renewal(self) -> bool:
        return True

    def _n_entering(self) -> int:
        return max(_MIN_ENTERING, int(_ENTERING_SHARE * self.n_in_use))

    def _step_with(self, damping: float) -> float:
        """Take a step under this damping, and give the share of it that was taken."""
        working_set, stats = self.working_set, self.problem.stats
        mean = self.value / stats.total_weight
        at = working_set, self.loss, self.current.vector
        matrix = hessian(*at, damping * mean, self._oversampling)
        diagonals(matrix)[:] += _FLAT * mean * self._scatters()
        target, decrement = solve_subproblem(matrix, self.current, self.terms)
        self._decrement, self._last_damping = decrement, damping
        return self._move_towards(target)

    def _scatters(self) -> ndarray:
        """Give the scatter of the column of each entry of a vector."""
        stats = self.problem.stats
        scatter = np.append(stats.scatter, stats.total_weight)
        return scatter[self.working_set.positions // self.problem.n_scores]

    def _outlier_ratio(self) -> float:
        """Give the outlier ratio of the columns that have been in the working set."""
        problem, working_set = self.problem, self.working_set
        features = working_set.positions[: working_set.n_coef] // problem.n_scores
        if len(new := np.setdiff1d(features, self._seen)):
            ratio = outlier_ratio(problem.rows, problem.stats, new)
            self._ratio = max(self._ratio, ratio)
            self._seen = np.append(self._seen, new)
        return self._ratio
