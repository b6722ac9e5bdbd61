"""The members of an additive model. Each is multinomial, on its own feature map."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import softmax

from ..._classifiers import SurrogateLinearClassifier
from ..._fit import TrainingData, all_zero_decay, loss_of, penalty_of
from ..._options import SolverOptions
from ..._search.strategy.folds import Fold
from ..._search.strategy.members import Member
from .. import bases
from ..encoding import Column, Encoding
from .features import Curves, Side
from .search import TableSearch

_ON_FEW_ROWS = {"solver": "lbfgs", "max_gap": 0.3, "max_iter": 20}
"""Solver options for small tables. A fit that reaches `max_iter` is scored and blended
as it is. So few steps of L-BFGS are faster than the dual solver."""
_ON_MANY_ROWS, _MANY_ROWS = {"max_gap": 0.02, "max_iter": 20}, 5000
"""Solver options for large tables, and the number of rows from which they apply. Many
rows can reveal small gains, which the noise of a looser dual fit would hide."""
_MAX_VALUES, _MAX_FEATURES = 160_000_000, 2000
"""Approximate limits on the number of non-zero values in the feature matrix, and on the
number of features. The depth of the multiscale basis is reduced to meet them."""
_MAX_MONOTONE_KNOTS = 33
"""The maximum number of knots of a monotone curve. Such a curve needs ramps, which are
expensive because about half of them are non-zero in each row."""
_FIRST_DECAY, _LEAST_DECAY = 2.0, 0.005
_LEAST_RELEVANCE = 0.02
"""The amount added to each column's relevance, where a typical column has 1. It lets a
column whose curve was flat re-enter the model."""
_LEAST_LOCAL = 0.3
"""The amount added to a feature's squared weight, relative to its column's mean."""
_PATH_RATIO, _PATH_LENGTH = 0.7, 25
"""The ratio between decays, and the length, of the path that selects the columns."""
_MAX_RANKED_ROWS, _MAX_RANKED_COLUMNS = 20_000, 100


class Basis:
    """The features of all the columns, with the column and the sign of each."""

    def __init__(
        self, columns: Sequence[Column], signs: ndarray, of: Callable[[Column], ndarray]
    ) -> None:
        tables = list(map(of, columns))
        self.matrix = bases.joined(tables)
        owners = np.repeat(np.arange(len(tables)), [t.shape[1] for t in tables])
        self.owners = owners if len(owners) else np.zeros(1, int)
        # The flag for missing values, which is zero at every knot, may have any sign.
        is_curve = np.concatenate([[], *(table[:-2].any(0) for table in tables)])
        self.signs = signs[owners] * is_curve

    def scaled(self, scales: ndarray) -> tuple[sparse.csr_array, ndarray]:
        """Return the matrix with its features scaled, and their signs.

        Features with a scale of zero are left out.
        """
        kept = np.flatnonzero(scales) if scales.any() else np.zeros(1, int)
        matrix = self.matrix.copy()
        matrix.data *= scales[matrix.indices]
        signs = self.signs[kept] if self.signs.any() else np.zeros(0)
        return matrix if len(kept) == len(scales) else matrix[:, kept], signs


class AdditiveMembers:
    """Straight lines, curves, and curves that are scaled by their relevance.

    `signs` holds each column's monotonic constraint. Every feature map uses only the
    labels of its fold's training rows.
    """

    def __init__(
        self,
        search: TableSearch,
        encoding: Encoding,
        signs: ndarray,
        max_features: int | None = None,
    ) -> None:
        self.search, self.encoding, self._signs = search, encoding, signs
        self._max_features, columns = max_features, encoding.columns
        n_numeric = max(1, sum(len(column.knots) > 2 for column in columns))
        by_values = _MAX_VALUES // (search.data.rows.n_rows * n_numeric)
        self.depth = depth = max(
            1, min(by_values, 1 + int(np.log2(max(1, _MAX_FEATURES / n_numeric))))
        )
        self._lines = Basis(columns, signs, bases.line)
        self.curves = Basis(columns, signs, partial(self._curve, depth))

        self.classifier = SurrogateLinearClassifier(class_weight=search.class_weight)
        lines = self._member("lines", partial(self._plain, self._lines), None)
        self._smooth = self._member("curves", partial(self._plain, self.curves), None)
        self.last = self._member(
            "curves, scaled by relevance", self._adapted, self._smooth
        )
        self.members = [lines, self._smooth, self.last]

    def with_pairs(self, pairs: int | list[tuple[int, int]]) -> list[Member]:
        """Return the member with interactions. `pairs` is a list or a count."""
        columns = self.search.table.encoding.columns
        size = len(self.encoding.columns)
        sides = [
            Side(size + j, _coarse(column)) for j, column in enumerate(columns[size:])
        ]
        features = partial(self._with_pairs, sides, pairs)
        return [self._member("curves and pairs", features, self.last)]

    def relevance(self, fold: Fold, member: Member | None = None) -> ndarray:
        """Return each column's relevance: the relative standard deviation of its curve.

        The curves are those of `member`, by default the unscaled "curves" member.
        """
        curves, bounds = (
            (member or self._smooth).function(fold).curves,
            self.encoding.bounds,
        )
        weights = np.concatenate([column.weights for column in self.encoding.columns])
        weights = weights[:, None] / self.encoding.columns[0].weights.sum()
        means = np.add.reduceat(weights * curves, bounds[:-1])
        deviations = curves - np.repeat(means, np.diff(bounds), axis=0)
        sizes = np.sqrt(np.add.reduceat(weights * deviations**2, bounds[:-1]).sum(1))
        is_used = np.bincount(self.curves.owners) > 0
        return (
            sizes / (np.linalg.norm(sizes) / np.sqrt(max(1, is_used.sum())) or 1.0)
            + _LEAST_RELEVANCE
        )

    def _member(self, name: str, features: Any, parent: Member | None) -> Member:
        is_small = self.search.data.rows.n_rows < _MANY_ROWS
        options = _ON_FEW_ROWS if is_small else _ON_MANY_ROWS
        grid = None if parent else self.search.grid(_FIRST_DECAY, _LEAST_DECAY)
        return Member(name, self.classifier, grid, features, options, parent)

    def _curve(self, depth: int, column: Column) -> ndarray:
        if not self._signs[column.source]:
            return bases.multiscale(column, depth)
        # Merge neighbouring ramps, preserving their total variance.
        ramps, n_ramps = bases.ramps(column), max(0, column.n_points - 1)
        n_groups = min(n_ramps, _MAX_MONOTONE_KNOTS - 1, 2 * depth**2)
        groups = (
            np.array_split(ramps[:, :n_ramps], n_groups, axis=1) if n_groups else []
        )
        joined = [g @ g[n_ramps] / np.linalg.norm(g[n_ramps]) for g in groups]
        return np.column_stack([*joined, ramps[:, n_ramps:]])

    def _plain(self, basis: Basis, fold: Fold, data: TrainingData) -> Curves:
        scales = self._chosen(fold, data)[basis.owners]
        return Curves(self.encoding, *basis.scaled(scales))

    def _adapted(self, fold: Fold, data: TrainingData, pairs: Any = ()) -> Curves:
        """Reduce the penalty on the columns and features that the plain curves used.

        This is a step of iteratively reweighted L2, which lets a curve have a spike.
        """
        owners, smooth = self.curves.owners, self._smooth
        is_chosen = self._chosen(fold, data)[owners] > 0
        W, squares = (
            smooth.solution(fold, smooth.best.weight_decay).coef[:-1],
            0.0 * owners,
        )
        squares[is_chosen] = np.square(W).mean(1)
        means = np.bincount(owners, squares)[owners] / np.bincount(owners)[owners]
        local = np.sqrt(_LEAST_LOCAL + squares / np.where(means, means, 1))
        scales = is_chosen * self.relevance(fold)[owners] * local
        return Curves(self.encoding, *self.curves.scaled(scales), pairs)

    def _with_pairs(
        self, sides: list[Side], pairs: Any, fold: Fold, data: TrainingData
    ) -> Curves:
        is_usable = (self._chosen(fold, data) > 0) & (self._signs == 0)
        is_usable &= [side.basis.any() for side in sides]
        if isinstance(pairs, int):
            order = np.argsort(-self.relevance(fold), kind="stable")
            usable = np.sort(order[is_usable[order]][:_MAX_RANKED_COLUMNS])
            ranked = _best_pairs(
                [sides[j] for j in usable],
                *self.residuals(fold, data, _MAX_RANKED_ROWS),
            )
            pairs = usable[ranked[:pairs]].tolist()
        kept = [(sides[i], sides[j]) for i, j in pairs if is_usable[i] and is_usable[j]]
        return self._adapted(fold, data, kept)

    def residuals(
        self, fold: Fold, data: TrainingData, max_rows: int
    ) -> tuple[ndarray, ndarray]:
        """Return some training rows, and the last member's weighted residuals there."""
        X, labels, weights, index = data.block
        index = index[:: 1 + len(index) // max_rows]
        g = self.last.function(fold).scores(self.encoding, X[index])
        residuals = -softmax(np.hstack([0 * g, g]) if g.shape[1] == 1 else g, axis=1)
        residuals[np.arange(len(index)), labels[index]] += 1
        relative_weights = weights[index, None] / weights[index].mean()
        return X[index], relative_weights * residuals[:, -g.shape[1] :]

    def _chosen(self, fold: Fold, data: TrainingData) -> ndarray:
        """Return 1 for each column that a fold may use, and 0 for the others."""
        size, limit = len(self.encoding.columns), self._max_features
        if limit is None or limit >= size:
            return np.ones(size)
        if self not in fold.features:
            fold.features[self] = (
                np.isin(range(size), self._entry_order(fold, data)[:limit]) * 1.0
            )
        return fold.features[self]

    def _entry_order(self, fold: Fold, data: TrainingData) -> list[int]:
        """Return the columns as they enter a group lasso path (Yuan and Lin, 2006)."""
        basis = Basis(self.encoding.columns, self._signs, partial(self._curve, 3))
        features = Curves(self.encoding, basis.matrix, basis.signs)
        data, groups = data.mapped(features.transform), basis.owners
        # All the columns have the same variance, so cancel the weighting by group size.
        factors = np.bincount(groups)[groups] ** -0.5
        lasso = SurrogateLinearClassifier(
            weight_decay=1.0,
            l1_ratio=1,
            group_lasso=True,
            feature_groups=groups,
            penalty_factor=factors,
            tol=1e-3,
            **features.rules,
        )
        penalty, options = penalty_of(lasso, data), SolverOptions.of(lasso)
        top, result = all_zero_decay(data, loss_of(lasso), penalty, options), None
        entered: dict[int, None] = {}
        for step in range(1, _PATH_LENGTH if top else 1):
            lasso.weight_decay = top * _PATH_RATIO**step
            result = fold.fit(lasso, data, result)
            sizes = np.bincount(groups, np.square(result.coef[:-1]).sum(1))
            entered |= dict.fromkeys(
                np.argsort(-sizes)[: np.count_nonzero(sizes)].tolist()
            )
            if len(entered) >= (self._max_features or 0):
                break
        return list(entered)


def _coarse(column: Column) -> ndarray:
    """Return a coarse column's centred features, with a total variance of 1."""
    basis = bases.centred(column, bases.ramps(column))
    variance = column.weights @ np.square(basis).sum(1) / column.weights.sum()
    return basis / np.sqrt(variance + 0.1)


def _best_pairs(sides: Sequence[Side], X: ndarray, residuals: ndarray) -> ndarray:
    """Rank pairs of columns by how well their products explain the residuals.

    The measure is the squared correlation, minus its expected value under noise. The
    result has shape (n_pairs, 2), and omits pairs that are no better than noise.
    """
    if len(sides) < 2:
        return np.empty((0, 2), int)
    C, residuals = (
        np.hstack([side.of_rows(X) for side in sides]),
        residuals.astype(np.float32),
    )
    gains = -((C**2 * np.square(residuals).sum(1)[:, None]).T @ C**2)
    for residual in residuals.T:
        gains += np.square((C * residual[:, None]).T @ C)
    starts = np.cumsum([0, *(side.basis.shape[1] for side in sides[:-1])])
    gains = np.triu(np.add.reduceat(np.add.reduceat(gains, starts, 0), starts, 1), 1)
    order = np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains > 0)]
    return np.column_stack(np.unravel_index(order, gains.shape))
