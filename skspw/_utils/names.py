"""A short name for a classifier, for reports and plots."""

from collections.abc import Mapping, Sized
from typing import Any


def describe(classifier: Any) -> str:
    """Name a classifier by its loss and non-default parameters, except weight_decay."""
    defaults = type(classifier)().get_params()
    changed = [
        f"{name}={_brief(value)}"
        for name, value in classifier.get_params().items()
        if name not in ("loss", "weight_decay")
        and not _is_default(value, defaults[name])
    ]
    return ", ".join([classifier._LOSS_PREFIX + classifier.loss, *changed])


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{…}"
    is_long = isinstance(value, Sized) and not isinstance(value, str)
    return "[…]" if is_long else repr(value)


def _is_default(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)
