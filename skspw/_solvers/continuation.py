"""Continuation: a hard objective is reached through easier ones, each a warm start.

- A non-convex loss starts with a few steps on a convex one.
- Kinks are smoothed, in the manner of Nesterov (2005): a maximum becomes a soft one at
  the temperature μ, and a hinge is bent over the width 4μ. μ shrinks at each stage.
- Some methods come to a weak decay λ through stronger ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import ndarray

from .._losses import Loss
from .._problem.predictions import unpredicted_shares
from .protocol import Task

SMOOTHING_RATIO = 0.3
"""Each stage's μ, as a share of the last one's."""
_COLD_SMOOTHING = 0.25
"""It bends a hinge over the width of its margin. Twice as much adds 7% to the work."""
_WARM_SMOOTHING = 0.17
"""More would lead away from a good start, and less would keep a poor one."""
_MILD_SMOOTHING = 0.1
"""The first μ of a smooth margin, whose only kinks are between rival classes."""
_MIN_SMOOTHING = 1e-12
"""Scores in float64 cannot resolve a much narrower bend."""
_NUDGE = 0.01
"""The relative change of μ over which the derivative in μ is measured."""
_WORST_START = 2
"""A convex loss gains from a start with up to this many times the objective at zero."""
_MAX_DECAY_STAGES = 20
"""One column of a huge scale can call for far more stages than matter."""


class Stage(NamedTuple):
    """One objective on the way to the task's."""

    loss: Loss
    weight_decay: float
    max_steps: float = math.inf
    """Finite for a preliminary stage. The stopping rule alone ends the others."""
    smoothing: float = 0.0
    """The μ by which `loss` is a smoothing of the task's."""
    is_convex_start: bool = False
    tolerance: float = 0.05
    """A preliminary stage ends when this fraction of its value is left to gain."""

    @property
    def is_preliminary(self) -> bool:
        return self.max_steps < math.inf


def initial_stages(
    task: Task, start: ndarray | None, n_convex_steps: int, tolerance: float = 0.05
) -> list[Stage]:
    """List the stages from a start, or from zero, to the task's loss."""
    loss, decay = task.loss, task.penalty.weight_decay
    # A class that has been given up has no gradient to bring it back.
    if start is not None and (
        loss.convex or not unpredicted_shares(task.problem.rows, start).any()
    ):
        return _smoothing_stages(loss, decay, _WARM_SMOOTHING)
    convex = [
        Stage(each, decay, n_convex_steps, is_convex_start=True, tolerance=tolerance)
        for each in loss.convex_starts()
    ]
    return convex + _smoothing_stages(loss, decay, _COLD_SMOOTHING)


def is_good_start(loss: Loss, value: float, value_at_zero: float) -> bool:
    """Say whether weights with this objective are a better start than zero weights.

    A non-convex loss that is higher there has given up many rows, and is on a plateau.
    """
    return value < (_WORST_START if loss.convex else 1) * value_at_zero


def newton_stages(
    stages: list[Stage], reached: Stage, mean_value: float
) -> list[Stage]:
    """List the stages for Newton's method, which takes over at the stage `reached`.

    `mean_value` is the objective so far, divided by the total weight of the rows.
    """
    # L-BFGS may have sharpened the loss long before it was near the minimum.
    n_coarse = sum(s.is_preliminary or s.smoothing > _MILD_SMOOTHING for s in stages)
    stages = stages[min(n_coarse, stages.index(reached) if reached in stages else 0) :]
    margin = stages[0].loss.margin
    if margin.kinked or not margin.vanishes or not mean_value > 0:
        return stages
    # Under a weak decay a squared hinge is a wall at the margin of each row, and Newton's
    # method would meet the walls one by one. So it comes through stronger decays.
    return decay_stages(stages[0], 1 / mean_value, ratio=10, max_steps=100) + stages


def decay_stages(
    first: Stage, span: float, ratio: float, max_steps: int
) -> list[Stage]:
    """List stages that fall to `first` by `ratio` each, from `span` times its decay."""
    if not (span > 1 and first.weight_decay):
        return []
    n_stages = int(min(math.log(span, ratio), _MAX_DECAY_STAGES))
    decays = (first.weight_decay * ratio**n for n in range(n_stages, 0, -1))
    return [Stage(first.loss, decay, max_steps) for decay in decays]


def smoothing_bias(
    loss: Loss, stage: Stage, value: float, value_under: Callable[[Loss], float]
) -> float:
    """Estimate μ dF/dμ, for a smoothed objective F that has `value` at some point.

    F is convex in the point and μ together. So at a stage's minimum, F - μ dF/dμ is a
    lower bound on the minimum without smoothing: the dual objective.
    """
    if not stage.smoothing:
        return 0.0
    return (value_under(loss.smoothed((1 + _NUDGE) * stage.smoothing)) - value) / _NUDGE


def hard_margin_decay(
    decay: float, true_decay: float, mean_value: float, max_slope: Callable[[], float]
) -> float:
    """Find a decay at which a hinge has the same minimiser, and is well conditioned.

    While no row violates the margin, all decays give the hard-margin classifier, and
    the slopes at its support vectors are in proportion to the decay.
    """
    has_errors = mean_value > 0.1  # A row on the wrong side has a loss above 1.
    if decay == true_decay and (decay == 0 or has_errors):
        return decay
    # A smoothed hinge has the slope 1/2 on the margin. Aim for 0.2, and move by
    # a factor of 100 at most, as the slopes are those of an unfinished fit.
    slope = max_slope()
    # Bounds can force weights whose penalty grows, while no row gets any slope.
    if 0.05 < slope < 0.5 or (slope <= 0.05 and has_errors):
        return decay
    return max(true_decay, decay * 0.2 / max(slope, 0.002))


def _smoothing_stages(loss: Loss, weight_decay: float, smoothing: float) -> list[Stage]:
    if not loss.kinked:
        return [Stage(loss, weight_decay)]
    if not loss.margin.kinked:
        smoothing = _MILD_SMOOTHING
    stages = []
    while smoothing > _MIN_SMOOTHING:
        stages.append(
            Stage(loss.smoothed(smoothing), weight_decay, smoothing=smoothing)
        )
        smoothing *= SMOOTHING_RATIO
    return stages
