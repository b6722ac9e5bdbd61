"""Continuation: reach a hard objective through easier ones, each a warm start.

- A non-convex loss starts with a few steps on a convex one.
- Kinks are smoothed, as in Nesterov (2005): a maximum becomes a log-sum-exp at
  temperature μ, and a hinge is rounded over a width of 4μ. μ shrinks at each stage.
- Some methods approach a small weight decay λ through a sequence of larger ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import ndarray

from .._losses import Loss
from .._problem.predictions import unpredicted_shares
from .protocol import Task

SMOOTHING_RATIO = 0.3
"""The ratio of each stage's μ to the previous stage's."""
_COLD_SMOOTHING = 0.25
"""The first μ of a cold start, which rounds a hinge over the width of its margin. Twice
this value adds 7% to the work."""
_WARM_SMOOTHING = 0.17
"""The first μ of a warm start. More would leave a good start, less keep a poor one."""
_MILD_SMOOTHING = 0.1
"""The first μ for a smooth margin loss, whose only kinks are ties between classes."""
_MIN_SMOOTHING = 1e-12
"""The smallest μ. Scores in float64 cannot resolve a much narrower smoothing."""
_NUDGE = 0.01
"""The relative step in μ of the finite difference that estimates dF/dμ."""
_WORST_START = 2
"""A convex loss uses a warm start with up to this multiple of the objective at zero."""
_MAX_DECAY_STAGES = 20
"""The maximum number of decay stages. One column with a huge scale could otherwise call
for far more than are useful."""


class Stage(NamedTuple):
    """One objective in the sequence that leads to the task's objective."""

    loss: Loss
    weight_decay: float
    max_steps: float = math.inf
    """The step limit of a preliminary stage. Other stages end by the stopping rule."""
    smoothing: float = 0.0
    """The smoothing μ that was applied to the task's loss to obtain `loss`."""
    is_convex_start: bool = False
    tolerance: float = 0.05
    """A preliminary stage ends once the forecast relative decrease is below this."""

    @property
    def is_preliminary(self) -> bool:
        return self.max_steps < math.inf


def initial_stages(
    task: Task, start: ndarray | None, n_convex_steps: int, tolerance: float = 0.05
) -> list[Stage]:
    """List the stages from a warm start, or from zero, to the task's loss."""
    loss, decay = task.loss, task.penalty.weight_decay
    # With a non-convex loss, a class that is never predicted has no gradient to bring
    # it back. Such a warm start goes through the convex stages too.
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
    """Return whether weights with this objective are a better start than zero weights.

    If a non-convex loss is higher than at zero, many rows are so badly misclassified
    that their loss is flat, and the start lies on a plateau.
    """
    return value < (_WORST_START if loss.convex else 1) * value_at_zero


def newton_stages(
    stages: list[Stage], reached: Stage, mean_value: float
) -> list[Stage]:
    """List the stages for Newton's method, which takes over at the stage `reached`.

    `mean_value` is the objective so far, divided by the total weight of the rows.
    """
    # L-BFGS may have reduced the smoothing long before it was near the minimum.
    n_coarse = sum(s.is_preliminary or s.smoothing > _MILD_SMOOTHING for s in stages)
    stages = stages[min(n_coarse, stages.index(reached) if reached in stages else 0) :]
    margin = stages[0].loss.margin
    if margin.kinked or not margin.vanishes or not mean_value > 0:
        return stages
    # With weak regularisation, a squared hinge acts as a barrier at each row's margin,
    # and Newton's method would hit those one by one. So start from larger decays.
    return decay_stages(stages[0], 1 / mean_value, ratio=10, max_steps=100) + stages


def decay_stages(
    first: Stage, span: float, ratio: float, max_steps: int
) -> list[Stage]:
    """List stages whose decays fall by `ratio`, from `span` times that of `first`."""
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
    """Return a decay at which a hinge has the same minimiser and is well conditioned.

    While no row violates the margin, all decays give the hard-margin classifier, and
    the loss derivatives at its support vectors are proportional to the decay.
    """
    has_errors = mean_value > 0.1  # A misclassified row has a loss above 1.
    if decay == true_decay and (decay == 0 or has_errors):
        return decay
    # A smoothed hinge has a derivative of size 1/2 on the margin. Aim for 0.2, but
    # change the decay by at most a factor of 100, as the fit has not converged yet.
    slope = max_slope()
    # Bounds can force weights whose penalty grows while no row has any gradient.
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
