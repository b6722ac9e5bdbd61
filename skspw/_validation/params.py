"""Check the estimators' parameters."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, ParamSpec, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .._options import SOLVERS, solvers_that_are
from .rules import RULES

_P = ParamSpec("_P")

_COUNTERPARTS = {
    "C": "weight_decay=1 / C",
    "Cs": "weight_decays=[1 / C for C in Cs] in a search such as WeightDecayCV",
    "alphas": (
        "a search's weight_decays, which are LogisticRegressionCV's alphas, or twice "
        "RidgeClassifierCV's"
    ),
    "l1_ratios": "a LinearClassifierCV with a candidate for each l1_ratio",
    "alpha": (
        "weight_decay, which is LogisticRegression's alpha, SGDClassifier's alpha "
        "times the number of rows, or twice RidgeClassifier's alpha"
    ),
    "penalty": "l1_ratio, which is 0 for L2 and 1 for L1",
}


def check_parameters(classifier: Any) -> None:
    """Raise a ValueError that names the first bad parameter and its valid values."""
    params = vars(classifier)
    losses, elsewhere = classifier._LOSSES, classifier._LOSSES_ELSEWHERE
    loss = params["loss"]
    if isinstance(loss, str) and loss in elsewhere:
        raise ValueError(
            f"loss must be one of {list(losses)}; got {loss!r}. For that loss use "
            f"{elsewhere[loss]}."
        )
    for name, choices in (
        ("loss", list(losses)),
        ("solver", list(SOLVERS)),
        ("engine", ["auto", "torch"]),
    ):
        value = params[name]
        require(
            isinstance(value, str) and value in choices,
            name,
            value,
            f"one of {choices}",
        )

    for name, is_valid, expected in (
        (
            "weight_decay",
            lambda v: v is None or is_nonnegative(v),
            "None or a finite number >= 0",
        ),
        ("l1_ratio", lambda v: is_nonnegative(v) and v <= 1, "in [0, 1]"),
        ("group_lasso", _is_flag, "True or False"),
        ("tol", is_nonnegative, "a finite number >= 0"),
        ("learning_rate", _is_positive, "a finite number > 0"),
        ("q", lambda v: _is_positive(v) and v <= 1, "in (0, 1]"),
        ("max_iter", lambda v: v is None or is_count(v), "None or an integer >= 1"),
        ("lr_halving_epochs", is_count, "an integer >= 1"),
        ("batch_size", is_count, "an integer >= 1"),
        ("fit_intercept", _is_flag, "True or False"),
        ("warm_start", _is_flag, "True or False"),
        ("verbose", lambda v: _is_flag(v) or is_nonnegative(v), "an integer >= 0"),
        (
            "class_weight",
            _is_class_weight,
            "None, 'balanced' or a dict of finite weights >= 0",
        ),
        ("random_state", _is_seed, "None, an integer in [0, 2**32) or a RandomState"),
    ):
        if name in params:
            require(is_valid(params[name]), name, params[name], expected)

    _check_penalty(classifier)


def check_weight_decays(weight_decays: Any) -> np.ndarray | None:
    """Check a search's `weight_decays`, and return them as an array unless None."""
    if weight_decays is None:
        return None
    decays = np.asarray(weight_decays, dtype=object)
    is_valid = decays.ndim == 1 and len(decays) and all(map(is_nonnegative, decays))
    require(is_valid, "weight_decays", weight_decays, "a list of finite numbers >= 0")
    return decays.astype(np.float64)


def _check_penalty(classifier: Any) -> None:
    """Raise an error if the fit would ignore any part of the penalty."""
    solver, remedy = SOLVERS[classifier.solver], solvers_that_are("takes_l1")
    if classifier.l1_ratio and not solver.takes_l1:
        raise ValueError(
            f"solver={classifier.solver!r} needs l1_ratio=0; got "
            f"{classifier.l1_ratio!r}. For a sparse model use {remedy}."
        )
    for name in RULES:
        is_honoured = solver.takes_l1 if name == "feature_groups" else solver.minimises
        if getattr(classifier, name) is not None and not is_honoured:
            raise ValueError(
                f"solver={classifier.solver!r} cannot honour {name}. Use {remedy}."
            )
    if classifier.feature_groups is not None and not classifier.group_lasso:
        raise ValueError(
            "feature_groups needs group_lasso=True, which drops each group as a whole."
        )


def _refuse_foreign_names(estimator: Any, names: Iterable[str]) -> None:
    """Reject a parameter of scikit-learn's linear models, and name its equivalent."""
    for name in names:
        if name in _COUNTERPARTS:
            raise ValueError(
                f"Invalid parameter {name!r} for {type(estimator).__name__}. Use "
                f"{_COUNTERPARTS[name]}; see 'Coming from scikit-learn' in "
                "docs/migration.md."
            )


class ExplainsForeignNames(BaseEstimator):
    """Makes `set_params` suggest the equivalents of parameters such as `C`."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        Parameters
        ----------
        **params : dict

        Returns
        -------
        self
        """
        # A subclass may have a parameter of such a name.
        foreign = [name for name in params if name in _COUNTERPARTS]
        _refuse_foreign_names(self, (n for n in foreign if n not in self.get_params()))
        return super().set_params(**params)


def require(condition: object, name: str, value: Any, expected: str) -> None:
    if not condition:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def is_nonnegative(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _is_positive(value: Any) -> bool:
    return is_nonnegative(value) and value > 0


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(is_nonnegative, value.values()))
    return value is None or (isinstance(value, str) and value == "balanced")


def _is_seed(value: Any) -> bool:
    try:
        check_random_state(value)
    except ValueError:
        return False
    return True
