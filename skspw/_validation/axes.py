"""Match the keys of a dict, Series or DataFrame to the features or to the classes."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np

from .y import gathered

_DROPPED = (
    "Per-feature parameters do not work inside a wrapper that drops columns, such as "
    "RFE. Select the features beforehand, or use l1_ratio to select them."
)


def column_labels(X: Any) -> list[Any] | None:
    """Return the column labels of a DataFrame or an Arrow table, otherwise None.

    scikit-learn records labels only if they are all strings.
    """
    labels = getattr(
        X, "column_names" if hasattr(type(X), "column_names") else "columns", None
    )
    return None if labels is None else list(labels)


def labelled_items(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the (key, entry) pairs of a dict, a Series or a table, otherwise None.

    The entries of a table are its columns.
    """
    value = gathered(value)
    if hasattr(value, "items"):
        return list(value.items())
    names = column_labels(value)
    return None if names is None else [(name, value[name]) for name in names]


@dataclass(frozen=True)
class Axis(ABC):
    """An axis of `coef_`: its length, and its labels if it has any."""

    size: int
    labels: Sequence[Any] | None

    def align(self, name: str, value: Any) -> dict[int, Any] | None:
        """Return the entries of the parameter `name` by position, if it has keys."""
        items = labelled_items(value)
        if items is None:
            return None
        is_dict = isinstance(value, Mapping)
        if not is_dict and self._is_in_order(name, [key for key, _ in items]):
            return dict(items)
        entries: dict[int, Any] = {}
        for key, entry in items:
            if (position := self._position(name, key, is_dict)) is None:
                continue
            if position in entries:
                raise ValueError(f"{name} names {self.describe(position)} twice.")
            entries[position] = entry
        return entries

    def find(self, key: Any) -> list[int]:
        """Return the positions of the labels that equal `key`."""
        return self._positions.get(_typed(key), [])

    @abstractmethod
    def describe(self, position: int) -> str:
        """Return the name of a position, for a message."""

    @abstractmethod
    def _position(self, name: str, key: Any, is_dict: bool) -> int | None:
        """Return the position of a key, or None if its entry is to be skipped."""

    def _is_in_order(self, name: str, keys: list[Any]) -> bool:
        """Return whether the keys are pandas' default index, so that order is used."""
        if not all(map(_is_integer, keys)) or keys != list(range(self.size)):
            return False
        for key in keys:
            if self.find(key) not in ([], [key]):
                raise ValueError(
                    f"{name} is ambiguous: it has pandas' default index, 0 to "
                    f"{self.size - 1}, but {key} is also one of the labels "
                    f"{_first(self.labels)}. Set its index to those labels, or call "
                    "to_dict() to match by label, or to_numpy() to match by order."
                )
        return True

    @cached_property
    def _positions(self) -> dict[Any, list[int]]:
        positions: dict[Any, list[int]] = {}
        for position, label in enumerate(self.labels or []):
            positions.setdefault(_typed(label), []).append(position)
        return positions


@dataclass(frozen=True)
class Features(Axis):
    """The columns of X. A dict may use positions, unless the labels are numbers."""

    may_lack_names: bool = False
    """Whether to skip unknown column names. On a cross-validation fold, an encoder
    produces no column for a category that the fold lacks."""

    def describe(self, position: int) -> str:
        return repr(position if self.labels is None else self.labels[position])

    def takes_as_position(self, key: Any) -> bool:
        """Return whether this key of a dict is a position, and not a label."""
        return _is_integer(key) and not self._has_numbers

    def _position(self, name: str, key: Any, is_dict: bool) -> int | None:
        if is_dict and self.takes_as_position(key):
            if 0 <= key < self.size:
                return int(key)
            reason = f"which is no position among the {self.size} feature(s) of X."
        elif len(found := self.find(key)) == 1:
            return found[0]
        elif found:
            reason = f"which is ambiguous, as {len(found)} columns of X have that name."
        elif self.may_lack_names and isinstance(key, str):
            return None
        else:
            reason = self._why_not_found(key)
        raise ValueError(f"{name} has the key {key!r}, {reason}")

    def _why_not_found(self, key: Any) -> str:
        if self.takes_as_position(key):
            return (
                "but the index of a pandas object holds labels, and no column of X has "
                "that label. Call to_dict() if the index holds positions, or "
                "to_numpy() if the values are in the order of the columns."
            )
        if self.labels is None:
            return (
                "but X has no column names. Pass a DataFrame, or call "
                f"set_output(transform='pandas') on the pipeline. {_DROPPED}"
            )
        hint = f"The column names are {_first(self.labels)}."
        if self.takes_as_position(0) and isinstance(key, str):
            names = [label for label in self.labels if isinstance(label, str)]
            # Transformers add a prefix or a suffix to a name.
            near = [name for name in names if key in name][:3]
            if near := near or difflib.get_close_matches(key, names):
                hint = f"Did you mean one of {near}?"
            hint += (
                " If it is a category that a cross-validation fold lacks, pass all the "
                "levels to the encoder's categories parameter. " + _DROPPED
            )
        elif _is_integer(key):
            hint += " As they are numbers, an integer key is a label, not a position."
        return f"which is not among the column names of X. {hint}"

    @cached_property
    def _has_numbers(self) -> bool:
        return any(isinstance(label, Number) for label in self.labels or [])


@dataclass(frozen=True)
class Classes(Axis):
    """The rows of `coef_`. Two classes have a single row, that of the second."""

    labels: Sequence[Any]

    def describe(self, position: int) -> str:
        return f"the class {self.labels[position - self.size]!r}"

    def find(self, key: Any) -> list[int]:
        return [at + self.size - len(self.labels) for at in super().find(key)]

    def _position(self, name: str, key: Any, is_dict: bool) -> int:
        if not (found := self.find(key)):
            raise ValueError(
                f"{name} has the class {key!r}, which is not among the classes of y, "
                f"{_first(self.labels)}."
            )
        if found[0] < 0:
            raise ValueError(
                f"{name} has the class {key!r}, but with two classes coef_ has one "
                f"row, that of {self.describe(0)}. Bound that class instead, with the "
                "opposite sign and with lower and upper bounds swapped."
            )
        return found[0]


def is_missing(label: Any) -> bool:
    # NaN differs from itself, and comparing pandas' NA gives NA.
    is_equal = label == label
    return label is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)


def _is_integer(key: Any) -> bool:
    return isinstance(key, Integral) and not isinstance(key, bool)


def _typed(key: Any) -> tuple[bool, Any]:
    """Return a dict key under which True differs from 1, and False from 0."""
    return isinstance(key, bool | np.bool_), key


def _first(labels: Sequence[Any] | None) -> str:
    shown = [*map(repr, (labels or [])[:6])]
    return f"[{', '.join(shown if len(shown) < 6 else [*shown[:5], '...'])}]"
