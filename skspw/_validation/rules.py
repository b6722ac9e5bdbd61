"""Check the per-feature *rules*: penalty factors, bounds and groups."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .._penalties import Bounds, FeatureRules
from .axes import Classes, Features, is_missing, labelled_items

BOUNDS = {"lower_bounds": -np.inf, "upper_bounds": np.inf}
RULES = "penalty_factor", *BOUNDS, "feature_groups"
"""The names of the parameters that hold rules."""


def check_rules(classifier: Any, features: Features, classes: Classes) -> FeatureRules:
    """Turn a classifier's parameters into arrays with an entry for each feature."""
    factors = _factors(classifier.penalty_factor, features)
    bounds = _bounds(classifier, features, classes)
    if classifier.feature_groups is None:
        return FeatureRules(factors, bounds)
    groups = _groups(classifier.feature_groups, features)
    if factors is not None:
        _require_one_factor_a_group(factors, groups, features)
    return FeatureRules(factors, bounds, groups, np.bincount(groups)[groups])


def refuse_hidden_labels(classifier: Any, inputs: Features, outputs: Features) -> None:
    """Reject a key that is a label of a pipeline's input but a position afterwards."""
    for name in RULES:
        value = getattr(classifier, name)
        for key in value if isinstance(value, Mapping) else []:
            if outputs.takes_as_position(key) and inputs.find(key) not in ([], [key]):
                raise ValueError(
                    f"{name} has the key {key!r}, which is ambiguous: it is a column "
                    "label of X, but the pipeline drops labels that are not strings, "
                    "so the classifier would read it as a position. Name the columns "
                    "with strings, and call set_output(transform='pandas') on the "
                    "pipeline."
                )


def refuse_positions(
    classifier: Any, features: Features, names: Sequence[str], expected: Sequence[str]
) -> None:
    """Reject a rule given by position if a fold's column there is not as `expected`."""

    def positions(value: Any) -> list[int]:
        if _has_labelled_rows(value):
            return [key for row in value for key in positions(row)]
        if (items := labelled_items(value)) is not None:
            return [key for key, _ in items if features.takes_as_position(key)]
        return [*range(len(expected))] if np.ndim(value) else []

    for name in RULES if names != expected else []:
        for key in positions(getattr(classifier, name)):
            # Columns without names may all have moved.
            if names[key : key + 1] != expected[key : key + 1] or names[key] is None:
                raise ValueError(
                    f"{name} refers to column {key} by its position, but the pipeline "
                    "produces different columns on a cross-validation fold than on the "
                    "full data, as an encoder does if the fold lacks a category. Call "
                    "set_output(transform='pandas') on the pipeline, and refer to the "
                    "column by name."
                )


def ineffective_bounds_message(
    classifier: Any, features: Features, classes: Classes
) -> str:
    """Return a warning about bounds that constrain no prediction, or "" if none.

    A shift-invariant loss depends only on differences between the classes' weights.
    Bounds limit such a difference only if one class has a lower bound and the other
    has an upper bound.
    """
    bounds = _bounds(classifier, features, classes)
    if bounds is None or classes.size == 1:
        return ""
    has_lower, has_upper = np.isfinite(bounds)
    n_pairs = has_lower.sum(1) * has_upper.sum(1) - (has_lower & has_upper).sum(1)
    ineffective = np.flatnonzero(bounds.are_finite.any(1) & (n_pairs == 0))
    if not len(ineffective):
        return ""
    first, n_more = ineffective[0], len(ineffective) - 1
    feature, rises = features.describe(int(first)), has_lower[first].any()
    own, opposite = BOUNDS if rises else reversed(BOUNDS)
    others = list(classes.labels)
    label = others.pop(np.flatnonzero(bounds.are_finite[first])[-1])
    rest = ", ".join([f"{c!r}: 0" for c in others[:4]] + ["..."] * (len(others) > 4))
    more = f" and on {n_more} more" * (n_more > 0)
    return (
        f"The bounds on the feature {feature}{more} constrain no prediction. The loss "
        f"{classifier.loss!r} depends only on differences between the class scores, so "
        "they can be satisfied by adding a constant to the weights of all classes. To "
        f"ensure that a larger value never {'lowers' if rises else 'raises'} the odds "
        f"of one class, such as {label!r}, bound all other classes the opposite way: "
        f"{own}={{{feature}: {{{label!r}: 0}}}}, {opposite}={{{feature}: {{{rest}}}}}."
    )


def given_bounds(classifier: Any) -> Bounds:
    """Return a classifier's bounds as flat arrays, not matched to any features."""

    def arrays(name: str, value: Any) -> Iterator[ndarray]:
        items = labelled_items(value)
        if items is None and not _has_labelled_rows(value):
            yield np.empty(0) if value is None else _numbers(name, value).ravel()
            return
        for entry in value if items is None else (entry for _, entry in items):
            yield from arrays(name, entry)

    sides = (arrays(name, getattr(classifier, name)) for name in BOUNDS)
    return Bounds(*(np.concatenate([np.empty(0), *side]) for side in sides))


def may_exclude_zero(classifier: Any) -> bool:
    """Return whether a bound may force a non-zero weight, even on an empty column."""
    lower, upper = given_bounds(classifier)
    return bool((lower > 0).any() or (upper < 0).any())


def _factors(value: Any, features: Features) -> ndarray | None:
    if value is None:
        return None
    factors = _for_each_weight("penalty_factor", value, 1.0, features, None)[:, 0]
    if len(bad := np.flatnonzero(~((factors >= 0) & (factors < np.inf)))):
        advice = (
            " To exclude a feature, drop its column, or set both its lower_bounds and "
            "its upper_bounds to 0."
        )
        raise ValueError(
            f"penalty_factor must be finite and not negative; got {factors[bad[0]]:g} "
            f"for the feature {features.describe(int(bad[0]))}."
            + (advice if factors[bad[0]] > 0 else "")
        )
    return None if (factors == 1).all() else factors


def _bounds(classifier: Any, features: Features, classes: Classes) -> Bounds | None:
    if all(getattr(classifier, name) is None for name in BOUNDS):
        return None
    lower, upper = (
        _for_each_weight(name, getattr(classifier, name), default, features, classes)
        for name, default in BOUNDS.items()
    )
    is_met = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    if not is_met.all():
        at = tuple(np.argwhere(~is_met)[0].tolist())
        raise ValueError(
            "lower_bounds must not be above upper_bounds, and both must allow a finite "
            f"weight; got {lower[at]:g} and {upper[at]:g} for the feature "
            f"{features.describe(at[0])}."
        )
    return Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None


def _for_each_weight(
    name: str, value: Any, default: float, features: Features, classes: Classes | None
) -> ndarray:
    """Return a parameter as an array of shape (n_features, n_scores).

    Without `classes` it has one value for each feature, and so one column.
    """
    width, n_scores = features.size, classes.size if classes else 1
    result = np.full((width, n_scores), default)
    if (entries := features.align(name, value)) is not None:
        for position, entry in entries.items():
            by_class = classes.align(name, entry) if classes else None
            if by_class is not None:
                entry = [by_class.get(row) for row in range(n_scores)]
                entry = [default if each is None else each for each in entry]
            numbers = _numbers(name, default if entry is None else entry)
            if numbers.shape not in ((), (n_scores,)):
                each = f", or one for each of {n_scores} classes" * (n_scores > 1)
                raise ValueError(
                    f"{name} must have one number per feature{each}; got {entry!r} "
                    f"for {features.describe(position)}."
                )
            result[position] = numbers
    elif value is not None:
        if _has_labelled_rows(value):
            value = [
                _for_each_weight(name, row, default, features, None)[:, 0]
                for row in value
            ]
        numbers = _numbers(name, value)
        if numbers.shape not in ((), (width,), (n_scores, width)):
            whole = f", or the shape {n_scores, width} of coef_" * (name in BOUNDS)
            raise ValueError(
                f"{name} must have a value for each of the {width} feature(s) of "
                f"X{whole}; got the shape {numbers.shape}."
            )
        result.T[:] = numbers
    return result


def _has_labelled_rows(value: Any) -> bool:
    """Return whether it is a list with a dict or a Series for some class."""
    return isinstance(value, list | tuple) and any(hasattr(v, "items") for v in value)


def _groups(value: Any, features: Features) -> ndarray:
    """Number the groups. A feature without a label is a group of its own."""
    labels = np.full(features.size, None)
    if (entries := features.align("feature_groups", value)) is not None:
        for position, label in entries.items():
            labels[position] = label
    elif (shape := np.array(value, object).shape) == labels.shape:
        labels[:] = value
    else:
        raise ValueError(
            f"feature_groups must have a label for each of the {len(labels)} "
            f"feature(s) of X, or be a dict by column name; got the shape {shape}."
        )
    groups, firsts = np.arange(len(labels)), dict[Any, int]()
    for position, label in enumerate(labels.tolist()):
        if not isinstance(label, Hashable):
            raise ValueError(
                "feature_groups must give each feature the label of its group, such as "
                f"a string; got {label!r} for {features.describe(position)}."
            )
        if not is_missing(label):
            groups[position] = firsts.setdefault(label, position)
    return np.unique(groups, return_inverse=True)[1]


def _require_one_factor_a_group(
    factors: ndarray, groups: ndarray, features: Features
) -> None:
    firsts = np.unique(groups, return_index=True)[1][groups]
    if len(odd := np.flatnonzero(factors != factors[firsts])):
        a, b = int(firsts[odd[0]]), int(odd[0])
        raise ValueError(
            "penalty_factor must be the same within each of the feature_groups; got "
            f"{factors[a]:g} for {features.describe(a)} and {factors[b]:g} for "
            f"{features.describe(b)}."
        )


def _numbers(name: str, value: Any) -> ndarray:
    try:
        numbers = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if np.isnan(numbers).any():
        advice = " Use an infinity for no bound." * (name in BOUNDS)
        raise ValueError(
            f"{name} must hold numbers, in an array or a dict by column name; got "
            f"{value!r}.{advice}"
        )
    return numbers
