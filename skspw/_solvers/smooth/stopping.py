"""The stopping rule under L2. Slow progress only says when to check.

With F_μ the smoothed objective at the present point,

    lower bound = F_μ - μ dF_μ/dμ - suboptimality,

and a fit ends once its exact objective is within `Accuracy` of that. The suboptimality
is the duality gap or, where that stays open, a large multiple of the Newton decrement.

For a non-convex loss all this holds of its convex majoriser, with the rival classes
fixed or the concave part made linear. So the model is only nearly stationary.
"""

import math
from dataclasses import replace

from ..accuracy import AIM, SMOOTHING_SHARE
from ..continuation import Stage, smoothing_bias
from ..driver import StoppingRule, Verdict
from .method import SmoothMethod

_EARLY_ERROR, _EARLY_SUBOPTIMALITY = 6.0, 0.3
"""Multiples of the accuracy, for a bound that is taken early; see `_early_target`."""
_MAX_LAST_SMOOTHING = 10
"""The last smoothing of a hinge, in multiples of the accuracy. If few rows are near the
margin, a wider bend moves the intercept far, and the objective hardly at all."""


class SmoothStoppingRule(StoppingRule):
    """Checks a `SmoothMethod` when it is slow, or has met the last check's target."""

    def __init__(self, method: SmoothMethod) -> None:
        super().__init__(method)
        self._penalty = method.objective.penalty.at(self.task.penalty.weight_decay)
        self._negligible = self._negligible_value()
        self.max_accepted = 2 * self._negligible
        self._lower_bound, self._has_early_bound = 0.0, False
        self._value_checked = 0.0

    def begin_stage(self) -> None:
        self._target = math.inf
        """The suboptimality at which the next check is due."""

    def check(self, method: SmoothMethod, stage: Stage) -> Verdict:
        is_zero = method.value <= self._negligible
        is_over = is_zero or method.is_stuck
        if stage.is_preliminary:
            is_over = is_over or method.is_slow()
            return Verdict.NEXT_STAGE if is_over else Verdict.UNCHECKED
        # An earlier check says what it will take, until the value has moved on from it.
        has_moved = not math.isclose(
            method.value, self._value_checked, rel_tol=self.accuracy.promised
        )
        if self._target == math.inf or has_moved:
            is_due = is_over or method.is_slow()
        else:
            is_due = is_over or method.suboptimality() <= self._target
        if not (
            is_due
            and method.holds_on_all_rows(is_zero)
            and (is_zero or method.confirm_slow())
        ):
            return Verdict.UNCHECKED
        verdict = self._compare_with_bound(method, stage)
        accepted = self._lower_bound * (1 + self.accuracy.promised)
        self.max_accepted = max(accepted, 2 * self._negligible)
        return verdict

    def _compare_with_bound(self, method: SmoothMethod, stage: Stage) -> Verdict:
        exact, debiased = self._without_smoothing(method, stage)
        self._value_checked = method.value
        self.best.offer(method.snapshot(), exact)
        last_gain_share = method.gain_share
        self._measure_gain(method, exact, debiased)
        if not (self._has_early_bound and self._lower_bound < exact):
            self._lower_bound = 0.0
        wanted = self.accuracy.wanted
        needed = exact / (1 + AIM * wanted)
        is_hinge = self.task.loss.margin.kinked
        is_narrow = not is_hinge or stage.smoothing <= _MAX_LAST_SMOOTHING * wanted
        if (is_narrow and self._lower_bound >= needed) or exact <= self._negligible:
            return Verdict.CONVERGED

        # No loss is negative, so a bound under a raised decay holds in proportion.
        decay = method.objective.weight_decay
        scale = self._penalty.weight_decay / decay if decay else 1.0
        allowed, error = wanted * exact, exact - scale * debiased
        is_sharp = is_narrow and error <= SMOOTHING_SHARE * allowed
        # A sharper stage is far cheaper than a higher bound, if it would suffice.
        would_suffice = scale * debiased <= self._lower_bound * (1 + AIM * wanted)
        is_last_stage = not stage.smoothing or (is_sharp and not would_suffice)
        if is_last_stage:
            self._target = debiased - needed / scale
        else:
            self._target = self._early_target(method, allowed, error) / scale
        if method.suboptimality() > self._target:
            method.aim_for(self._target)

        left = method.suboptimality()
        self._lower_bound = max(self._lower_bound, scale * (debiased - left))
        if is_narrow and self._lower_bound >= needed:
            return Verdict.CONVERGED
        # The rate that called for this check may not be slow beside a smaller gain.
        is_early = method.gain_share < last_gain_share / 2 and not method.is_slow()
        is_unfinished = left > self._target or is_early
        if is_last_stage or (is_unfinished and not method.is_stuck):
            return Verdict.CONTINUE
        self._has_early_bound |= left <= self._target < math.inf
        return Verdict.NEXT_STAGE

    def _without_smoothing(
        self, method: SmoothMethod, stage: Stage
    ) -> tuple[float, float]:
        """Compute the exact objective, and F_μ - μ dF_μ/dμ."""
        objective, point, value = method.objective, method.point, method.value
        if not stage.smoothing:
            return value, value
        loss = self.task.loss
        exact = replace(objective, loss=loss, penalty=self._penalty).value(point)
        return exact, value - smoothing_bias(
            loss, stage, value, lambda loss: replace(objective, loss=loss).value(point)
        )

    def _measure_gain(
        self, method: SmoothMethod, exact: float, debiased: float
    ) -> None:
        """Scale the accuracy, and the rate that counts as slow, to the gain."""
        point = method.point
        penalty = replace(method.objective, penalty=self._penalty).penalty_at(point)
        self.accuracy.measure(exact, penalty, point[-1])
        # A decrease below the smoothing's error is undone by the next stage.
        error = 1 - debiased / exact if exact else 0.0
        method.gain_share = min(1.0, max(self.accuracy.share, error))

    def _early_target(
        self, method: SmoothMethod, allowed: float, error: float
    ) -> float:
        """Give the suboptimality that a stage before the last may be left at.

        On nearly separable data smoothing inflates the weights, but hardly lowers the
        bound. So that is taken early, where a gap is far easier to close.
        """
        is_separable = method.penalty_share() > 0.5
        if (
            is_separable
            and error < _EARLY_ERROR * allowed
            and not self._has_early_bound
        ):
            return _EARLY_SUBOPTIMALITY * allowed
        return math.inf

    def _negligible_value(self) -> float:
        """Give a value as good as zero, for an objective that only tends to that."""
        stats, decay = self.task.problem.stats, self._penalty.weight_decay
        if stats.scatter[self._penalty.are_free(len(stats.scatter))].any() or not decay:
            # Those features may separate the data.
            return 1e-6 * stats.typical_weight
        # One class has all the weight. To tell two apart costs a far higher penalty.
        scatter = self._penalty.over_factors(stats.scatter)
        least_penalty = decay / scatter if scatter else 1.0
        return stats.typical_weight * min(1e-16, 1e-4 * least_penalty)
