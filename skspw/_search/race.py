"""Find the best candidate and decay in few trials.

The multinomial loss climbs its ladder of decays while that pays. Each other candidate
is then tried at the decay that this suggests for it, and climbs only if it is winning.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .candidates import rungs_weaker
from .entrants import Entrant, Heat
from .trials import choose

if TYPE_CHECKING:
    from .._fitting.loop import Start

_LEAST_LEAD = 0.001
"""A step must raise the score by this share, or else lower the Brier score."""
_LEAST_GAIN = 0.001, 0.005
"""By these shares, to a stronger decay and to a weaker one, which is dearer to fit."""
_SMALL_BRIER = 0.01
"""On separable data a share of the Brier score can always be gained."""
_SLACK_SHARE = 0.01
"""A decay whose penalty is a smaller share of the objective is hardly felt."""


Judge = Callable[[Any, float, Sequence["Start"] | None], tuple[Heat, list["Start"]]]
"""Fits a candidate at a decay on every fold, each from its start if there are any."""


class Race:
    """Scores within `n_errors` standard errors of each other count as level."""

    def __init__(
        self, entrants: Sequence[Entrant], judge: Judge, n_errors: float
    ) -> None:
        self._entrants, self._judge, self._n_errors = entrants, judge, n_errors
        self._trunks_first = sorted(entrants, key=lambda each: each.trunk is not None)

    def try_all(self) -> None:
        for entrant in self._trunks_first:
            for rung in range(len(entrant.ladder.decays)):
                self._try(entrant, rung)

    def run(self, trusts_guesses: bool) -> None:
        """Unless it `trusts_guesses`, every entrant climbs."""
        for entrant in self._trunks_first:
            self._try(entrant, self._guess(entrant))
            if entrant.trunk is None or not trusts_guesses:
                self._climb(entrant)
        while (leader := self.winner()[0]).peak is None:
            self._climb(leader)

    def winner(self) -> tuple[Entrant, int]:
        """And its rung."""
        cells = [(each, rung) for each in self._entrants for rung in sorted(each.heats)]
        trials = [entrant.heats[rung].trial for entrant, rung in cells]
        return cells[choose(trials, self._n_errors)]

    def _guess(self, entrant: Entrant) -> int:
        ladder, trunk = entrant.ladder, entrant.trunk
        rung = ladder.first if trunk is None or trunk.peak is None else trunk.peak
        return ladder.clip(rung + rungs_weaker(entrant.candidate) * (ladder.stride > 1))

    def _climb(self, entrant: Entrant) -> None:
        [first] = entrant.heats
        peak = self._walk_both_ways(entrant, first)
        entrant.peak = self._probe(entrant, peak) if entrant.trunk is None else peak

    def _probe(self, entrant: Entrant, peak: int) -> int:
        """A level score can hide a direction of X that a far weaker decay frees."""
        faint, weakest = entrant.ladder.faint, max(entrant.heats)
        if faint is None or faint <= weakest or not self._is_slack(entrant, weakest):
            return peak
        ends = entrant.ends
        self._try(entrant, faint)
        if not self._is_better(entrant, faint, peak):
            del entrant.heats[faint]  # Or it could win by a hair.
            entrant.ends = ends
            return peak
        return self._walk_both_ways(entrant, faint)

    def _walk_both_ways(self, entrant: Entrant, rung: int) -> int:
        stride = entrant.ladder.stride
        peak = self._walk(entrant, rung, stride)
        return self._walk(entrant, rung, -stride) if peak == rung else peak

    def _walk(self, entrant: Entrant, rung: int, stride: int) -> int:
        """Go on for as long as each step is better. Returns the best rung."""
        while (step := entrant.ladder.clip(rung + stride)) not in entrant.heats:
            if stride > 0 and self._is_slack(entrant, rung):
                break
            self._try(entrant, step)
            if not self._is_better(entrant, step, rung):
                break
            rung = step
        return rung

    def _is_better(self, entrant: Entrant, rung: int, than: int) -> bool:
        new, old = entrant.heats[rung].trial, entrant.heats[than].trial
        is_weaker = rung > than
        if old.beats(new, self._n_errors):
            return False
        least_lead = _LEAST_LEAD * abs(new.merit)
        if new.beats(old, self._n_errors) and new.merit - old.merit > least_lead:
            return True
        least_gain = _LEAST_GAIN[is_weaker] * max(old.regret, _SMALL_BRIER)
        return old.regret - new.regret > least_gain

    def _is_slack(self, entrant: Entrant, rung: int) -> bool:
        is_known = entrant.ladder.faint is not None
        return is_known and entrant.heats[rung].penalty_share < _SLACK_SHARE

    def _try(self, entrant: Entrant, rung: int) -> None:
        # A non-convex loss never wins back the classes that it gave up at a strong
        # decay, so it branches from the trunk each time.
        source = entrant if entrant.is_convex else entrant.trunk
        known = source.ends if source else {}
        starts = known[min(known, key=lambda at: abs(at - rung))] if known else None
        decay = entrant.ladder.decays[rung]
        entrant.heats[rung], ends = self._judge(entrant.in_folds, decay, starts)
        if entrant.is_convex:
            self._keep(entrant, rung, ends)

    def _keep(self, entrant: Entrant, rung: int, ends: list["Start"]) -> None:
        """No more than later fits can use: on wide data each is large."""
        ends_of, outer = entrant.ends | {rung: ends}, (min(entrant.heats), rung)
        has_branches = any(
            other.trunk is entrant and not other.is_convex for other in self._entrants
        )
        entrant.ends = {
            at: starts if at in outer else [s._replace(state=None) for s in starts]
            for at, starts in ends_of.items()
            if at in outer or has_branches
        }
