"""The decays that a search tries, and whether they reached far enough."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from .._options import SOLVERS, SolverOptions
from .._penalties import make_penalty
from .._validation.params import is_nonnegative, require
from .trials import Trial

if TYPE_CHECKING:
    from .._fit import TrainingData

_N_ADDED = 4
_AFFORDABLE = 0.03
"""A column comes into use once the penalty on its weight is this much a row."""
_TALL_DEPTH, _WIDE_DEPTH = 1e-4, 1e-2
"""Where an L1 path ends, as a share of its first decay. They are glmnet's."""
_FIRST = 1e-4
"""As a share of the scatter of X, a decay that is near the best for most data."""
_NARROW = 1e-3
"""As a share of the upper quartile, a scatter too small to move the first decay."""
_WEAKEST = 1e-8
"""As a share of the narrowest column's scatter, a decay that hides no direction of X.
`LogisticRegressionCV` reaches as far."""


class Grid(NamedTuple):
    """The decays that hill climbing may try."""

    decays: Sequence[float]
    """In falling order."""
    first: Sequence[int]
    """The positions that are tried in any case."""
    probe: int | None = None
    """The position of a decay that hides no direction of X, if the first ones may."""

    @classmethod
    def of(cls, decays: ndarray) -> "Grid":
        """Make a grid of which every decay is tried."""
        distinct = np.unique(decays)[::-1].tolist()
        return cls(distinct, range(len(distinct)))

    @property
    def is_exhaustive(self) -> bool:
        return len(self.first) == len(self.decays)

    def near(self, decay: float, ratio: float) -> "Grid":
        """Multiply the decays by `ratio`, and start at the one that was `decay`."""
        decays = [_rounded(ratio * each) for each in self.decays]
        return Grid(decays, [self.decays.index(decay)])


def check_grid(weight_decays: Any) -> ndarray:
    decays = np.asarray(weight_decays, dtype=object)
    is_valid = decays.ndim == 1 and len(decays) and all(map(is_nonnegative, decays))
    require(is_valid, "weight_decays", weight_decays, "a list of finite numbers >= 0")
    return decays.astype(np.float64)


def default_grid(classifier: Any, data: "TrainingData") -> ndarray:
    """Give decays that keep their meaning when X or the weights are rescaled."""
    variances = _penalised_variances(classifier, data)
    # A few wide columns set the mean variance, so weak ends follow the geometric mean.
    typical = np.exp(np.log(variances).mean())
    if not SOLVERS[classifier.solver].minimises:
        # Its weights settle below 1 / decay, and swing if decay × rate passes 1.
        rate = classifier.learning_rate
        strongest = min(10 * np.sqrt(variances.mean()), 0.5 / rate)
        grid = np.geomspace(strongest, 1e-5 * strongest, 6)
    elif l1_ratio := classifier.l1_ratio:
        strongest = _all_zero_decay(classifier, data) or 1.0
        is_wide = len(variances) > data.rows.n_rows
        depth = _WIDE_DEPTH if is_wide else _TALL_DEPTH
        depth *= l1_ratio * np.sqrt(typical / variances.max())
        grid = _series(strongest, depth * strongest, 17)
        return np.array([strongest, *map(_rounded, grid[1:])])
    else:
        # The decay competes with the Gram matrix.
        ends = 1e-2 * variances.mean(), 1e-7 * typical
        grid = data.total_weight * len(variances) * _series(*ends, 11)
    return np.array(list(map(_rounded, grid)))


def climbing_grid(classifier: Any, data: "TrainingData") -> Grid:
    """Make a grid that reaches far to both sides of a likely decay."""
    if not SOLVERS[classifier.solver].minimises:
        decays = default_grid(classifier, data).tolist()
        return Grid(decays, [len(decays) // 2])
    if classifier.l1_ratio:
        # From no weights the path is cheap, and its scores can be level at first.
        decays = default_grid(classifier, data)[::2].tolist()
        first = range(len(decays) // 2 + 1)
        hidden = freeing_decays(classifier, data, decays[first[-1]])
        decays += freeing_decays(classifier, data, decays[-1])
        probe = sum(decay > hidden[-1] for decay in decays) if hidden else None
        return Grid(decays + _continued(*decays[-2:]), first, probe)
    scatters = data.total_weight * _penalised_variances(classifier, data)
    # A few wide columns set the sum, so the start follows the geometric mean.
    bulk = np.maximum(scatters, _NARROW * np.quantile(scatters, 0.75))
    start = _rounded(_FIRST * len(bulk) * np.exp(np.log(bulk).mean()))
    n_stronger = math.ceil(math.log10(scatters.sum() / start))
    n_weaker = math.ceil(math.log10(start / (_WEAKEST * scatters.min())))
    powers = range(n_stronger, -n_weaker - _N_ADDED - 1, -1)
    decays = [_rounded(start * 10.0**power) for power in powers]
    return Grid(decays, [n_stronger], n_stronger + n_weaker)


def freeing_decays(
    classifier: Any, data: "TrainingData", weakest: float
) -> list[float]:
    """List the decays that bring into use the columns which `weakest` leaves out.

    Columns far narrower than the rest may be the ones that hold the signal.
    """
    if not SOLVERS[classifier.solver].minimises:
        return []
    (variances, factors), l1_ratio = _penalised(classifier, data), classifier.l1_ratio
    # Of a weight that moves the scores by about 1.
    penalties = factors * (l1_ratio / np.sqrt(variances) + (1 - l1_ratio) / variances)
    powers = np.log10(_AFFORDABLE * data.total_weight / penalties).round()
    decays = 10.0 ** np.union1d(powers, powers - 1)[::-1]
    return [_rounded(decay) for decay in decays if 2 * decay < weakest]


def _penalised(classifier: Any, data: "TrainingData") -> tuple[ndarray, ndarray]:
    """Give the variances and the factors of the columns on which the decay acts."""
    variances, factors = data.bulk_variances, classifier._rules(data).factors
    factors = np.ones(len(variances)) if factors is None else factors
    counts = (variances > 0) & (factors > 0)
    return (variances[counts], factors[counts]) if counts.any() else (np.ones(1),) * 2


def _penalised_variances(classifier: Any, data: "TrainingData") -> ndarray:
    """Give the variances at which those columns would need no factors."""
    variances, factors = _penalised(classifier, data)
    return variances / factors ** (2 if classifier.l1_ratio else 1)


def rising_end(trials: Sequence[Trial], best: int) -> str:
    """Name the end at which the score is still rising: "largest", "smallest" or "".

    The `trials` fall from strong decay to weak.
    """
    if len(trials) < 2 or 0 < best < len(trials) - 1 or not trials[best].weight_decay:
        return ""
    if best == 0 and not trials[best].n_features:  # No stronger decay could do more.
        return ""
    if not trials[best].beats(trials[1 if best == 0 else -2], n_errors=1):
        return ""
    return "largest" if best == 0 else "smallest"


def extension(trials: Sequence[Trial], end: str) -> list[float]:
    """Give a few more decays beyond an end, as far apart as the last two."""
    last, before = trials[:2] if end == "largest" else trials[:-3:-1]
    return sorted(_continued(before.weight_decay, last.weight_decay), reverse=True)


def _continued(before: float, last: float) -> list[float]:
    """Give the next terms of a geometric series."""
    return [_rounded(last * (last / before) ** n) for n in range(1, _N_ADDED + 1)]


def warn_if_still_rising(trials: Sequence[Trial], best: int) -> None:
    if end := rising_end(trials, best):
        more = "larger" if end == "largest" else "smaller"
        warnings.warn(
            f"The best weight decay, {trials[best].weight_decay:g}, is the {end} of "
            f"the grid, and the score is still rising there. Add {more} values to "
            "weight_decays.",
            stacklevel=3,
        )


def _all_zero_decay(classifier: Any, data: "TrainingData") -> float:
    from .._fit import all_zero_decay

    penalty = make_penalty(
        1.0, classifier.l1_ratio, classifier.group_lasso, classifier._rules(data)
    )
    options = SolverOptions.of(classifier)
    return all_zero_decay(data, classifier._make_loss(), penalty, options)


def _series(first: float, last: float, n_least: int) -> ndarray:
    """Make a falling geometric series, in steps of at most about a factor of ten."""
    return np.geomspace(first, last, max(n_least, round(np.log10(first / last))))


def _rounded(decay: float) -> float:
    return float(f"{decay:.2g}")
