"""The decays that a search may try."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..._fit import TrainingData, all_zero_decay, loss_of, rules_of
from ..._options import SOLVERS, SolverOptions
from ..._penalties import make_penalty

_N_ADDED, _MAX_EXTENSIONS = 4, 3
"""The number of decays in one extension of a path, and the most extensions at an
end."""
_AFFORDABLE = 0.03
"""The penalty per row at which a column is expected to enter the model. It is the
penalty on a coefficient that moves the scores by about 1."""
_TALL_DEPTH, _WIDE_DEPTH = 1e-4, 1e-2
"""The last decay of an L1 path as a fraction of the first. The values are glmnet's."""
_FIRST = 1e-4
"""The first decay to try, as a fraction of the scatter of X (its weighted sum of
squared deviations). It is near the best decay for most data."""
_EXCLUDING_FACTOR = 1e3
"""The multiple of the usual penalty factor that marks a column as meant to stay out."""
_NARROW = 1e-3
"""A floor on each column's scatter, as a fraction of the upper quartile. It keeps
nearly constant columns from lowering the first decay."""
_WEAKEST = 1e-8
"""A decay too weak to suppress any direction of X, as a fraction of the smallest column
scatter. The grid of `LogisticRegressionCV` goes as far."""


class Grid(NamedTuple):
    """The decays that hill climbing may try."""

    decays: Sequence[float]
    """All the decays, in decreasing order."""
    first: Sequence[float]
    """The decays that are always tried."""
    probes: Sequence[float] = ()
    """Weak decays to try if the first ones may suppress a low-variance direction."""
    stride: int = 1
    """The number of decays that are tried at a time."""
    given: Sequence[float] | None = None
    """The decays that the user gave, if any, in their original order."""

    @classmethod
    def of(cls, decays: ndarray) -> "Grid":
        """Return a grid in which every decay is tried."""
        distinct = np.unique(decays)[::-1].tolist()
        return cls(distinct, distinct, given=decays.tolist())

    def near(self, decay: float, ratio: float) -> "Grid":
        """Return the grid multiplied by `ratio`, starting at `ratio * decay`."""
        decays = [rounded(ratio * each) for each in self.decays]
        return Grid(decays, [rounded(ratio * decay)])

    def in_order(self, tried: Collection[float]) -> list[float]:
        """Put decays in the order of `cv_results_`."""
        return [decay for decay in self.given or self.decays if decay in tried]


def path_grid(classifier: Any, data: TrainingData, may_strengthen: bool) -> Grid:
    """Return a grid that tries a whole path first, and can extend it at either end."""
    path, n_more = _default_path(classifier, data), _N_ADDED * _MAX_EXTENSIONS
    # Stronger decays would flip AdamW's weights at each step, or leave no features.
    has_top = classifier.l1_ratio or not SOLVERS[classifier.solver].minimises
    stronger = _continued(
        path[1], path[0], n_more if may_strengthen and not has_top else 0
    )
    probes = _freeing_decays(classifier, data, path[-1])
    weaker = _continued(path[-2], path[-1], n_more)
    beyond = _continued(10 * probes[-1], probes[-1], _N_ADDED) if probes else []
    decays = sorted({*stronger, *path, *weaker, *probes, *beyond}, reverse=True)
    return Grid(decays, path, probes, _N_ADDED)


def _default_path(classifier: Any, data: TrainingData) -> list[float]:
    """Return decreasing decays that suit the scale of X and of the sample weights."""
    variances = _penalised_variances(classifier, data)
    # A few large columns dominate the mean, so the weak end uses the geometric mean.
    typical = np.exp(np.log(variances).mean())
    if not SOLVERS[classifier.solver].minimises:
        # The weights settle below 1 / decay, and oscillate if decay × rate exceeds 1.
        rate = classifier.learning_rate
        strongest = min(10 * np.sqrt(variances.mean()), 0.5 / rate)
        grid = np.geomspace(strongest, 1e-5 * strongest, 6)
    elif l1_ratio := classifier.l1_ratio:
        strongest = _all_zero_decay(classifier, data) or 1.0
        is_wide = len(variances) > data.rows.n_rows
        depth = _WIDE_DEPTH if is_wide else _TALL_DEPTH
        depth *= l1_ratio * np.sqrt(typical / variances.max())
        grid = _series(strongest, depth * strongest, 17)
        return [strongest, *map(rounded, grid[1:])]
    else:
        # The decay acts relative to the Gram matrix, so it scales with its trace.
        ends = 1e-2 * variances.mean(), 1e-7 * typical
        grid = data.total_weight * len(variances) * _series(*ends, 11)
    return list(map(rounded, grid))


def climbing_grid(classifier: Any, data: TrainingData) -> Grid:
    """Return a grid that extends far to both sides of a likely decay."""
    if not SOLVERS[classifier.solver].minimises:
        decays = _default_path(classifier, data)
        return Grid(decays, [decays[len(decays) // 2]])
    if classifier.l1_ratio:
        # The sparse end of the path is cheap to fit, and its scores can be flat.
        decays = _default_path(classifier, data)[::2]
        first = decays[: len(decays) // 2 + 1]
        probes = _freeing_decays(classifier, data, first[-1])[-1:]
        decays += _freeing_decays(classifier, data, decays[-1])
        decays += _continued(decays[-2], decays[-1], _N_ADDED)
        return Grid(sorted({*decays, *probes}, reverse=True), first, probes)
    scatters = data.total_weight * _penalised_variances(classifier, data)
    # A few large columns dominate the sum, so the start uses the geometric mean.
    bulk = np.maximum(scatters, _NARROW * np.quantile(scatters, 0.75))
    typical = np.exp(np.log(bulk).mean())
    # With few rows, start no weaker than scikit-learn's default on standardised
    # columns.
    start = rounded(typical * max(_FIRST * len(bulk), 1 / data.rows.n_rows))
    least = data.least_relative_decay * scatters.min()
    n_stronger = max(1, math.ceil(math.log10(scatters.sum() / start)))
    n_weaker = math.floor(math.log10(start / least))
    decays = [rounded(start / 10.0**n) for n in range(-n_stronger, n_weaker + 1)]
    revealing = (decay for decay in decays if decay <= _WEAKEST * scatters.min())
    return Grid(decays, [start], [next(revealing, decays[-1])])


def _freeing_decays(classifier: Any, data: TrainingData, weakest: float) -> list[float]:
    """Return the decays at which the columns that `weakest` suppresses enter the model.

    The signal may be in columns with a much smaller variance than the rest.
    """
    if not SOLVERS[classifier.solver].minimises:
        return []
    (variances, factors), l1_ratio = _penalised(classifier, data), classifier.l1_ratio
    # The penalty on a coefficient that moves the scores by about 1.
    penalties = factors * (l1_ratio / np.sqrt(variances) + (1 - l1_ratio) / variances)
    powers = np.log10(_AFFORDABLE * data.total_weight / penalties).round()
    decays = 10.0 ** np.union1d(powers, powers - 1)[::-1]
    return [rounded(decay) for decay in decays if 2 * decay < weakest]


def _penalised(classifier: Any, data: TrainingData) -> tuple[ndarray, ndarray]:
    """Return the variances and penalty factors of the penalised columns."""
    variances, factors = data.bulk_variances, rules_of(classifier, data).factors
    factors = np.ones(len(variances)) if factors is None else factors
    counts = (variances > 0) & (factors > 0)
    if not counts.any():
        return np.ones(1), np.ones(1)
    variances, factors = variances[counts], factors[counts]
    is_usual = factors < _EXCLUDING_FACTOR * max(1, factors.min())
    # A large factor may only compensate for a column's large units.
    sizes = variances / factors
    counts = is_usual | (sizes > np.median(sizes[is_usual]) / _EXCLUDING_FACTOR)
    return variances[counts], factors[counts]


def _penalised_variances(classifier: Any, data: TrainingData) -> ndarray:
    """Return the penalised columns' variances, rescaled to penalty factors of 1."""
    variances, factors = _penalised(classifier, data)
    return variances / factors ** (2 if classifier.l1_ratio else 1)


def _continued(before: float, last: float, n_terms: int) -> list[float]:
    """Return the next terms of a geometric series."""
    return [rounded(last * (last / before) ** n) for n in range(1, n_terms + 1)]


def _all_zero_decay(classifier: Any, data: TrainingData) -> float:
    rules = rules_of(classifier, data)
    penalty = make_penalty(1.0, classifier.l1_ratio, classifier.group_lasso, rules)
    options = SolverOptions.of(classifier)
    return all_zero_decay(data, loss_of(classifier), penalty, options)


def _series(first: float, last: float, n_least: int) -> ndarray:
    """Return a decreasing geometric series, with a ratio of at most about 10."""
    return np.geomspace(first, last, max(n_least, round(np.log10(first / last))))


def rounded(decay: float) -> float:
    return float(f"{decay:.2g}")
