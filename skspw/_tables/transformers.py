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
"""The maximum number of levels of a category. Each takes a whole dense column."""
_MAX_RAMPS, _MAX_KNOTS = 1000, 17
_MAX_SAMPLED_ROWS = 100_000


class TableTransformer(AutoRequestMixin, TransformerMixin, TableEstimator):
    """Transforms a raw table to a dense matrix, lazily for a Dask collection."""

    _n_features_out: int

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the features of a table.

        Parameters
        ----------
        X : {DataFrame, array-like, Dask collection} of shape (n_samples, n_features)
            For a Dask array or DataFrame, only a random sample of at most 100,000 rows
            is loaded into local memory.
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
            The features, in float64. For Dask input, the result is a lazy Dask array.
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
    """Features that let a linear classifier fit one curve for each column.

    A numeric column is encoded as ramps between knots at its quantiles. Each ramp rises
    linearly from one knot to the next and is constant elsewhere. The ramps are scaled
    so that an L2 penalty favours smooth curves, and non-negative coefficients on them
    make the curve non-decreasing. A categorical column is one-hot encoded, up to its
    100 most frequent levels. A column with missing values in training gets a
    missing-value indicator. All the features are centred. An unseen level is encoded
    like the pooled rare levels if there are any, and otherwise as zeros.

    X is a pandas or polars DataFrame, an array, or a Dask collection. It needs no
    scaling, and the features need none either.

    Parameters
    ----------
    n_knots : int or "auto", default="auto"
        The maximum number of knots per column. "auto" is 17, or as few as 3 if there
        would otherwise be more than 1,000 ramps in total.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, or with a categorical or enum dtype, are always categorical.
        A list of names or indices, or a boolean mask, marks further columns as such.

    Attributes
    ----------
    source_columns_ : ndarray of shape (n_features_out,)
        The index of the input column that each feature comes from. It can be passed as
        a classifier's `feature_groups`.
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
        """Return the feature names, built from the column names and knots or levels.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input column names. They must match `feature_names_in_`, if it exists.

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
    """Nyström features of a Laplace kernel, with a distance metric learnt from y.

    A linear classifier on these features can approximate any function of the columns.
    The kernel is exp(-d / L), where d is the distance between two rows and L is twice
    the root mean square distance. Numeric columns are standardised, and categorical
    ones are one-hot encoded. If y is given, the metric then stretches the directions
    along which the class changes. It is learnt with the recursive feature machine of
    Radhakrishnan, Beaglehole, Pandit and Belkin (2024).

    X is a pandas or polars DataFrame, an array, or a Dask collection. Do not scale the
    features afterwards. Each row of features has a norm of about 1, which suits a
    `weight_decay` between 0.001 and 1. The fitted transformer stores transformed
    training rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The maximum number of training rows that the kernel uses as centres. There is
        one feature per centre. "auto" is 2,000, and grows as `n_samples ** 0.3` on
        larger tables. It is capped so that the features fit in 2.5 GB.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, or with a categorical or enum dtype, are always categorical.
        A list of names or indices, or a boolean mask, marks further columns as such.
    device : str, default="cpu"
        The torch device that `fit` computes on. `transform` uses NumPy.
    random_state : int or RandomState, default=None
        Controls the choice of the centres, and of the rows that the distance metric is
        learnt from. If None, a fixed seed is used, so fits are reproducible.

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
    """Name the features of `bases.ramps`, with enough digits to tell knots apart."""
    if column.levels is not None:
        names = [str(point) for point in labelled_slots(column).values()]
        return names if len(names) > 1 else []
    options = ([f"{k:.{digits}g}" for k in column.points] for digits in range(6, 18))
    knots = next(each for each in options if len(set(each)) == len(each))
    names = [f"{a}_to_{b}" for a, b in itertools.pairwise(knots)]
    return names + [MISSING] * bool(column.is_seen[-2] and knots)
