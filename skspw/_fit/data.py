"""Validated training data, and the `Problem`s that the solvers are given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray

from .._engines import make_engine, with_index
from .._options import SolverOptions
from .._problem import Problem
from .._problem.memory import check_capacity, refuse_if_out_of_memory
from .._problem.statistics import ColumnStats, column_stats, outlier_ratios
from .._rows.base import Block, Rows
from .._rows.memory import MemoryRows
from .._utils.scores import map_scores
from .._validation.axes import Classes, Features
from .._validation.X import is_memmap
from .._validation.y import check_sample_weight
from .features import FeatureMap
from .weighting import weigh_rows

_MAX_SINGLE_OFFSET = 100
"""The largest mean of a sparse column, in standard deviations, for a float32 device.
Sparse rows are centred after the product, which then loses two of its seven digits."""
_MAX_OUTLIER_RATIO = 100
"""The outlier ratio above which a variance is reduced. Heavy tails rarely reach it."""
_SORTED_COLUMNS = 256
"""The number of columns sampled and sorted at a time, to limit memory use."""


def count_scores(classes: ndarray) -> int:
    """Return the number of scores: one per class, or a single one for two classes."""
    return 1 if len(classes) == 2 else len(classes)


@dataclass(frozen=True)
class TrainingData:
    """X with its encoded labels and final sample weights, for one fit at a time."""

    X: Any
    """The caller's X, mapped by `features`: an array, a CSR matrix or a Dask array."""
    rows: Rows
    """The rows of X that have a positive weight."""
    classes: ndarray
    total_weight: float
    features: FeatureMap
    devices: dict[str, str] = field(default_factory=dict)
    """The indexed device for each name passed to `pin`. Subsets share this dict."""
    _problems: dict[tuple, Problem] = field(default_factory=dict, init=False)
    _rescaled: dict[bytes, "TrainingData"] = field(default_factory=dict, init=False)

    @property
    def n_scores(self) -> int:
        return count_scores(self.classes)

    @property
    def axes(self) -> tuple[Features, Classes]:
        """The caller's features and classes, to look up factors, bounds and groups."""
        return self.features.axis, Classes(self.n_scores, self.classes.tolist())

    @property
    def dtype(self) -> np.dtype:
        """The precision of the fitted model."""
        is_single = self.X.dtype.kind == "f" and self.X.dtype.itemsize <= 4
        return np.dtype(np.float32 if is_single else np.float64)

    @property
    def least_relative_decay(self) -> float:
        """The ratio of decay to scatter below which the model may fit rounding error.

        Along a direction in which X is constant, such as the sum of a category's
        one-hot columns, the gradient is about the dtype's epsilon. The weight in that
        direction is about epsilon divided by this ratio, so it stays small.
        """
        return 10 * float(np.finfo(self.rows.dtype).eps)

    @property
    def is_in_memory(self) -> bool:
        """Whether X is in this process's memory, and so small enough to copy."""
        return isinstance(self.rows, MemoryRows) and not is_memmap(self.X)

    @property
    def block(self) -> Block:
        """The rows, if they are in this process."""
        assert isinstance(self.rows, MemoryRows)
        return self.rows.block

    @cached_property
    def stats(self) -> ColumnStats:
        """The weighted mean and scatter of each column of X."""
        with self.computing():
            return column_stats(self.rows, centered=True)

    def subset(
        self,
        index: ndarray | None,
        sample_weight: Any = None,
        class_weight: Any = None,
        *,
        canonical: bool = False,
    ) -> Self:
        """Select rows, which may repeat, by changing the weights. X is not copied.

        The subset keeps all the `classes`, whether or not its rows have them.
        `canonical` is as in `weigh_rows`.
        """
        labels = self._labels
        sample_weight = check_sample_weight(sample_weight, len(labels))
        if index is not None:
            sample_weight *= np.bincount(index, minlength=len(labels))
        canonical = canonical and isinstance(self.rows, MemoryRows)
        index = weigh_rows(
            self.X, labels, sample_weight, self.classes, class_weight, canonical
        )
        return self._reweighted(sample_weight, index)

    def unweighted_subset(self, index: ndarray) -> Self:
        """Select sorted, distinct rows, without a new vector of weights."""
        return self._reweighted(np.broadcast_to(1.0, len(self._labels)), index)

    def mapped(self, transform: Callable[[Any], Any]) -> "TrainingData":
        """Return the data with transformed features. Requires `is_in_memory`.

        `transform` is given a copy of the rows, which it may overwrite.
        """
        X, labels, sample_weight, index = self.block
        X = transform(X[index])
        block = Block(X, labels[index], sample_weight[index], np.arange(len(index)))
        rows = MemoryRows(block, self.n_scores, self.rows.threads)
        features = FeatureMap(X.shape[1])
        return TrainingData(
            X, rows, self.classes, self.total_weight, features, self.devices
        )

    def rescaled(self, scales: ndarray) -> "TrainingData":
        """Return a copy of the data with scaled columns. The latest copy is cached."""
        if (key := scales.tobytes()) not in self._rescaled:
            features = FeatureMap(self.rows.n_features, scales=scales)
            self._rescaled.clear()
            self._rescaled[key] = replace(
                self.mapped(features.transform), features=features
            )
        return self._rescaled[key]

    @contextmanager
    def problem(self, options: SolverOptions) -> Iterator[Problem]:
        """Yield the cached problem for these options, inside `computing`."""
        width = self.rows.n_features
        key = options.engine, options.device, bool(options.fit_intercept)
        with refuse_if_out_of_memory(width, self.n_scores), self.computing():
            if key not in self._problems:
                check_capacity(width, self.n_scores, n_copies=3)
                self._problems[key] = self._make_problem(*key)
            yield self._problems[key]

    def pin(self, device: str) -> None:
        """Resolve a device's index now, as other threads may have another default."""
        self.devices[device] = with_index(device)

    def column_variances(self) -> ndarray:
        """Compute the weighted variance of each column of X."""
        return self.stats.scatter / self.stats.total_weight

    @cached_property
    def bulk_variances(self) -> ndarray:
        """The column variances, without the effect of extreme outliers in dense X."""
        if self.rows.is_sparse:
            return self.column_variances()
        width, stats = self.rows.n_features, self.stats
        parts = np.array_split(np.arange(width), 1 + width // _SORTED_COLUMNS)
        with self.computing():
            ratios = [outlier_ratios(self.rows, stats, columns) for columns in parts]
        excess = np.concatenate(ratios) / _MAX_OUTLIER_RATIO
        return self.column_variances() / np.square(np.maximum(excess, 1))

    def effective_size(self) -> float:
        """Return the effective sample size of the weighted rows (Kish, 1965)."""
        with self.computing():
            return 1 / self.rows.sum(_squared_fractions, self.total_weight)[0]

    def scores(self, coef: ndarray) -> ndarray:
        """Compute the linear scores of the rows, in their order."""
        with self.computing():
            return np.concatenate(self.rows.sum(_scores, coef)[0])

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Provide the threads, and disable the caller's inference mode and autocast."""
        self.require_weight()
        with (
            torch.inference_mode(False),
            torch.autocast("cpu", enabled=False),
            self.rows.threads,
        ):
            yield

    def require_weight(self) -> None:
        if self.total_weight == 0:
            raise ValueError(
                "Every sample has a weight of zero. Check sample_weight and "
                "class_weight."
            )

    @cached_property
    def _labels(self) -> ndarray:
        return self.rows.labels()

    def _reweighted(self, sample_weight: ndarray, index: ndarray) -> Self:
        rows = self.rows.reweighted(sample_weight, index)
        total_weight = float(sample_weight[index].sum())
        return replace(self, rows=rows, total_weight=total_weight)

    def _make_problem(self, engine: str, device: str, fit_intercept: bool) -> Problem:
        own = self.block if isinstance(self.rows, MemoryRows) else None
        made = make_engine(engine, self.devices.get(device, device), self.X, own)
        problem = Problem(self.rows, made, self.n_scores, fit_intercept, self.dtype)
        is_single = made.in_double() is not made
        if is_single and self.rows.is_sparse and _has_far_offsets(problem.stats):
            return problem.in_double()
        return problem


def _has_far_offsets(stats: ColumnStats) -> bool:
    spreads = np.sqrt(stats.scatter / stats.total_weight)
    spreads[spreads == 0] = 1  # A column of ones does no harm.
    return bool((abs(stats.center) > _MAX_SINGLE_OFFSET * spreads).any())


def _squared_fractions(block: Block, total_weight: float) -> tuple[float]:
    return (float(np.square(block.sample_weight[block.index] / total_weight).sum()),)


def _scores(block: Block, coef: ndarray) -> tuple[list[ndarray]]:
    # Lists add up by concatenation.
    chunks = (block.X[rows] for rows in block.chunks(coef.shape[1], coef[:-1].size))
    return ([map_scores(X, coef[:-1].T, coef[-1], np.asarray) for X in chunks],)
