"""The rule that decides which curvature the steps use, and when it is rebuilt.

The *ladder* lists the curvatures from cheap to exact, and a fit starts on the lowest
`Rung`. It moves up once it has done as much work as the next rung is expected to take.
This is the ski rental rule, which costs at most about twice the best choice in
hindsight. Work is counted in multiplications, not seconds, so that fits are
reproducible.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..._rows.base import Rows, pass_values
from . import Curvature, Site

if TYPE_CHECKING:
    from ..protocol import Step

OVERHEAD = 2e6
"""The fixed Python overhead of a step, as an equivalent number of multiplications."""
HESSIAN_PASSES = 10
"""The cost of exact second derivatives in data passes. No compiled kernel has them."""
LIFETIME = 50
"""The usual number of steps between builds. Each build discards L-BFGS's history."""
_STALL, _NEWTON_STALL = 3, 1e4
"""The gap, in multiples of the tolerance, above which a fit that has stopped making
progress counts as stalled: for a move to a sampled curvature, and to Newton's
method."""
_MAX_STEPS = 2500
"""The step limit of a rung, so that the top is reached within the default
`max_iter`."""


def pass_cost(rows: Rows, n_scores: int) -> float:
    """Estimate the cost of one data pass for the value and the gradient."""
    # A row of W costs as much as 16 rows of X. With SIMD, 4 scores cost as much as 1.
    values = pass_values(rows) + 16 * rows.n_features
    return OVERHEAD + 2 * values * max(4, n_scores)


class Rung(NamedTuple):
    """One kind of curvature, and what it costs."""

    level: int
    """Its place in the ladder. A problem may lack some levels."""
    build: Callable[[Site], Curvature]
    cost: float
    """The work of one build."""
    n_builds: float
    """A fit moves to this rung once its work so far equals that of this many builds."""
    lifetime: float
    """The minimum number of steps between builds."""
    growth: float = 0.0
    """The lifetime is also at least this multiple of the steps so far, because the
    curvature changes less as a fit goes on."""
    is_newton: bool = False
    """Whether it uses exact second derivatives, which need float64."""


class Ladder:
    """Chooses and rebuilds the curvature of a step rule."""

    curvature: Curvature

    def __init__(self, step: "Step") -> None:
        self._step, self.rung, self.n_steps = step, step.rungs()[0], 0
        self._build_work, self._climbed_at, self._rebuild_at = 0.0, 0, 0.0
        self._built_value, self._is_prepared = math.nan, False

    @property
    def has_moved(self) -> bool:
        """Whether the objective has changed since the curvature was built."""
        return self._step.value != self._built_value

    @property
    def has_bound(self) -> bool:
        """Whether the step's decrement, times its safety factor, is a bound."""
        return not self.needs_preparing and self._is_fresh

    @property
    def needs_preparing(self) -> bool:
        """Whether the curvature can give a bound, once `prepare_bound` is called."""
        curvature = self.curvature
        return (
            curvature.needs_preparing
            and curvature.safety < math.inf
            and not self._is_prepared
        )

    @property
    def _is_fresh(self) -> bool:
        change = self._step.value - self._built_value
        limit = self.curvature.max_decrease
        return limit == math.inf or abs(change) <= limit * self._built_value

    def update(self) -> None:
        """Rebuild the curvature if that is due. Call this once before each step."""
        if self.n_steps >= self._rebuild_at or self._step.needs_build:
            self._rebuild()
        self.n_steps += 1

    def prepare_bound(self) -> None:
        if not self._is_fresh:
            self._rebuild()
        self.curvature.prepare_bound()
        self._is_prepared = True

    def expire(self) -> None:
        """Have the curvature rebuilt before the next step."""
        self._rebuild_at = 0

    def note_new_objective(self) -> None:
        """Invalidate the bound, and expire a Newton or short-lived curvature."""
        self._built_value, self._is_prepared = math.nan, False
        if self.rung.is_newton or self.rung.lifetime < LIFETIME:
            self.expire()

    def climb_if_due(self, stall: float) -> None:
        """Move to the highest available rung that the work so far justifies.

        `stall` is the gap in multiples of the tolerance if progress has stopped, and 0
        otherwise. A stalled fit moves up once its work equals that of a single build.
        """
        work, chosen = self._step.work + self._build_work, self.rung
        is_overdue = self.n_steps - self._climbed_at >= _MAX_STEPS
        for rung in self._step.rungs():
            is_stalled = stall > (_NEWTON_STALL if rung.is_newton else _STALL)
            is_paid = work >= rung.cost * (1 if is_stalled else rung.n_builds)
            if rung.level > self.rung.level and not is_paid:
                if not is_overdue:
                    break
                is_overdue = False
            chosen = rung
        self._move_to(chosen)

    def climb(self) -> bool:
        """Move up one rung whatever it costs, and return whether there is one."""
        higher = [rung for rung in self._step.rungs() if rung.level > self.rung.level]
        if higher:
            self._move_to(higher[0])
        return bool(higher)

    def _rebuild(self) -> None:
        step, rung = self._step, self.rung
        self.curvature, self._built_value = step.build(rung), step.value
        self._is_prepared = False
        self._build_work += rung.cost
        lifetime = max(rung.lifetime, rung.growth * self.n_steps)
        self._rebuild_at = self.n_steps + (1 if self.curvature.is_exact else lifetime)

    def _move_to(self, rung: Rung) -> None:
        if rung.level != self.rung.level:
            self._climbed_at = self.n_steps
            self.expire()
        self.rung = rung
