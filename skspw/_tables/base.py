"""Base classes of the estimators that take raw tables."""

import copy
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._classifiers import SurrogateLinearClassifier
from .._persistence import Softmax, VersionedEstimator
from .._search.base import BlendingSearch
from .._search.inputs import Inputs
from .._utils.callbacks import UNWATCHED, CallbackNode
from .._utils.scores import best_class
from .._utils.tensors import from_tensor, like_input
from .._validation.axes import Features
from .._validation.params import check_parameters, is_count, require
from .._validation.X import is_dask
from .._validation.y import check_sample_weight
from .encoding import Column, Encoding
from .function import TableFunction
from .reading import RawColumn, are_categorical, axis_of, read_columns

if TYPE_CHECKING:
    from .._search.strategy.tuning import Outcome, Tuner

_MIN_KNOTS, _MAX_KNOTS = 17, 257
_MAX_LEVELS = 1000


class Table(NamedTuple):
    """A training table, with its encoding."""

    raw: list[RawColumn]
    axis: Features
    weights: ndarray
    encoding: Encoding
    positions: ndarray
    """Of shape (n_rows, n_columns), in float32."""


class TableEstimator(VersionedEstimator):
    """Reads raw tables, and stores the encoding of the training table."""

    categorical_features: Any
    _columns: list[dict[str, Any]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_table(
        self, X: Any, sample_weight: Any, n_knots: Any, max_levels: int = _MAX_LEVELS
    ) -> Table:
        """Encode a training table, and record its columns on this estimator.

        `n_knots` is an integer, or a function of (n_rows, n_numeric_columns).
        """
        raw = read_columns(X)
        weights = check_sample_weight(sample_weight, len(raw[0].values))
        if not weights.any():
            raise ValueError("Every sample has a weight of zero.")
        kinds = are_categorical(X, raw, self.categorical_features)
        if callable(n_knots):
            n_knots = n_knots(np.count_nonzero(weights), max(1, kinds.count(False)))
        columns = [
            Column.of_categories(j, each, weights, max_levels)
            if is_categorical
            else Column.of_numbers(j, each.numbers(), weights, n_knots)
            for j, (each, is_categorical) in enumerate(zip(raw, kinds, strict=True))
        ]
        encoding, positions = Encoding.fit(columns, raw, weights)
        validate_data(self, from_tensor(X), skip_check_array=True)
        self._columns = encoding.state()
        return Table(raw, axis_of(X, raw), weights, encoding, positions)

    def _positions(self, X: Any) -> tuple[Encoding, ndarray]:
        """Check a table against the training one, and encode it."""
        check_is_fitted(self)
        raw, encoding = read_columns(X), Encoding.load(self._columns)
        validate_data(self, from_tensor(X), reset=False, skip_check_array=True)
        return encoding, encoding.positions(raw)


def many_knots(n_rows: int, n_columns: int) -> int:
    """Return a number of knots: a power of two near 1.5 sqrt(n_rows), plus one."""
    power = round(np.log2(n_rows) / 2 + 0.6)
    return int(np.clip(2**power + 1, _MIN_KNOTS, _MAX_KNOTS))


def check_size(name: str, value: Any, least: int) -> None:
    """Check a parameter that is "auto" or an integer."""
    is_valid = (
        value == "auto"
        if isinstance(value, str)
        else is_count(value) and value >= least
    )
    require(is_valid, name, value, f"'auto' or an integer >= {least}")


class TableClassifier(BlendingSearch, TableEstimator):
    """A logistic model of a raw table, which blends members with feature maps."""

    class_weight: Any
    _function: dict[str, Any]

    def decision_function(self, X: Any) -> ndarray:
        """Return the log odds of each class.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, there is one score, and a positive value favours
            `classes_[1]`.
        """
        g = self._scores(X)
        return like_input(g[:, 0] if g.shape[1] == 1 else g, X)

    def predict(self, X: Any) -> ndarray:
        """Predict the most probable class for each row of X."""
        best = best_class(self._scores(X))
        return like_input(self.classes_[best], X)

    def predict_proba(self, X: Any) -> ndarray:
        """Return the probability of each class for each row of X."""
        return like_input(np.exp(self.predict_log_proba(from_tensor(X))), X)

    def predict_log_proba(self, X: Any) -> ndarray:
        """Return the logarithm of `predict_proba`, computed without underflow."""
        return like_input(Softmax().log_probabilities(self._scores(X)), X)

    @abstractmethod
    def _search(self, inputs: Inputs) -> "Tuner":
        """Encode the table, and set up the search of its members."""

    def _check_parameters(self) -> None:
        check_parameters(SurrogateLinearClassifier(class_weight=self.class_weight))

    def _converted(self, X: Any) -> Any:
        if is_dask(X):
            raise ValueError(
                f"{type(self).__name__} needs X in local memory, so pass X.compute(). "
                "To fit on a cluster, put AdditiveFeatures or KernelFeatures before a "
                "classifier in a pipeline."
            )
        return from_tensor(X)

    def _tuner(self, inputs: Inputs) -> "Tuner":
        # Work on a copy, so that a failed fit leaves an earlier fitted model intact.
        template = copy.copy(self)
        template.classes_, template.cv_results_ = inputs.classes, {}
        return template._search(inputs)

    def _with_function(self, function: TableFunction) -> Any:
        model = copy.copy(self)
        model._function = function._asdict()
        return model

    def _refit(self, tuner: Any, outcome: "Outcome", node: CallbackNode | None) -> None:
        task = (node or UNWATCHED).subtask("refit")
        blend, (*_, weights, encoding, positions) = tuner.blend(outcome), tuner.table
        model = tuner.to_model(tuner.refit(blend).centred(encoding, positions, weights))
        model.cv_results_, model.n_splits_ = self.cv_results_, self.n_splits_
        model.blend_weights_ = blend.weights
        self._become(model._described(tuner.table))
        task.end()

    def _described(self, table: Table) -> Any:
        """Add the attributes that describe the function, and return the model."""
        return self

    def _scores(self, X: Any) -> ndarray:
        encoding, positions = self._positions(self._converted(X))
        return TableFunction(**self._function).scores(encoding, positions)
