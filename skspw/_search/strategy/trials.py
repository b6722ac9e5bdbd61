"""The record of a model's cross-validation, and `cv_results_`."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning

from ..._fit import FitResult
from .calibration import Calibration

_DIGITS = 12
"""The significant digits to which mean scores are compared. Later digits depend on the
order of summation."""
_KEPT_SIGNAL = 0.7
"""The fraction of the signal that a simpler model must keep."""
_NEGLIGIBLE_PENALTY = 0.01
"""The fraction of the objective below which the penalty is negligible."""


class FoldFit(NamedTuple):
    """What a trial keeps of the fit on one fold."""

    message: str
    n_features: int
    penalty_share: float

    @classmethod
    def of(cls, result: FitResult) -> Self:
        fraction = result.penalty / result.objective if result.objective else 0.0
        return cls(
            result.message, int(np.count_nonzero(result.coef[:-1].any(1))), fraction
        )


@dataclass(eq=False)
class Trial:
    """One model at one decay, on every fold."""

    weight_decay: float
    scores: Sequence[float | None]
    """The score on each fold, or None if its test rows lack a class that it needs."""
    loss: float
    """The held-out log-loss or, in a `BlendSearch`, Brier score. It breaks ties."""
    fits: Sequence[FoldFit] = ()
    signal: float = 0.0
    """The improvement in held-out log-loss over predicting the class frequencies.
    Without probabilities, it is the signed square of the Gini coefficient 2 AUC - 1."""
    calibration: Calibration = Calibration()  # noqa: RUF009
    preview: Any = None
    """The fit to all the rows, cached once a callback has requested it."""

    @property
    def messages(self) -> set[str]:
        """The convergence warnings of the fits."""
        return {fit.message for fit in self.fits} - {""}

    @property
    def n_features(self) -> float:
        """The mean number of features with a non-zero coefficient."""
        return float(np.mean([fit.n_features for fit in self.fits]))

    @property
    def penalty_share(self) -> float:
        """The penalty's fraction of the objective, on the fold where it is largest."""
        return max(fit.penalty_share for fit in self.fits)

    @property
    def is_slack(self) -> bool:
        return self.penalty_share < _NEGLIGIBLE_PENALTY

    @cached_property
    def counted(self) -> ndarray:
        return np.array([s for s in self.scores if s is not None] or [math.nan])

    @cached_property
    def mean_score(self) -> float:
        """The mean over the folds, rounded for comparisons."""
        mean = float(self.counted.mean())
        return -math.inf if math.isnan(mean) else float(f"{mean:.{_DIGITS}g}")

    def beats(self, other: "Trial", n_errors: float) -> bool:
        """Return whether it scores over `n_errors` paired standard errors higher."""
        margin = self.mean_score - other.mean_score
        if not 0 < margin < math.inf:
            return margin > 0
        gains = np.subtract(*np.array([self.scores, other.scores], float))
        error = _standard_error(gains[~np.isnan(gains)])
        # A gain on a single fold equals exactly one standard error, up to rounding.
        return bool(margin > n_errors * error * (1 + 1e-6))


def _standard_error(values: ndarray) -> float:
    return values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def best_index(trials: Sequence[Trial]) -> int:
    """Return the index of the best mean score, breaking ties by the lowest loss."""
    return min(
        range(len(trials)), key=lambda i: (-trials[i].mean_score, trials[i].loss)
    )


def near_best(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials whose score is within one standard error of the best.

    This is the rule of Breiman et al. (1984). If a class is rare, accuracy cannot tell
    a useful model from an empty one, and AUC cannot detect flat probabilities. Trials
    that have lost much of the signal are therefore left out.
    """
    best = trials[best_index(trials)]
    least = best.mean_score - _standard_error(best.counted)
    near = [trial for trial in trials if trial is best or trial.mean_score >= least]
    most = max(trial.signal for trial in near)
    return [t for t in near if t.signal >= most - (1 - _KEPT_SIGNAL) * abs(most)]


def warn_of_trials(
    path: Sequence[Trial], exact: Iterable[Trial], best: Trial | None
) -> None:
    """Raise an error if every decay scored NaN, and warn of other problems.

    `path` runs from the strongest decay to the weakest, and `best` should not be at
    either end of it. The `exact` trials should have converged.
    """
    n_folds = len(path[0].scores)
    n_left_out = max(trial.scores.count(None) for trial in path)
    if n_left_out < n_folds and all(np.isnan(t.counted).any() for t in path):
        raise ValueError(
            "Every weight decay scored NaN on some fold. Check cv and scoring."
        )
    if n_left_out:
        rest = "they are ignored" if n_left_out < n_folds else "every model ties"
        warnings.warn(
            f"scoring is undefined on {n_left_out} of {n_folds} folds, whose test rows "
            f"lack a class, so {rest}. Use fewer folds, or another score.",
            UndefinedMetricWarning,
            stacklevel=4,
        )
    for message in sorted(set().union(*(trial.messages for trial in exact))):
        warnings.warn(f"In a fold: {message}", ConvergenceWarning, stacklevel=4)
    # Nothing lies beyond a decay of zero, or beyond one that leaves no features.
    if len(path) > 1 and best and best.weight_decay and best.n_features:
        ends = (path[:2], "largest", "larger"), (path[:-3:-1], "smallest", "smaller")
        for (last, before), end, more in ends:
            if last is best and best.beats(before, n_errors=1):
                warnings.warn(
                    f"The best weight decay, {best.weight_decay:g}, is the {end} of "
                    f"the grid, and the score is still rising there. Add {more} values "
                    "to weight_decays.",
                    stacklevel=4,
                )


def tabulate(
    trials: Sequence[Trial], params: Sequence[dict[str, Any]], estimators: Sequence[Any]
) -> dict[str, Any]:
    """Build `cv_results_`, with the same keys as in `GridSearchCV`."""
    sizes = {"mean_n_features": np.array([trial.n_features for trial in trials])}
    scores = np.array([trial.scores for trial in trials], float).T
    ranks = rankdata([-trial.mean_score for trial in trials], "min")
    return {
        **{f"param_{name}": np.array([p[name] for p in params]) for name in params[0]},
        "params": list(params),
        **{f"split{i}_test_score": fold for i, fold in enumerate(scores)},
        "mean_test_score": np.array([trial.counted.mean() for trial in trials]),
        "std_test_score": np.array([trial.counted.std() for trial in trials]),
        "rank_test_score": ranks.astype(np.int32),
        **(sizes if any(estimator.l1_ratio for estimator in estimators) else {}),
    }
