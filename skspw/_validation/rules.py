"""Check what a user knows of the features: their factors, bounds and groups."""

import difflib
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .._penalties import Bounds, FeatureRules

BOUNDS = {"lower_bounds": -np.inf, "upper_bounds": np.inf}
RULES = "penalty_factor", *BOUNDS, "feature_groups"
"""The names of the parameters."""


class Columns(NamedTuple):
    """The caller's features."""

    n_features: int
    names: ndarray | None
    may_lack_names: bool = False
    """An encoder in a fold makes no column for a category that the fold lacks."""

    def label(self, position: int) -> str:
        return repr(position if self.names is None else self.names[position])


def check_rules(classifier: Any, columns: Columns, n_scores: int) -> FeatureRules:
    """Turn a classifier's parameters into arrays with an entry for each feature."""
    factors = _factors(classifier.penalty_factor, columns)
    bounds = _bounds(classifier, columns, n_scores)
    if classifier.feature_groups is None:
        return FeatureRules(factors, bounds)
    groups = _groups(classifier.feature_groups, columns)
    if factors is not None:
        _require_one_factor_a_group(factors, groups, columns)
    return FeatureRules(factors, bounds, groups, np.bincount(groups)[groups])


def given_bounds(classifier: Any) -> Bounds:
    """List the numbers that a classifier has as bounds, of whichever features."""

    def numbers(name: str) -> ndarray:
        value = getattr(classifier, name)
        parts = value.values() if isinstance(value, Mapping) else [value]
        arrays = [_numbers(name, part).ravel() for part in parts if part is not None]
        return np.concatenate([np.empty(0), *arrays])

    return Bounds(*map(numbers, BOUNDS))


def may_exclude_zero(classifier: Any) -> bool:
    """Say whether a bound may give a weight to a column that holds nothing."""
    lower, upper = given_bounds(classifier)
    return bool((lower > 0).any() or (upper < 0).any())


def _factors(value: Any, columns: Columns) -> ndarray | None:
    if value is None:
        return None
    factors = _for_each_weight("penalty_factor", value, 1.0, columns, 1)[:, 0]
    if len(bad := np.flatnonzero(~((factors >= 0) & (factors < np.inf)))):
        raise ValueError(
            f"penalty_factor must be finite and not negative; got {factors[bad[0]]:g} "
            f"for the feature {columns.label(int(bad[0]))}."
        )
    return None if (factors == 1).all() else factors


def _bounds(classifier: Any, columns: Columns, n_scores: int) -> Bounds | None:
    if all(getattr(classifier, name) is None for name in BOUNDS):
        return None
    lower, upper = (
        _for_each_weight(name, getattr(classifier, name), default, columns, n_scores)
        for name, default in BOUNDS.items()
    )
    is_met = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    if not is_met.all():
        at = tuple(np.argwhere(~is_met)[0].tolist())
        raise ValueError(
            "lower_bounds must not be above upper_bounds, and both must allow a finite "
            f"weight; got {lower[at]:g} and {upper[at]:g} for the feature "
            f"{columns.label(at[0])}."
        )
    return Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None


def _for_each_weight(
    name: str, value: Any, default: float, columns: Columns, n_scores: int
) -> ndarray:
    """Spread a number, an array or a dict over an array of (n_features, n_scores)."""
    width = columns.n_features
    result = np.full((width, n_scores), default)
    if _is_by_name(value):
        for position, entry in _entries(name, value, columns):
            numbers = _numbers(name, default if entry is None else entry)
            if numbers.shape not in ((), (n_scores,)):
                each = f", or one for each of {n_scores} classes" * (n_scores > 1)
                raise ValueError(
                    f"{name} must have one number for a feature{each}; got {entry!r} "
                    f"for {columns.label(position)}."
                )
            result[position] = numbers
    elif value is not None:
        numbers = _numbers(name, value)
        if numbers.shape not in ((), (width,), (n_scores, width)):
            whole = f", or the shape {n_scores, width} of coef_" * (name in BOUNDS)
            raise ValueError(
                f"{name} must have a value for each of the {width} feature(s) of "
                f"X{whole}; got the shape {numbers.shape}."
            )
        result.T[:] = numbers
    return result


def _groups(value: Any, columns: Columns) -> ndarray:
    """Number the groups. A feature without a label is a group of its own."""
    labels = np.full(columns.n_features, None)
    if _is_by_name(value):
        for position, label in _entries("feature_groups", value, columns):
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
        if isinstance(label, list | set | dict | ndarray):
            raise ValueError(
                "feature_groups must give each feature the label of its group, such as "
                f"a string; got {label!r} for {columns.label(position)}."
            )
        if label is not None:  # No NaN equals another.
            is_missing = isinstance(label, float) and np.isnan(label)
            groups[position] = (
                position if is_missing else firsts.setdefault(label, position)
            )
    return np.unique(groups, return_inverse=True)[1]


def _require_one_factor_a_group(
    factors: ndarray, groups: ndarray, columns: Columns
) -> None:
    firsts = np.unique(groups, return_index=True)[1][groups]
    if len(odd := np.flatnonzero(factors != factors[firsts])):
        a, b = int(firsts[odd[0]]), int(odd[0])
        raise ValueError(
            "penalty_factor must be the same within each of the feature_groups; got "
            f"{factors[a]:g} for {columns.label(a)} and {factors[b]:g} for "
            f"{columns.label(b)}."
        )


def _is_by_name(value: Any) -> bool:
    """Say whether it is a dict, or a pandas object that is labelled by strings."""
    if isinstance(value, Mapping):
        return True
    return hasattr(value, "keys") and any(isinstance(k, str) for k in value.keys())  # noqa: SIM118


def _entries(name: str, value: Any, columns: Columns) -> Iterator[tuple[int, Any]]:
    """Yield each entry with the position of its key, which may be a position itself."""
    names = [] if columns.names is None else columns.names.tolist()
    positions, seen = dict(zip(names, range(len(names)), strict=True)), set()
    for key, entry in value.items():
        is_position = isinstance(key, Integral) and 0 <= int(key) < columns.n_features
        if not is_position and key not in positions:
            if columns.may_lack_names and isinstance(key, str):
                continue
            raise ValueError(f"{name} has the key {key!r}, {_no_such(key, columns)}")
        position = int(key) if is_position else positions[key]
        if position in seen:
            raise ValueError(f"{name} names {columns.label(position)} twice.")
        seen.add(position)
        yield position, entry


def _no_such(key: Any, columns: Columns) -> str:
    if not isinstance(key, str):
        return f"which is no position among the {columns.n_features} feature(s) of X."
    if columns.names is None:
        return (
            "but X has no column names. Pass a DataFrame, call "
            "set_output(transform='pandas') on the pipeline, or use positions as keys."
        )
    names = columns.names.tolist()
    # Transformers add a prefix or a suffix to a name.
    near = [n for n in names if key in n][:3] or difflib.get_close_matches(key, names)
    hint = f"Did you mean one of {near}?" if near else f"The first are {names[:5]}."
    return f"which is not among the column names of X. {hint}"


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
