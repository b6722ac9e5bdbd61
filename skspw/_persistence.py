"""The format version that every pickle records."""

from typing import Any

from sklearn.base import BaseEstimator

FORMAT_VERSION = 1
"""Raise it when stored state changes, migrate in `__setstate__`, and add fixtures."""

_KEY = "_skspw_format"


class VersionedEstimator(BaseEstimator):
    """Stores its attributes with skspw's format version in place of scikit-learn's."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version} by a "
                f"newer skspw, and this one reads formats up to {FORMAT_VERSION}. "
                "Upgrade skspw."
            )
        self.__dict__.update(
            {name: value for name, value in state.items() if name != _KEY}
        )

    def _become(self, other: "VersionedEstimator") -> None:
        """Take on the state of a copy in one step, once its fit has succeeded."""
        self.__dict__ = other.__dict__
