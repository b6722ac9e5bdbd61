"""The stopping rule under an L1 part or bounds.

The lower bound is the best of three:

- The dual objective; see `Pulls.dual_objective`.
- For a smooth loss whose duality gap is nearly closed, the value less the KKT residuals
  times the sizes of the weights.
- Under proximal Newton, the value less a large multiple of the Newton decrement.

As under L2, each is lowered by the smoothing's bias, and for a non-convex loss it holds
of a convex majoriser.
"""

from functools import partial

import numpy as np
from numpy import ndarray

from ..accuracy import AIM, SMOOTHING_SHARE
from ..continuation import Stage, smoothing_bias
from ..driver import StoppingRule, Verdict
from .grouping import Pulls
from .method import ProximalMethod

_ROUGH_SHARE = 0.1
"""A stage before the last may be left this share of its smoothing's error too high."""
_SETTLED = 0.03
"""A method that may still lose this share of its value has found the right basin."""
_SLACK = 20
"""In multiples of the accuracy, the widest duality gap under which the KKT residuals
count. A smooth loss is about the square of that gap above its minimum."""


class ProximalStoppingRule(StoppingRule):
    """Checks a `ProximalMethod` when its working set alone suggests that it is done."""

    def __init__(self, method: ProximalMethod) -> None:
        super().__init__(method)
        # The objective only tends to 0 if one class has all the rows, or if free
        # features separate them.
        share = 1e-6 if len(method.working_set.grouping.free.columns) else 1e-16
        self._negligible = share * self.task.problem.stats.typical_weight
        self.max_accepted = 2 * self._negligible

    def begin_stage(self) -> None:
        self._error, self._is_sharp = 0.0, True

    def check(self, method: ProximalMethod, stage: Stage) -> Verdict:
        if not self._is_due(method, stage):
            return Verdict.UNCHECKED
        value = method.value
        is_settled = (
            method.is_stuck or method.likely_suboptimality() <= _SETTLED * value
        )
        if stage.is_preliminary:
            gap = value - self._lower_bound(method, method.violators())
            is_over = is_settled or gap <= _SETTLED * value
            return Verdict.NEXT_STAGE if is_over else Verdict.CONTINUE
        if is_settled and self.task.loss.margin.kinked and method.adjust_decay(stage):
            self.begin_stage()
            return Verdict.CONTINUE
        return self._compare_with_bound(method, stage)

    def _is_due(self, method: ProximalMethod, stage: Stage) -> bool:
        """Say whether to check, from the working set alone and so without a pass."""
        if method.is_stuck or method.is_due_for_renewal():
            return True
        if stage.is_preliminary:
            return method.likely_suboptimality() <= _SETTLED * method.value
        if not self._is_sharp:
            return method.likely_suboptimality() <= self._rough_target(method)
        bound = self._lower_bound(method, Pulls())
        return method.value + self._error <= bound * (1 + AIM * self.accuracy.wanted)

    def _compare_with_bound(self, method: ProximalMethod, stage: Stage) -> Verdict:
        task, accuracy, working_set = self.task, self.accuracy, method.working_set
        vector, exact, loss, _ = method.current
        penalty = working_set.terms.value(vector) * task.penalty.weight_decay
        loss_under = partial(working_set.loss, vector=vector)
        if stage.smoothing:
            exact = loss_under(task.loss) + penalty
        bias = smoothing_bias(task.loss, stage, loss, loss_under)
        self.best.offer(method.snapshot(), exact)
        accuracy.measure(exact, penalty, working_set.intercept(vector))

        debiased, violators = method.value - bias, method.violators()
        bound = self._lower_bound(method, violators, bias)
        # The Newton decrement knows only the working set.
        share = (violators.l1 / violators.norms).min(initial=1)
        bound = max(bound, share * (debiased - method.suboptimality()))
        # No loss is negative, so a bound under a raised decay holds in proportion.
        decay = method.penalty.weight_decay
        scale = task.penalty.weight_decay / decay if decay else 1.0
        if exact <= (accepted := scale * bound * (1 + accuracy.promised)):
            self.max_accepted = max(self.max_accepted, accepted)
        if exact <= max(scale * bound * (1 + AIM * accuracy.wanted), self._negligible):
            return Verdict.CONVERGED

        self._error = exact / scale - debiased
        self._is_sharp = self._error <= SMOOTHING_SHARE * (
            accuracy.wanted * exact / scale
        )
        left = min(method.likely_suboptimality(), debiased - bound)
        is_over = method.is_stuck or left <= self._rough_target(method)
        return (
            Verdict.NEXT_STAGE if is_over and not self._is_sharp else Verdict.CONTINUE
        )

    def _rough_target(self, method: ProximalMethod) -> float:
        """Give the suboptimality that a stage before the last may be left at."""
        return _ROUGH_SHARE * min(self._error, method.value)

    def _lower_bound(
        self, method: ProximalMethod, violators: Pulls, bias: float = 0.0
    ) -> float:
        """Bound the minimum over the working set and these `violators`."""
        (vector, value, loss, gradient), terms = method.current, method.terms
        slopes, n = terms.unresisted(vector, gradient), len(terms)
        # The intercept has no penalty to hold it. Its optimum is taken to be no further
        # away than its own size, and one margin. So is that of free features.
        bias += float(np.abs(gradient[n:]) @ (1 + np.abs(vector[n:])))
        working_set, free = method.working_set, method.working_set.grouping.free
        if len(free.columns):
            G, W = map(working_set.of_free_columns, (slopes, vector))
            bias += float(
                np.linalg.norm(free.slopes(G), axis=0) @ (1 + free.spreads(W))
            )
        is_penalised = terms.groups.spread(terms.l1 + terms.l2 > 0)
        offset = loss - bias - (slopes * is_penalised) @ vector[:n]
        pulls = Pulls(terms.norms(slopes), terms.l1, terms.l2).joined(violators)
        bound = pulls.dual_objective(offset)
        if self.task.loss.kinked or bound * (1 + _SLACK * self.accuracy.wanted) < value:
            return bound
        return max(bound, value - bias - _kkt_suboptimality(method, slopes, violators))


def _kkt_suboptimality(
    method: ProximalMethod, slopes: ndarray, violators: Pulls
) -> float:
    """Bound the decrease that is left if the weights move by no more than their sizes.

    Each group fails the KKT conditions by some residual. The largest of those is
    charged the largest move, and so on, as one feature may take over from another.
    """
    terms, vector = method.terms, method.current.vector
    sizes = terms.norms(vector)
    residuals = terms.norms(slopes + terms.gradient(vector)) - terms.l1 * (sizes == 0)
    residuals = np.append(residuals, violators.norms - violators.l1)
    return float(np.sort(sizes) @ np.sort(residuals.clip(0))[len(violators.norms) :])
