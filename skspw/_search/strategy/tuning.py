"""Find each member's best decay in few trials, by hill climbing on its grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..._utils.callbacks import Steps
from ..._utils.progress import progress_bar
from ..scoring import Scoring
from .cross_validation import CrossValidator
from .members import ClosedForm, Member
from .trials import Trial

LEAST_STAKE = 0.05
"""A floor on the loss that gains are measured against. A fraction of a smaller loss is
not worth another step."""
_SEPARATED_PENALTY, _GAIN_IF_SEPARATED = 0.5, 0.05
"""The penalty's fraction of the objective above which the rows count as separated, and
the gain that a step must then make for the search to continue. Weaker decays only
approach the maximum-margin model, and are expensive to fit."""


class Outcome(NamedTuple):
    """The trials that a search reports, and the best single classifier among them."""

    trials: list[Trial]
    cv_results: dict[str, Any]
    best_index: int
    member: Member

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]


class Tuner(ABC):
    """Fills in the `trials` and the `best` of its members."""

    cv: CrossValidator
    scoring: Scoring
    members: Sequence[Member]
    by_score: bool
    """Whether a gain in the score counts, as well as one in the held-out loss."""
    least_gain = 0.005
    """The smallest relative reduction in the held-out loss that counts as a gain."""
    n_steps: int | None = None
    """The number of trials that callbacks will see, if it is known."""
    _count: Callable[[str], Any]
    """Advances the progress bar, if its unit has the given name."""

    def run(self, steps: Steps, verbose: int, title: str) -> None:
        """Tune the members in turn. Each iterative trial is one of the `steps`."""
        unit, total = self._progress_units(steps)
        with progress_bar(verbose, desc=title, unit=unit, total=total) as count:
            self._count = lambda done: count() if done == unit else None
            for member in self.members:
                is_direct = isinstance(member, ClosedForm)
                self._steps = Steps.unwatched() if is_direct else steps
                is_promising = member.is_promising or (lambda: True)
                if not steps.is_stopped and is_promising():
                    self._tune(member)
                self._count("member")

    @property
    def tuned(self) -> list[Member]:
        return [member for member in self.members if member.trials]

    @abstractmethod
    def outcome(self) -> Outcome:
        """Return what the trials so far have found."""

    @abstractmethod
    def warn(self, is_whole: bool) -> None:
        """Issue the search's warnings. `is_whole` is False if it was stopped early."""

    @abstractmethod
    def _evaluate(self, member: Member, decays: Sequence[float]) -> None:
        """Add the trials of some decays to a member, and update its best."""

    @abstractmethod
    def _gain(self, new: Trial, old: Trial) -> float:
        """Return the relative reduction in the held-out loss from `old` to `new`."""

    def _progress_units(self, steps: Steps) -> tuple[str, int | None]:
        return "member", len(self.members)

    def _may_hide_signal(self, member: Member) -> bool:
        """Return whether the decays tried may suppress a low-variance direction."""
        # If the penalty still matters at the weakest decay, the columns in use separate
        # the rows, and a weaker decay would not bring in others.
        return member.trials[min(member.trials)].is_slack

    def _is_better(self, new: Trial, old: Trial, n_errors: float = 1) -> bool:
        scores_more = self.by_score and new.beats(old, n_errors)
        return scores_more or self._gain(new, old) > self.least_gain

    def _tune(self, member: Member) -> None:
        self._try(member, member.grid.first)
        # A member that starts from its parent's decay is tuned further only if it is
        # best.
        others = (each.best for each in self.tuned if each is not member)
        if not member.parent or all(self._is_better(member.best, t) for t in others):
            self._climb(member)
        probes = [decay for decay in member.grid.probes if decay < min(member.trials)]
        if probes and not self._steps.is_stopped and self._may_hide_signal(member):
            trials, best = dict(member.trials), member.best
            self._try(member, probes)
            if self._is_better(member.best, best, n_errors=2):
                self._climb(member)
            elif self.by_score:  # A column of rounding noise could win narrowly.
                member.trials, member.best = trials, best
        for fold in self.cv.kept.values():
            member.forget(fold, keep=[member.best.weight_decay])

    def _climb(self, member: Member) -> None:
        """Move to stronger decays while they improve, and otherwise to weaker ones."""
        decays, stride, best = member.grid.decays, member.grid.stride, member.best

        def trial(position: int, direction: int = 0) -> Trial:
            if decays[position] not in member.trials:
                ahead = (position + n * direction for n in range(stride))
                self._try(member, (decays[at] for at in ahead if 0 <= at < len(decays)))
            # Once a callback has stopped the search, no step is an improvement.
            return member.trials.get(decays[position], member.best)

        def is_rising(at: int) -> bool:
            is_open = at + 1 == len(decays) or decays[at + 1] not in member.trials
            return is_open or self._is_better(trial(at), trial(at + 1))

        position = start = decays.index(best.weight_decay)
        while position > 0 and is_rising(position):
            if not self._is_better(trial(position - 1, -1), trial(position)):
                break
            position -= 1
        while start <= position < len(decays) - 1:
            if position and self._is_spent(trial(position), trial(position - 1, -1)):
                break
            position += 1
            trial(position, 1)
        # A batch of decays may have found a new best beyond the steps above.
        if member.best is not best:
            self._climb(member)

    def _is_spent(self, trial: Trial, stronger: Trial) -> bool:
        """Return whether decays weaker than the trial's are unlikely to help."""
        if trial.penalty_share > _SEPARATED_PENALTY:
            return self._gain(trial, stronger) < _GAIN_IF_SEPARATED
        is_stuck = trial.is_slack or bool(trial.messages)
        return is_stuck or not self._is_better(trial, stronger)

    def _try(self, member: Member, decays: Iterable[float]) -> None:
        """Evaluate the untried decays together, or one at a time for callbacks."""
        new = [decay for decay in dict.fromkeys(decays) if decay not in member.trials]
        steps = self._steps
        for batch in ([decay] for decay in new) if steps.are_watched else [new]:
            if batch and not steps.is_stopped:
                steps.begin()
                self._evaluate(member, batch)
                self._count("model")
                steps.end()
