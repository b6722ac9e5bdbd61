"""The models that `LinearClassifierCV` tries."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.base import clone

from .._base import BaseSurrogateClassifier
from .._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from .._validation.params import check_parameters, require
from .._validation.rules import given_bounds
from .._validation.y import class_factors
from .folds import Fold
from .grids import Grid, climbing_grid
from .members import ClosedForm, Iterative, Member

_MIN_TEXT_COLUMNS = 1000
"""Sparse rows this wide can all be fitted, so a robust loss has nothing to give up."""
_MAX_BALANCED_RATIO = 3
"""Classes count as balanced if the largest is at most this many times the smallest."""
_FOLD_TOL = 1e-2
"""It ranks the default members as well as the classifiers' default does."""
_FOLD_MAX_ITER = 50
"""A member that needs more is judged, and blended, as it then stands."""
_SHRINKAGES = Grid(np.logspace(3, -10, 14).tolist(), first=[4, 6, 13])
"""The last is tried too, as the signal may lie in the difference of two columns."""
_SMOOTHINGS = Grid([10, 3, 1, 0.3, 0.1, 0.03, 0.01], first=[3])


def default_members(
    whole: Fold, grid: Grid | None, class_weight: Any, extra: Sequence[Any]
) -> list[Member]:
    """List the members of a blend, in the order in which they are tuned.

    `whole` trains on all the rows. Each candidate is tried on any `grid` that is given,
    and the `extra` ones join the default ones.
    """
    from .. import _fit

    def linear(loss: str = "multinomial", **params: Any) -> Any:
        return SurrogateLinearClassifier(loss, class_weight=class_weight, **params)

    def child(
        classifier: Any, ratio: float, scales: Any = None, by: str = ""
    ) -> Member:
        return Iterative(
            describe(classifier) + (by and f", scaled by {by}"),
            classifier,
            None if scales else grid,
            scales,
            {"tol": _FOLD_TOL, "max_iter": _FOLD_MAX_ITER},
            parent=root,
            decay_ratio=ratio,
        )

    root, data = own_member(linear(), whole, grid, tol=_FOLD_TOL), whole.data
    direct: dict[str, tuple] = {}
    if data.rows.is_sparse and data.rows.n_features >= _MIN_TEXT_COLUMNS:
        bayes, scales = _fit.ComplementNaiveBayes, _fit.divergence_scales
        direct["complement naive Bayes"] = _SMOOTHINGS, bayes, bayes.coef
        losses = [child(linear("crammer_singer"), 10)]
        scaled = [
            child(linear(), 1, scales, "relevance"),
            child(linear("ova_squared_hinge"), 10, scales, "relevance"),
        ]
    else:
        if (spectral := _fit.Discriminants).are_affordable(data):
            direct["shrinkage LDA"] = _SHRINKAGES, spectral, spectral.lda
            direct["least squares"] = _SHRINKAGES, spectral, spectral.least_squares
        losses = [
            child(linear("generalized_cross_entropy", q=0.4), 0.3),
            child(linear("generalized_cross_entropy", q=0.9), 0.1),
            child(OvASharedPiecewiseClassifier("hinge", class_weight=class_weight), 3),
        ]
        scaled = [
            child(linear(), 1, _fit.fisher_scales, "relevance"),
            child(linear(), 1, _fit.adaptive_scales, "its weights"),
        ]
    return [
        *(ClosedForm(name, root.classifier, *how) for name, how in direct.items()),
        root,
        *losses,
        *(child(classifier, 1) for classifier in extra),
        *(scaled if data.is_in_memory else []),  # Each copies the rows of a fold.
    ]


def own_member(
    classifier: Any, whole: Fold, grid: Grid | None, **shortcuts: Any
) -> Member:
    """Make a member that starts from no other, on the `grid` or one for the data."""
    grid = grid or climbing_grid(classifier, whole.training_data(classifier))
    return Iterative(describe(classifier), classifier, grid, shortcuts=shortcuts)


def reweighted_candidates(classes: ndarray, totals: ndarray) -> list[Any]:
    """List classifiers that favour the rare classes, if there are any.

    Recall gains most from balanced classes, and F1 from going half way there.
    """
    if not (_MAX_BALANCED_RATIO * totals[totals > 0] < totals.max()).any():
        return []
    factors = np.sqrt(class_factors("balanced", classes, totals))
    half_way = dict(zip(classes.tolist(), factors.tolist(), strict=True))
    return [SurrogateLinearClassifier(class_weight=w) for w in (half_way, "balanced")]


def check_candidates(candidates: Any) -> list[Any]:
    """Check a user's candidates, and give clones of them."""
    is_valid = (
        isinstance(candidates, list | tuple)
        and len(candidates) > 0
        and all(isinstance(each, BaseSurrogateClassifier) for each in candidates)
    )
    require(is_valid, "candidates", candidates, "None or a list of skspw classifiers")
    for candidate in candidates:
        check_parameters(candidate)
        if not given_bounds(candidate).are_signs:
            raise ValueError(
                "LinearClassifierCV rescales its candidates to log odds, so it keeps "
                "only bounds of 0, which are signs. For others use WeightDecayCV."
            )
    return [clone(candidate) for candidate in candidates]


def describe(candidate: Any) -> str:
    """Name a classifier by its loss, and its other parameters that are set."""
    defaults = type(candidate)().get_params()
    changed = [
        f"{name}={_brief(value)}"
        for name, value in candidate.get_params().items()
        if name not in ("loss", "weight_decay")
        and not _is_default(value, defaults[name])
    ]
    is_shared = isinstance(candidate, OvASharedPiecewiseClassifier)
    return ", ".join([is_shared * "shared " + candidate.loss, *changed])


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{…}"
    return (
        "[…]"
        if isinstance(value, Sized) and not isinstance(value, str)
        else repr(value)
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)
