"""`AdditiveFeatures` and `KernelFeatures`, which map raw tables for any classifier."""

import copy
import itertools
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from .._utils.compat import AutoRequestMixin, transform_output
from .._utils.imports import require_torch
from .._validation.X import is_dask
from .._validation.y import check_labels
from . import bases
from .base import TableEstimator, check_size, many_knots
from .encoding import Column, Encoding
from .function import Kernel, blocks
from .kernel import seed_of
from .terms import MISSING, labelled_slots

_MAX_LEVELS = 100
"""The features are dense, so each level takes a whole column."""
_MAX_RAMPS, _MAX_KNOTS = 1000, 17
_MAX_SAMPLED_ROWS = 100_000


class TableTransformer(AutoRequestMixin, TransformerMixin, TableEstimator):
    """Maps a raw table to a dense matrix, lazily if the table is Dask's."""

    _n_features_out: int

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the features of a table.

        Parameters
        ----------
        X : {DataFrame, array-like, Dask collection} of shape (n_samples, n_features)
            Of a Dask array or DataFrame, only a random sample of at most 100,000 rows
            is brought into this process.
        y : array-like of shape (n_samples,), default=None
            The class labels. Only `KernelFeatures` uses them.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        if is_dask(X):
            from .._validation.dask_blocks import sample_rows

            X, y, sample_weight = sample_rows(_MAX_SAMPLED_ROWS, X, y, sample_weight)
        model = copy.copy(self)
        model._fit(X, y, sample_weight)
        self._become(model)
        return self

    def transform(self, X: Any) -> Any:
        """Compute the features of a table.

        Parameters
        ----------
        X : {DataFrame, array-like, Dask collection} of shape (n_samples, n_features)

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            In float64. A Dask array or DataFrame gives a lazy Dask array.
        """
        check_is_fitted(self)
        if not is_dask(X):
            return self._transform(X)
        from .._validation.dask_blocks import map_blocks

        if transform_output(self) != "default":
            raise ValueError(
                "A DataFrame as output would gather all of the Dask X into this "
                "process. Call set_output(transform='default'), or pass X.compute()."
            )

        validate_data(
            self,
            X if hasattr(X, "chunks") else X._meta,
            reset=False,
            skip_check_array=True,
        )
        return map_blocks(copy.copy(self)._transform, X, self._n_features_out)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_columns")

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None: ...

    @abstractmethod
    def _transform(self, X: Any) -> ndarray: ...


class AdditiveFeatures(TableTransformer):
    """Features under which a linear classifier fits one curve for each column.

    A number becomes ramps between knots at its quantiles. Each rises from one knot to
    the next, and is scaled so that an L2 penalty favours smooth curves. Non-negative
    weights on a column's ramps make its curve rise. A category is one-hot encoded, up
    to its 100 most frequent levels. A column with missing values in training gets a
    flag for them. All the features are centred. A new level has zeros, or joins
    the rare levels if those were pooled.

    X is a pandas or polars DataFrame, an array, or a Dask collection. It needs no
    scaling, and the features need none either.

    Parameters
    ----------
    n_knots : int or "auto", default="auto"
        The most knots of a column. "auto" is 17, or fewer if that would give over 1,000
        ramps in all.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, and of a categorical or enum dtype, are always categories.
        A list of names or positions, or a boolean mask, adds others.

    Attributes
    ----------
    source_columns_ : ndarray of shape (n_features_out,)
        The position in X of each feature's column, as `feature_groups` takes it.
    n_features_in_, feature_names_in_
        As in any scikit-learn transformer.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [20, 30, 60, None], "job": ["a", "b", "a", "b"]})
    >>> AdditiveFeatures().fit(X).get_feature_names_out().tolist()
    ['age_20_to_30', 'age_30_to_60', 'age_missing', 'job_a', 'job_b']
    """

    def __init__(
        self, n_knots: int | str = "auto", *, categorical_features: Any = "from_dtype"
    ) -> None:
        self.n_knots = n_knots
        self.categorical_features = categorical_features

    def get_feature_names_out(self, input_features: Any = None) -> ndarray:
        """The name of each feature, from its column's and from its knots or level.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns. They must equal any `feature_names_in_`.

        Returns
        -------
        names : ndarray of str
        """
        check_is_fitted(self)
        sources = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names: dict[str, None] = {}
        for source, column in zip(
            sources, Encoding.load(self._columns).columns, strict=True
        ):
            for suffix in _suffixes(column):
                name = f"{source}_{suffix}"
                while name in names:  # A level may itself be called "missing".
                    name += "_"
                names[name] = None
        return np.array(list(names), object)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_size("n_knots", self.n_knots, least=2)
        n_knots = _few_knots if self.n_knots == "auto" else self.n_knots
        columns = self._fit_table(
            X, sample_weight, n_knots, _MAX_LEVELS
        ).encoding.columns
        widths = [bases.ramps(column).shape[1] for column in columns]
        self.source_columns_ = np.repeat(np.arange(len(columns)), widths)
        self._n_features_out = sum(widths)

    def _transform(self, X: Any) -> ndarray:
        encoding, positions = self._positions(X)
        basis = bases.joined(
            [bases.centred(c, bases.ramps(c)) for c in encoding.columns]
        )
        features = np.empty((len(positions), self._n_features_out))
        width = basis.shape[1]
        for rows, out in zip(
            blocks(positions, width), blocks(features, width), strict=True
        ):
            out[:] = (encoding.hats(rows, np.float64) @ basis).toarray()
        return features


class KernelFeatures(ClassNamePrefixFeaturesOutMixin, TableTransformer):
    """Nyström features of a Laplace kernel, under a metric that is learnt from y.

    A linear classifier on them can approximate any function of the columns. The kernel
    is exp(-d / L), where d is the distance between two rows and L is twice its root
    mean square. Numbers are standardised and categories are one-hot encoded. Given y,
    the metric then stretches the directions in which the classes change, by the
    recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).

    X is a pandas or polars DataFrame, an array, or a Dask collection. The features must
    not be scaled afterwards. Each row of them has a length of about 1, which suits a
    `weight_decay` between 0.001 and 1. The fitted transformer holds transformed
    training rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most training rows that the kernel takes as its centres, and so the most
        features. "auto" is 2,000. On larger tables it grows as the rows to the power
        0.3, while the features fit in 2.5 GB.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, and of a categorical or enum dtype, are always categories.
        A list of names or positions, or a boolean mask, adds others.
    device : str, default="cpu"
        The torch device that `fit` computes on. `transform` uses NumPy.
    random_state : int or RandomState, default=None
        Seeds the choice of the centres, and of the rows that the metric is learnt from.
        None means a fixed seed, so that fits repeat.

    Attributes
    ----------
    n_components_ : int
        The number of features.
    n_features_in_, feature_names_in_
        As in any scikit-learn transformer.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.pipeline import make_pipeline
    >>> from skspw import OvASharedPiecewiseClassifier
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> model = make_pipeline(KernelFeatures(), OvASharedPiecewiseClassifier("hinge"))
    >>> model.fit(X, y).predict([[0, 0], [1, 0]])
    array([1, 0])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        categorical_features: Any = "from_dtype",
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.device = device
        self.random_state = random_state

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_size("n_components", self.n_components, least=1)
        require_torch()
        from .training import KernelMaker

        table = self._fit_table(X, sample_weight, many_knots)
        n_rows = len(table.weights)
        labels = None if y is None else check_labels(y, n_rows, may_be_distinct=True)
        maker = KernelMaker.of(self, n_rows, seed_of(self.random_state), itemsize=8)
        kernel, self._whitening = maker.of_table(table, labels)
        self._kernel = kernel._asdict()
        self.n_components_ = self._n_features_out = len(kernel.centers)

    def _transform(self, X: Any) -> ndarray:
        encoding, positions = self._positions(X)
        whitening = self._whitening.astype(np.float64)
        return Kernel(**self._kernel).times(encoding, positions, whitening)


def _few_knots(n_rows: int, n_columns: int) -> int:
    return int(np.clip(1 + _MAX_RAMPS // n_columns, 3, _MAX_KNOTS))


def _suffixes(column: Column) -> list[str]:
    """Name the features of `bases.ramps`, with as few digits as tell knots apart."""
    if column.levels is not None:
        names = [str(point) for point in labelled_slots(column).values()]
        return names if len(names) > 1 else []
    options = ([f"{k:.{digits}g}" for k in column.points] for digits in range(6, 18))
    knots = next(each for each in options if len(set(each)) == len(each))
    names = [f"{a}_to_{b}" for a, b in itertools.pairwise(knots)]
    return names + [MISSING] * bool(column.is_seen[-2] and knots)
