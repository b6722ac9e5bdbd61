"""Read a DataFrame or an array as columns of numbers or of categories."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils import check_array

from .._utils.tensors import from_tensor
from .._validation.axes import Features, column_labels, is_missing
from .._validation.params import require

_FEW_ROWS = 16
"""The number of rows up to which a pandas frame is faster to read as an object
array."""
_NUMBER = re.compile(
    r"['(]?[-+−]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)? ?[%$€£¥)]?"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{1,4}([-/.])\w{1,3}\2\d{2,4}|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d? {_MONTH},? \d{{4}}|{_MONTH} \d\d?, \d{{4}})([ t]\d\d?:\d\d.*)?"
)


class UnsupportedValueError(ValueError, TypeError):
    """A table holds something that is neither a number nor a category."""


class RawColumn(NamedTuple):
    """One column of a table, with its label for messages."""

    label: Any
    values: ndarray
    """A vector of numbers, or of objects."""

    def numbers(self) -> ndarray:
        """Return the values in float64, with NaN for those that are missing."""
        if self.values.dtype.kind in "biuf":
            numbers = self.values.astype(np.float64)
        else:
            distinct, codes = self.factorised()
            numbers = np.array([*map(self._number, distinct)], np.float64)[codes]
        if np.isinf(numbers).any():
            raise ValueError(
                f"The column {self.label!r} contains infinity. Replace it with a large "
                "number, or with NaN if it is missing."
            )
        return numbers

    def factorised(self) -> tuple[list[Any], ndarray]:
        """Return the distinct values, with None for missing, and each row's index."""
        if self.values.dtype.kind in "biuf":
            unique, codes = np.unique(self.values, return_inverse=True)
            return [*map(self._plain, unique.tolist())], codes
        values, index = self.values.tolist(), dict[Any, int]()
        try:
            codes = np.array([index.setdefault(v, len(index)) for v in values], np.intp)
        except TypeError:  # A list or a dict has no hash.
            for value in values:
                self._plain(value)
            raise
        return [*map(self._plain, index)], codes

    def holds_categories(self) -> bool:
        """Return whether it holds text. Raise if that looks like numbers or dates."""
        if self.values.dtype.kind in "biuf":
            return False
        distinct, codes = self.factorised()
        counts = Counter[Any]()
        for value, count in zip(distinct, np.bincount(codes).tolist(), strict=True):
            counts[value] += count
        del counts[None]
        values = list(counts)
        texts = [value for value in values if isinstance(value, str)]
        advice = "If it holds categories, name it in categorical_features."
        for separator in ";\t|":
            if texts and separator in str(self.label) and separator in texts[0]:
                raise ValueError(
                    f"The column {self.label!r} looks like several columns, joined by "
                    f"{separator!r}. Pass that separator to read_csv. {advice}"
                )
        dates = [text for text in texts if _DATE.fullmatch(text.strip().lower())]
        if 2 * len(dates) > len(values):
            raise ValueError(
                f"The column {self.label!r} holds dates, such as {dates[0]!r}. Convert "
                f"them to numbers, such as an age in days, or drop it. {advice}"
            )
        others = [t for t in texts if not _NUMBER.fullmatch(t.strip().lower())]
        n_other_rows = sum(counts[text] for text in others)
        if texts and (
            2 * len(others) < len(values) or 10 * n_other_rows < counts.total()
        ):
            example = min(others or texts, key=lambda text: as_number(text) is not None)
            raise ValueError(
                f"The column {self.label!r} holds numbers as text, and has the value "
                f"{example!r}. Convert it to numbers: use the decimal, thousands and "
                "na_values options of read_csv, or remove symbols such as % and $ with "
                f".str.replace and then call pandas.to_numeric. {advice}"
            )
        return bool(texts)

    def _number(self, value: Any) -> float:
        number = np.nan if value is None else as_number(value)
        if number is None:
            raise ValueError(
                f"The column {self.label!r} held numbers in training, but has the "
                f"value {value!r}. Convert it to numbers, with NaN for missing values."
            )
        return number

    def _plain(self, value: Any) -> Any:
        """Return a value as a Python string or number, or None if it is missing."""
        if isinstance(value, str):
            return str(value) if value.strip() else None
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if not isinstance(value, list | dict | ndarray) and is_missing(value):
            return None
        if hasattr(value, "closed_left"):  # An interval, as from pandas.cut.
            return str(value)
        if isinstance(value, Real | Decimal):
            return value if isinstance(value, int) else float(value)
        raise UnsupportedValueError(
            f"The column {self.label!r} has the value {value!r}, but each value of the "
            "X argument must be a string or a real number. Convert dates and durations "
            "to numbers, give each item of a list its own column, or drop the column."
        )


def read_columns(X: Any) -> list[RawColumn]:
    """Split a table into its columns, without deciding what they hold."""
    if sparse.issparse(X := from_tensor(X)):
        raise UnsupportedValueError(
            "X is sparse, but this estimator takes a table of raw columns. For sparse "
            "features use LinearClassifierCV, or else pass X.toarray()."
        )
    columns: list[tuple[Any, ndarray]]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        require(all(frame.shape), "The shape of X", frame.shape, "at least (1, 1)")
        if frame.implementation.is_pandas() and len(frame) <= _FEW_ROWS:
            columns = [*zip(frame.columns, X.to_numpy(object).T, strict=True)]
        else:
            columns = [(each.name, _to_numpy(each)) for each in frame.iter_columns()]
    else:
        # NumPy would turn a list's numbers into strings if it also holds text.
        dtype = object if isinstance(X, list | tuple) else None
        columns = [*enumerate(check_array(X, dtype=dtype, ensure_all_finite=False).T)]
    for label, values in columns:
        if values.dtype.kind in "mM" or values.ndim > 1:
            raise UnsupportedValueError(
                f"The column {label!r} holds dates, durations or arrays. Convert them "
                "to numbers, such as an age in days, or drop the column."
            )
    return [RawColumn(*column) for column in columns]


def _to_numpy(series: Any) -> ndarray:
    # pyarrow would replace a dictionary array's missing values by one of its levels.
    if series.implementation.is_pyarrow() and series.dtype == nw.Categorical:
        return np.array(series.to_list(), object)
    return series.to_numpy()


def axis_of(X: Any, columns: Sequence[RawColumn]) -> Features:
    """Return the `Features` that resolve the column names and indices in parameters."""
    return Features(len(columns), column_labels(X))


def are_categorical(X: Any, columns: Sequence[RawColumn], named: Any) -> list[bool]:
    """Mark the columns that hold categories, by `categorical_features` or by dtype."""
    axis, name = axis_of(X, columns), "categorical_features"
    is_default = named is None or (isinstance(named, str) and named == "from_dtype")
    expected = "'from_dtype', or a list of column names, positions or booleans"
    require(is_default or np.ndim(named) == 1, name, named, expected)
    keys = [] if is_default else list(named)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        require(len(keys) == axis.size, name, named, f"a mask of {axis.size} columns")
        chosen = set(np.flatnonzero(keys).tolist())
    else:
        chosen = set(axis.align(name, dict.fromkeys(keys)) or ())
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    chosen |= {j for j, each in enumerate(dtypes) if each in (nw.Categorical, nw.Enum)}
    return [j in chosen or each.holds_categories() for j, each in enumerate(columns)]


def as_number(value: Any) -> float | None:
    try:
        return float(value)
    except ValueError:
        return None


def respelt(values: Sequence[Any], levels: Sequence[Any]) -> dict[Any, Any]:
    """Map each value that is another spelling of a level to that level.

    Text may differ in case and surrounding spaces. A number may have become text or the
    reverse, as when two files are parsed differently.
    """
    texts = [level for level in levels[::-1] if isinstance(level, str)]
    by_text = {_folded(text): text for text in texts}
    by_parsed = {_parsed(text): text for text in texts}
    by_number = {level: level for level in levels if not isinstance(level, str)}
    found = {
        value: by_text.get(_folded(value), by_number.get(_parsed(value)))
        if isinstance(value, str)
        else by_parsed.get(value)
        for value in values
    }
    return {value: level for value, level in found.items() if level is not None}


def _parsed(text: str) -> Any:
    """Return the number that a text stands for, or None."""
    text = _folded(text)
    if text.isdecimal():
        return int(text)
    return {"true": True, "false": False}.get(text, as_number(text))


def warn_of_spellings(label: Any, levels: Sequence[Any], outcome: str) -> None:
    """Warn of levels that differ only in case, surrounding spaces or Unicode form."""
    groups = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            groups[_folded(level)].append(level)
    if alike := [group for group in groups.values() if len(group) > 1]:
        warnings.warn(
            f"The column {label!r} has levels that differ only in case, surrounding "
            f"spaces or Unicode form: {', '.join(map(str, alike[:5]))}. {outcome}",
            stacklevel=2,
        )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()
