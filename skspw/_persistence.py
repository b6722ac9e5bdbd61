"""What a pickle stores, and how earlier formats are read.

Format 2 adds `solver_`, and leaves out the features whose weights are all zero. It may
lack `l1_ratio` and `group_lasso`. In format 3, `_adam_state` holds the sums of
`partial_fit` in place of AdamW's moments, and `LinearClassifierCV` has weights of its
own, apart from those of its best classifier. The classifiers gain factors, bounds and
groups, and `WeightDecayCV` its `selection`. In format 4, `nn.SurrogateLoss` gains
`warmup_steps` and the buffer `warmup_count`.
"""

from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator

from ._utils.zero_rows import pack, unpack

FORMAT_VERSION = 4
"""Raise it when stored state changes, migrate in `__setstate__`, and add fixtures."""

_KEY = "_skspw_format"
_LATER_PARAMETERS = {
    "l1_ratio": 0.0,
    "group_lasso": False,
    "penalty_factor": None,
    "lower_bounds": None,
    "upper_bounds": None,
    "feature_groups": None,
}
"""The defaults of what an older classifier may lack."""


class VersionedEstimator(BaseEstimator):
    """Stores its attributes with skspw's format version in place of scikit-learn's."""

    _own: Any = None
    """What `partial_fit` may change in place, since no copy or file shares it."""

    def __getstate__(self) -> dict[str, Any]:
        state = _map_weights(pack, self.__dict__)
        state.pop("_own", None)
        return state | {_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = stored_version(state)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version} by a "
                f"newer skspw, and this one reads formats up to {FORMAT_VERSION}. "
                "Upgrade skspw."
            )
        state = {name: value for name, value in state.items() if name != _KEY}
        if version < 2 and "coef_" in state:
            state["solver_"] = state["solver"]
        if "weight_decay" in state:  # A classifier, fitted or not.
            state = _LATER_PARAMETERS | state
        if version < 3 and "_adam_state" in state:  # A stream goes on as from a fit.
            state["_adam_state"] = None
        self.__dict__.update(_map_weights(unpack, state))

    def __copy__(self) -> Self:
        """Copy the attributes without `__getstate__`, which reads all the weights."""
        self.__dict__.pop("_own", None)
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _become(self, other: "VersionedEstimator") -> None:
        """Take on the state of a copy in one step, once its fit has succeeded.

        What callbacks have added meanwhile stays.
        """
        added = {k: v for k, v in vars(self).items() if k != "feature_names_in_"}
        self.__dict__ = added | other.__dict__


def stored_version(state: dict[str, Any]) -> int:
    """Give the format of a pickle's state."""
    return state.get(_KEY, FORMAT_VERSION)


def _map_weights(
    function: Callable[[Any, int], Any], state: dict[str, Any]
) -> dict[str, Any]:
    """Copy a state, with `function` applied to each matrix and its feature axis."""
    state = dict(state)
    if "coef_" in state:
        state["coef_"] = function(state["coef_"], 1)
    if adam := state.get("_adam_state"):
        state["_adam_state"] = {name: function(adam[name], 0) for name in adam}
    return state
