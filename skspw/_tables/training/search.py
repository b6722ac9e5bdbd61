"""Set up the search for a table: its shared rows, its folds and its decays."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..._classifiers import SurrogateLinearClassifier
from ..._search.inputs import Inputs, Split
from ..._search.strategy.blend import Blend, stack
from ..._search.strategy.folds import shared_data
from ..._search.strategy.grids import Grid, rounded
from ..._search.strategy.members import Member
from ..._search.strategy.out_of_fold import Predictions
from ..._search.strategy.selection import BlendSearch
from ..._search.strategy.tuning import Outcome
from ..base import Table

_ENOUGH_TEST_ROWS, _ENOUGH_MINORITY_ROWS = 1600, 100
"""The number of test rows that is enough to choose a few decays and blend weights: in
total, and outside the largest class."""
_MAX_TOTAL = 10
"""The limit on the training rows of all folds together, as a multiple of the limit for
one fold. It applies when few rows are outside the largest class."""
_LEAST_GAIN, _LEAST_EVIDENCE = 0.003, 0.5
"""The smallest gain in log-loss that counts: relative, and summed over the rows."""
_LEAST_WEIGHT = 0.08
"""The smallest fraction of a blend's total weight for which a member is kept."""
_FEW_REPEATS, _CHANCE_REPEATS = 0.05, 0.01
"""Thresholds for duplicate rows. They are ignored if they are less than the first
fraction of the table. Equal rows count as copies if their expected number of
occurrences, with independent columns, is below the second."""


class TableSearch(BlendSearch):
    """A `BlendSearch` whose folds share the encoded positions of a table's values.

    With the default `cv`, a fold trains on at most about `max_fold_rows`, because the
    best decay for a summed loss hardly changes with the number of rows. The final fits
    use all the rows.
    """

    robustnesses, least_gain = (0,), 0.002
    optional: Sequence[Member] = ()
    """Members that are dropped together unless they improve the blend."""

    def __init__(
        self,
        estimator: Any,
        inputs: Inputs,
        table: Table,
        to_model: Callable,
        max_fold_rows: int,
    ) -> None:
        self.table, self.y, self.class_weight = table, inputs.y, estimator.class_weight
        logistic = SurrogateLinearClassifier(class_weight=self.class_weight)
        data = shared_data(
            logistic, [logistic], table.positions, inputs.y, inputs.classes
        )
        splits = inputs.splits(estimator.cv, shuffles=True)
        if estimator.cv is None:
            splits = _without_leaks(splits, table.positions)
            splits = _economical(splits, inputs, table.weights > 0, max_fold_rows)
        super().__init__(estimator, inputs, data, splits, self.class_weight, to_model)
        weighted = self.whole.training_data(logistic)
        weighted.require_weight()
        self._unit = weighted.total_weight / weighted.rows.n_rows

    def grid(self, first: float, least: float, ratio: float = 4) -> Grid:
        """Make a geometric grid of decays, in units of the mean weight of a row."""
        powers = range(6, math.ceil(math.log(least / first, ratio)) - 1, -1)
        decays = [rounded(self._unit * first * ratio**power) for power in powers]
        return Grid(decays, [decays[powers.index(0)]])

    def blend(self, outcome: Outcome) -> Blend:
        """Blend by log-loss, dropping members too minor to justify a refit."""
        if self.by_score or not self.out_of_fold.is_informative:
            return super().blend(outcome)
        excluded = set() if self.gains_from(self.optional) else set(self.optional)
        while True:
            blend = self._stacked(excluded)[0]
            least = min(blend.terms, key=lambda term: term.weight)
            if least.weight >= _LEAST_WEIGHT * sum(blend.weights.values()):
                return blend
            excluded |= {*self.tuned} - {
                t.member for t in blend.terms if t is not least
            }

    def gains_from(self, members: Collection[Member]) -> bool:
        """Return whether these members lower the log-loss of the blend so far."""
        if not any(member.trials for member in members):
            return False
        without, with_them = (self._stacked(each)[1].log_loss for each in (members, ()))
        least = _LEAST_EVIDENCE / self.out_of_fold.weights.sum()
        return without - with_them > max(_LEAST_GAIN * without, least)

    def _stacked(self, excluded: Collection[Member]) -> tuple[Blend, Predictions]:
        return stack(self.tuned, self.out_of_fold, self.robustnesses, excluded)[0]

    def adopt(self, members: Sequence[Member]) -> None:
        """Set the members. If nothing can be tuned, keep the first, at one decay."""
        self.members = members
        if not self.out_of_fold.is_informative:
            members[0].own_grid = Grid.of(np.array([self._unit]))
            self.members = members[:1]


def _without_leaks(splits: list[Split], X: ndarray) -> list[Split]:
    """Move the copies of a row, such as oversampling makes, into one fold.

    Otherwise a flexible model would be rewarded for memorising them. Rows that are
    equal by chance, as in a table of a few categorical columns, are not moved.
    """
    keys = np.einsum("ij,j", X, np.random.default_rng(0).random(X.shape[1]))
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) > (1 - _FEW_REPEATS) * len(X):
        return splits
    expected = np.full(len(firsts), float(len(X)))
    for column in X.T:
        _, values, counts = np.unique(
            column[firsts], return_inverse=True, return_counts=True
        )
        expected *= counts[values] / len(firsts)
    folds = np.empty(len(X), int)
    for fold, split in enumerate(splits):
        folds[split.test] = fold
    folds = np.where(expected[groups] < _CHANCE_REPEATS, folds[firsts[groups]], folds)
    tests = [folds == fold for fold in np.unique(folds)]
    if len(tests) == 1:
        return splits
    return [Split(np.flatnonzero(~t), np.flatnonzero(t), len(X)) for t in tests]


def _economical(
    splits: list[Split], inputs: Inputs, has_weight: ndarray, max_rows: int
) -> list[Split]:
    """Keep only as many folds, and rows in each, as are needed for enough evidence."""
    labels = np.searchsorted(inputs.classes, inputs.y)
    counts = np.bincount(labels[has_weight]) / len(splits)
    minority = max(counts.sum() - counts.max(), 1) / _ENOUGH_MINORITY_ROWS
    splits = splits[: math.ceil(1 / min(counts.sum() / _ENOUGH_TEST_ROWS, minority))]
    excess = has_weight[splits[0].train].sum() / max_rows
    stride = max(min(excess, minority), excess * len(splits) / _MAX_TOTAL)
    if stride <= 1:
        return splits

    def thinned(rows: ndarray, stride: float) -> ndarray:
        """Keep evenly spaced rows of each class, always including its first."""
        rows = rows[has_weight[rows]]
        rows = rows[np.argsort(labels[rows], kind="stable")]
        ranks = np.arange(len(rows)) - labels[rows].searchsorted(labels[rows])
        return np.sort(rows[ranks % stride < 1])

    # Test rows cost less than training rows, so more of them stay.
    return [
        Split(thinned(each.train, stride), thinned(each.test, stride / 2), len(labels))
        for each in splits
    ]
