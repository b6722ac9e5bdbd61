"""`AdditiveClassifierCV`, a logistic model with one curve for each column."""

import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy import ndarray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._search.inputs import Inputs
from .._utils.callbacks import CallbackNode
from .._validation.params import is_count, require
from .base import Table, TableClassifier, check_size, many_knots
from .encoding import Encoding
from .export import export
from .function import TableFunction, joint_weights
from .terms import Term, terms_of

if TYPE_CHECKING:
    from .._search.strategy.tuning import Outcome, Tuner

_MAX_FOLD_ROWS = 50_000
_PAIR_KNOTS, _PAIR_LEVELS = 7, 12
"""The maximum number of knots or levels of each column in an interaction term."""
_FLAT, _CLEAR_TREND = 0.05, 5
"""A constraint is reported if its curve spans under this many log odds, and the data go
the other way by this many standard errors."""


class AdditiveClassifierCV(TableClassifier):
    """A logistic model of a raw table, with one readable curve for each column.

    The log odds are an intercept plus one term for each column: a piecewise linear
    curve for a numeric column, and one value per level for a categorical column. The
    smoothness of the curves is chosen by cross-validation. X is a pandas or polars
    DataFrame, or an array. It needs no scaling, and may have text columns and missing
    values.

    Parameters
    ----------
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        The monotonic constraint on each numeric column: 1 if the probability of
        `classes_[1]` must never decrease as the value increases, -1 if it must never
        increase, and 0 for no constraint. A dict is keyed by column name. Only binary
        classification is supported. A constrained column takes part in no interaction,
        and its curve has at most 32 free slopes.
    interactions : int or list of pairs of columns, default=0
        The pairs of columns that get an interaction term, or the maximum number of
        pairs to select automatically. If cross-validation gives the interactions no
        weight, selected pairs are dropped and listed pairs get a term of zero. An
        interaction uses up to 7 knots of a numeric column, and the 12 most frequent
        levels of a categorical one.
    max_features : int, default=None
        The maximum number of columns to use, selected by the group lasso. The terms of
        the other columns, and of their interactions, are zero.
    n_knots : int or "auto", default="auto"
        The maximum number of knots of a curve. "auto" is one to two times the square
        root of the number of rows, limited to between 17 and 257.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, or with a categorical or enum dtype, are always categorical.
        A list of names or indices, or a boolean mask, marks further columns as such.
    class_weight : dict or "balanced", default=None
        Weights of the classes, which multiply the sample weights. The predicted
        probabilities then refer to the reweighted classes.
    cv : int, splitter or iterable of splits, default=None
        The cross-validation strategy, as in `GridSearchCV`. If None, five shuffled,
        stratified folds are made. A large table then uses only as many of them as it
        needs, and each trains on at most about 50,000 rows, unless few rows are outside
        the largest class. The final model is always fitted on all the rows.
    scoring : str or callable, default=None
        A single metric, as in `GridSearchCV`, which selects the blend. If None, the
        blend is selected by log-loss, and `score` and `cv_results_` report accuracy.
    n_jobs : int, default=None
        The number of folds to fit in parallel, on threads.
    verbose : int, default=0
        1 shows a progress bar over the models that are tuned.

    Attributes
    ----------
    term_names_ : ndarray of shape (n_terms,)
        The name of each column, followed by that of each interaction, as "a & b".
    term_importances_ : ndarray of shape (n_terms,)
        The mean absolute contribution of each term on the training rows.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The mean log odds of the training rows.
    blend_weights_ : dict
        The model is a weighted sum of the log odds of several tuned models, its
        members. This holds their non-zero weights, by name.
    cv_results_ : dict
        One row for each member and weight decay tried, as in `LinearClassifierCV`.
    n_splits_ : int
        The number of folds.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = AdditiveClassifierCV(monotonic_cst={"worst area": -1}).fit(X, y)
    >>> model.term_contributions(X[:2]).shape
    (2, 30)
    """

    def __init__(
        self,
        *,
        monotonic_cst: Any = None,
        interactions: Any = 0,
        max_features: int | None = None,
        n_knots: int | str = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: dict[Any, float] | str | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.monotonic_cst = monotonic_cst
        self.interactions = interactions
        self.max_features = max_features
        self.n_knots = n_knots
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    def term_contributions(self, X: Any) -> ndarray:
        """Return the log odds that each term contributes to each row.

        Each term has a mean of zero on the training rows. The terms and `intercept_`
        sum to `decision_function`.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_terms)
            With three or more classes, the shape is (n_samples, n_terms, n_classes).
        """
        encoding, positions = self._positions(self._converted(X))
        parts = TableFunction(**self._function).contribution_blocks(encoding, positions)
        contributions = np.concatenate(list(parts))
        return contributions[..., 0] if len(self.classes_) == 2 else contributions

    def term_table(self) -> dict[str, ndarray]:
        """Return all the terms in the units of X, as a dict to pass to a DataFrame.

        The log odds of a row are `intercept_` plus one value from each term. A curve is
        linear between its knots, and constant beyond its ends. A missing value uses the
        term's "missing" row, and a level that is not listed its "other" row. Without
        such a row, they contribute zero. If a real level has one of those two names,
        the special row is called "(missing)" or "(other)".

        Returns
        -------
        table : dict
            One row for each knot, level and "missing" value of each term. "term" is the
            name of the term, and "value" is the knot or level. "second_value" is that
            of an interaction's second column, or None. "log_odds" is the term's
            contribution at that point. With three or more classes, there is one
            "log_odds_<class>" column per class instead. "count" is the total sample
            weight of the training rows nearest to the point.
        """
        terms = self._terms()
        rows = [(term.name, *row) for term in terms for row in term.rows()]
        names, first, second, log_odds, counts = (
            zip(*rows, strict=True) if rows else [()] * 5
        )
        keys = [f"log_odds_{label}" for label in self.classes_]
        keys = ["log_odds"] if len(keys) == 2 else keys
        return {
            "term": np.array(names, object),
            "value": np.array(first, object),
            "second_value": np.array(second, object),
            **dict(zip(keys, np.reshape(log_odds, (-1, len(keys))).T, strict=True)),
            "count": np.array(counts),
        }

    def to_linear_(self) -> Pipeline:
        """Export a plain scikit-learn pipeline with the same probabilities.

        The pipeline takes the same kind of raw table that this model was fitted to, and
        can be unpickled without skspw. It is for prediction only.

        Returns
        -------
        model : Pipeline
            A `ColumnTransformer` followed by a `LogisticRegression`.
        """
        return export(self._terms(), self, self._frame_library)

    def _terms(self) -> list[Term]:
        check_is_fitted(self)
        function = TableFunction(**self._function)
        return terms_of(function, Encoding.load(self._columns), self._labels)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_size("n_knots", self.n_knots, least=2)
        is_valid = self.max_features is None or is_count(self.max_features)
        require(is_valid, "max_features", self.max_features, "None or an integer >= 1")

    def _search(self, inputs: Inputs) -> "Tuner":
        from .training import AdditiveMembers, TableSearch

        n_knots = many_knots if self.n_knots == "auto" else self.n_knots
        table = self._fit_table(inputs.X, inputs.sample_weight, n_knots)
        frame = nw.from_native(inputs.X, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame)
        self._frame_library = frame.implementation.value if is_frame else None
        labels = table.axis.labels or [f"x{j}" for j in range(table.axis.size)]
        self._labels = list(map(str, labels))
        signs, fine = self._signs(table, len(inputs.classes)), table.encoding
        pairs = self._pairs(table, signs)
        if pairs:
            coarse = [c.coarsened(_PAIR_KNOTS, _PAIR_LEVELS) for c in fine.columns]
            encoding, positions = Encoding.fit(coarse, table.raw, table.weights)
            table = table._replace(
                encoding=Encoding(fine.columns + encoding.columns),
                positions=np.hstack([table.positions, positions]),
            )
            self._columns = table.encoding.state()
        search = TableSearch(self, inputs, table, self._with_function, _MAX_FOLD_ROWS)
        additive = AdditiveMembers(search, fine, signs, self.max_features)
        search.adopt(additive.members + (additive.with_pairs(pairs) if pairs else []))
        return search

    def _signs(self, table: Table, n_classes: int) -> ndarray:
        """Check `monotonic_cst`, and return the sign of each column."""
        name, given, size = "monotonic_cst", self.monotonic_cst, table.axis.size
        entries = table.axis.align(name, {} if given is None else given)
        if entries is None:
            expected = f"a dict, or have a value for each of the {size} columns"
            require(np.shape(given) == (size,), name, given, expected)
            entries = dict(enumerate(given))
        require(
            all(v in (-1, 0, 1) for v in entries.values()), name, given, "-1, 0 or 1"
        )
        signs = np.array([entries.get(j, 0) for j in range(size)], int)
        if signs.any() and n_classes > 2:
            raise ValueError(f"monotonic_cst needs two classes; got {n_classes}.")
        for j in np.flatnonzero(signs).tolist():
            if table.encoding.columns[j].levels is not None:
                raise ValueError(
                    f"monotonic_cst constrains the column {table.axis.describe(j)}, "
                    "which holds categories. Encode their order as numbers."
                )
        return signs

    def _pairs(self, table: Table, signs: ndarray) -> int | list[tuple[int, int]]:
        """Check `interactions`, and return a count or the pairs of column indices."""
        name, given = "interactions", self.interactions
        expected = "an integer >= 0, or a list of pairs of different columns"
        if given is None or not np.iterable(given):
            require(not given or is_count(given), name, given, expected)
            return int(given or 0)
        require(isinstance(given, Collection), name, given, expected)
        pairs = []
        for pair in given:
            require(
                np.iterable(pair) and not isinstance(pair, str), name, given, expected
            )
            positions = list(table.axis.align(name, dict.fromkeys(pair)) or ())
            require(len(positions) == 2, name, given, expected)
            if constrained := [j for j in positions if signs[j]]:
                raise ValueError(
                    f"interactions has the column {table.axis.describe(constrained[0])}"
                    ", which monotonic_cst constrains. An interaction could break the "
                    "constraint, so remove the column from one of the two parameters."
                )
            if (positions[1], positions[0]) not in pairs:
                pairs.append((positions[0], positions[1]))
        return list(dict.fromkeys(pairs))

    def _refit(self, tuner: Any, outcome: "Outcome", node: CallbackNode | None) -> None:
        super()._refit(tuner, outcome, node)
        table, terms = tuner.table, self._terms()
        signs, opposed = self._signs(table, len(self.classes_)), []
        for j in np.flatnonzero(signs).tolist():
            size, x = terms[j].columns[0].n_points, table.positions[:, j]
            if size > 1 and np.ptp(terms[j].values[:size]) < _FLAT:
                weights = table.weights * (x < size)
                trend = _trend(x, tuner.y == self.classes_[1], weights)
                if signs[j] * trend < -_CLEAR_TREND:
                    opposed.append(terms[j].name)
        if opposed:
            warnings.warn(
                f"monotonic_cst has made the curves of {opposed} flat, because the "
                "data go the opposite way. The signs apply to the probability of "
                f"classes_[1], which is {self.classes_.tolist()[1]!r}. Reverse them if "
                "you meant the other class.",
                stacklevel=4,
            )

    def _described(self, table: Table) -> Any:
        function, encoding = TableFunction(**self._function), table.encoding
        given = self._pairs(table, self._signs(table, len(self.classes_)))
        # A listed pair always gets a term, even a zero one.
        if not isinstance(given, int):
            found = {tuple(pair["columns"]): pair for pair in function.pairs}
            function.pairs.clear()
            for columns in np.add(given, table.axis.size).tolist():
                shape = [encoding.columns[j].n_points + 2 for j in columns]
                zeros = np.zeros([*shape, len(function.intercept)])
                empty = {"columns": columns, "values": zeros}
                function.pairs.append(found.get(tuple(columns), empty))
        for pair in function.pairs:
            both = [encoding.columns[j] for j in pair["columns"]]
            nearest = np.rint(table.positions[:, pair["columns"]])
            pair["counts"] = joint_weights(both, nearest, table.weights)
        parts = function.contribution_blocks(encoding, table.positions)
        total, start = np.zeros(1), 0
        for part in parts:
            total = total + table.weights[start : start + len(part)] @ abs(part).mean(2)
            start += len(part)
        self.intercept_ = function.intercept
        self.term_importances_ = total / table.weights.sum()
        self.term_names_ = np.array([term.name for term in self._terms()], object)
        return self


def _trend(x: ndarray, y: ndarray, weights: ndarray) -> float:
    """Return the weighted covariance of x and y, in units of its standard error."""
    dx, dy = (each - np.average(each, weights=weights) for each in (x, y))
    terms = weights * dx * dy
    return float(terms.sum() / (np.linalg.norm(terms) or 1.0))
