"""Export an additive model as a pipeline of scikit-learn's own transformers.

Each term gets transformers whose output can represent it: splines and a missing-value
indicator for a numeric column, a one-hot encoding for a categorical one, and their
products for a pair. The coefficients are then found by least squares, on a small table
with one row for each of the term's slots.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy import ndarray
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
)

from .encoding import Column
from .terms import Term

_UNSEEN = "<unseen>"
_INTERVAL = re.compile(r"[\[(].*, .*[\])]")


def export(terms: Sequence[Term], model: Any, library: str | None) -> Pipeline:
    """Return the pipeline for frames of a `library`, or for arrays if that is None."""
    names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    backend = library if hasattr(model, "feature_names_in_") else None
    used, steps = [term for term in terms if term.values.any()] or terms[:1], []
    for position, term in enumerate(used):
        parts = [(_encoder(c, library), [j]) for j, c in enumerate(term.columns)]
        encoder: Any = parts[0][0]
        if len(parts) == 2:
            products = PolynomialFeatures(interaction_only=True, include_bias=False)
            encoder = make_pipeline(make_column_transformer(*parts), products)
        steps.append(
            (f"term{position}", encoder, [names[c.source] for c in term.columns])
        )
    # The imputers must see a missing value and a present one in every column.
    columns = [term.columns[0] for term in terms[: model.n_features_in_]]
    examples = [[_UNSEEN if _is_text(c) else 0.0, None] for c in columns]
    encoders = ColumnTransformer(steps).set_output(transform="default")
    encoders.fit(_table(examples, columns, names, backend))

    weights, intercept = [], model.intercept_.copy()
    for term, (_, encoder, own) in zip(used, encoders.transformers_, strict=False):
        probes = list(map(_probes, term.columns))
        values = list(zip(*product(*probes), strict=True))
        features = encoder.transform(_table(values, term.columns, own, backend))
        features = features.toarray() if hasattr(features, "toarray") else features
        design = np.column_stack([features, np.ones(len(features))])
        targets = term.values[tuple(slice(len(each)) for each in probes)]
        solution = np.linalg.lstsq(design, targets.reshape(len(design), -1), None)[0]
        weights.append(solution[:-1])
        intercept += solution[-1]
    logistic = LogisticRegression()
    logistic.coef_, logistic.intercept_ = np.vstack(weights).T, intercept
    logistic.classes_, logistic.n_iter_ = model.classes_.copy(), np.zeros(1, int)
    logistic.n_features_in_ = logistic.coef_.shape[1]
    return make_pipeline(encoders, logistic)


def _is_text(column: Column) -> bool:
    if column.levels is None:
        return False
    return not column.levels or any(isinstance(v, str) for v in column.levels)


def _probes(column: Column) -> list[Any]:
    """Return one input value for each slot that an input can reach."""
    if _is_text(column):
        return [*map(str, column.points), None, _UNSEEN]
    points = [float(point) for point in column.points] or [0.0]
    unseen = [] if column.levels is None else [2 * max(map(abs, points)) + 1]
    return [*points, None, *unseen]


def _encoder(column: Column, library: str | None) -> Pipeline:
    """Return the transformer of one column."""
    if _is_text(column):
        # Missing text becomes "". With pandas, NA matches every kind of missing value.
        markers: list[Any] = [np.nan, None]
        if library == "pandas":
            markers = [nw.Implementation.PANDAS.to_native_namespace().NA]
        steps = [
            SimpleImputer(missing_values=marker, strategy="constant", fill_value="")
            for marker in markers
        ]
        if any(not isinstance(v, str) or _INTERVAL.fullmatch(v) for v in column.points):
            steps.append(FunctionTransformer(np.vectorize(str, otypes=[object])))
        levels = [np.array([*map(str, column.points), ""], object)]
        return make_pipeline(
            *steps, OneHotEncoder(categories=levels, handle_unknown="ignore")
        )
    points = np.sort(np.array(column.points, np.float64))
    encoder: Any = "drop"
    if column.levels is not None:
        encoder = OneHotEncoder(categories=[points], handle_unknown="ignore")
    elif len(points) > 1:
        encoder = SplineTransformer(degree=1, knots=points[:, None])
    return make_pipeline(
        SimpleImputer(add_indicator=True),
        make_column_transformer((encoder, [0]), remainder="passthrough"),
    )


def _table(
    values: Sequence[Sequence[Any]], columns: Sequence[Column], names: Any, backend: Any
) -> Any:
    """Build a frame or an array from columns of values, where None means missing."""
    arrays: list[ndarray] = [
        np.array(own, object if _is_text(column) else np.float64)
        for own, column in zip(values, columns, strict=True)
    ]
    if backend is None:
        return np.column_stack(arrays)
    lists = {name: array.tolist() for name, array in zip(names, arrays, strict=True)}
    return nw.from_dict(lists, backend=backend).to_native()
