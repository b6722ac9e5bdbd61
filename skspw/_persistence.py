"""What a pickle stores, and how earlier formats are migrated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator

from ._utils.names import describe
from ._utils.zero_rows import pack, unpack

FORMAT_VERSION = 4
"""The version of the pickle format. When the stored state changes, increment it, add a
step to `_MIGRATIONS`, and add test fixtures."""

_KEY = "_skspw_format"


class VersionedEstimator(BaseEstimator):
    """An estimator pickled with skspw's format version instead of scikit-learn's."""

    _own: Any = None
    """The objects that `partial_fit` may modify in place, as nothing shares them."""

    def __getstate__(self) -> dict[str, Any]:
        state = _map_weights(pack, self.__dict__)
        for name in "_own", "_softmax":
            state.pop(name, None)
        return state | {_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version} by a "
                f"newer skspw, but this version reads only formats up to "
                f"{FORMAT_VERSION}. Upgrade skspw."
            )
        state = _map_weights(unpack, state)
        state.pop(_KEY, None)
        for migrate in _MIGRATIONS[version - 1 :]:
            migrate(state)
        if "temperature_" in state:
            link = state["temperature_"], state["smoothing_"]
            state["_softmax"] = Softmax() if link == (1, 0) else TemperedSoftmax(*link)
        self.__dict__.update(state)

    def __copy__(self) -> Self:
        """Copy the attributes without `__getstate__`, which reads all the weights."""
        self.__dict__.pop("_own", None)
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _become(self, other: "VersionedEstimator") -> None:
        """Take on the state of a copy in one step, once its fit has succeeded.

        Attributes that callbacks have added in the meantime are kept.
        """
        added = {k: v for k, v in vars(self).items() if k != "feature_names_in_"}
        self.__dict__ = added | other.__dict__


class Softmax:
    """The link of a logistic model, from its linear scores to probabilities."""

    def log_odds(self, weights: ndarray) -> ndarray:
        return weights

    def log_probabilities(self, g: ndarray) -> ndarray:
        g = np.hstack([np.zeros_like(g), g]) if g.shape[1] == 1 else g
        # In float64, so that scores which differ do not tie.
        return log_softmax(self.log_odds(g.astype(np.float64)), axis=1)


@dataclass(frozen=True)
class TemperedSoftmax(Softmax):
    """The link of a `LinearClassifierCV` that was fitted by skspw 0.1."""

    temperature: float
    smoothing: float

    def log_odds(self, weights: ndarray) -> ndarray:
        return weights / self.temperature

    def log_probabilities(self, g: ndarray) -> ndarray:
        sharp = np.log1p(-self.smoothing) + super().log_probabilities(g)
        with np.errstate(divide="ignore"):
            return np.logaddexp(sharp, np.log(self.smoothing / sharp.shape[1]))


def _to_format_2(state: dict[str, Any]) -> None:
    """Format 2 adds `solver_`, and leaves out features whose weights are all zero."""
    if "coef_" in state:
        state["solver_"] = state["solver"]


def _to_format_3(state: dict[str, Any]) -> None:
    """Format 3 changes `partial_fit`'s state, and gives a blend its own `coef_`."""
    if "_adam_state" in state:  # `partial_fit` then continues as it does after `fit`.
        state["_adam_state"] = None
    if "candidates" in state:
        state["blend"] = "auto"
        if best := state.get("best_estimator_"):
            names = {"coef_", "intercept_", "classes_", "n_features_in_"}
            names |= {"feature_names_in_"} & vars(best).keys()
            state |= {name: getattr(best, name) for name in names}
            state["blend_weights_"] = {describe(best): 1.0}


def _to_format_4(state: dict[str, Any]) -> None:
    """Format 4 stores every parameter, and adds the warm-up of `nn.SurrogateLoss`."""
    later: dict[str, Any] = {"selection": "best"} if "estimator" in state else {}
    if "weight_decay" in state:
        rules = "penalty_factor", "lower_bounds", "upper_bounds", "feature_groups"
        later = {"l1_ratio": 0.0, "group_lasso": False, **dict.fromkeys(rules)}
    state |= later | state


_MIGRATIONS = _to_format_2, _to_format_3, _to_format_4
"""The functions that upgrade a state from one format to the next, in place."""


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
