"""The rule that decides which curvature the steps use, and when it is rebuilt.

A fit starts on the cheapest `Rung`. It moves up once it has spent as much work as the
next rung is expected to take. This is the ski rental rule, which costs at most about
twice as much as the better choice would have. Work is counted in multiplications and
never in seconds, so that no model depends on a clock.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..._rows.base import Rows, pass_values
from . import Curvature, Site

if TYPE_CHECKING:
    from ..protocol import Step

OVERHEAD = 2e6
"""The time that a step spends in Python, however small the data, in multiplications."""
HESSIAN_PASSES = 10
"""The cost of the rows' exact second derivatives, which no kernel computes."""
LIFETIME = 50
"""A new curvature makes L-BFGS forget its history, so most last this many steps."""
_STALL, _NEWTON_STALL = 3, 1e4
"""The gap, in multiples of the tolerance, at which steps that seem to be done count as
stalled: for a move to a sampled curvature, and for one to Newton's method."""
_MAX_STEPS = 2500
"""The most steps on one rung, so that the last is reached before the default `max_iter`."""


def pass_cost(rows: Rows, n_scores: int) -> float:
    """Estimate the cost of one value and gradient."""
    # A weight costs as much as a few rows, and a SIMD vector has room for a few scores.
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
    """The number of builds whose work a fit must have spent to move here."""
    lifetime: float
    """The least number of steps between builds."""
    growth: float = 0.0
    """The lifetime is also at least this multiple of the steps so far, because the
    curvature changes less as a fit goes on."""
    is_newton: bool = False
    """Whether it uses exact second derivatives, which need float64."""


class Ladder:
    """Keeps a step rule supplied with a curvature."""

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
        """Distrust the curvature's bound, and replace it unless it is meant to last."""
        self._built_value, self._is_prepared = math.nan, False
        if self.rung.is_newton or self.rung.lifetime < LIFETIME:
            self.expire()

    def climb_if_due(self, stall: float) -> None:
        """Move to the highest rung that the work so far pays for.

        `stall` is the gap in multiples of the tolerance if the steps seem to be done,
        and otherwise 0. Stalled steps need to have paid for one build only.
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
