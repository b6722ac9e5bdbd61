"""The kernel members: three kernels, each under the multinomial loss and the hinge."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scipy import sparse

from ..._classifiers import OvASharedPiecewiseClassifier
from ..._fit import TrainingData
from ..._search.strategy.folds import Fold
from ..._search.strategy.members import Member
from .. import bases
from .additive import AdditiveMembers
from .nystroem import KernelMaker, Nystroem, Rows, coordinates_of
from .search import TableSearch

_ROUGH = {"max_gap": 0.02, "max_iter": 8, "solver": "dual"}
"""Loose solver options. A few dual sweeps predict as well as the optimum does."""
_FIRST_DECAY, _LEAST_DECAY, _STEP = 0.008, 0.001, 6
_HINGE_RATIO = 15
"""The typical ratio of the hinge's best decay to that of the multinomial loss."""
_MAX_OVERLAP = 0.8
"""The largest Brier score at which the hinge is tried, as a fraction of the score of
the class frequencies. Above it, the classes overlap so much that a hinge is slow to fit
and gets no weight in the blend."""
_CURVE_DEPTH = 5
"""The maximum depth of the multiscale basis in the second kernel's coordinates."""
_EASY_PRIORITY = 0.1
"""The approximate chance that a row with no error becomes a centre, relative to that of
an average row."""


def kernel_members(
    search: TableSearch, additive: AdditiveMembers, maker: KernelMaker
) -> list[Member]:
    """Return the kernel members. Some are tuned only if an earlier one helps.

    The kernel with the learnt metric follows oblique boundaries. The kernel of the
    curves behaves much like a forest, and the Gaussian one suits pixels and sensors.
    """
    encoding = additive.encoding
    lines, ranges = (
        coordinates_of(encoding, b) for b in (bases.line, bases.unit_range)
    )

    def curves(fold: Fold) -> sparse.csr_array:
        basis = partial(bases.multiscale, depth=min(additive.depth, _CURVE_DEPTH))
        return coordinates_of(
            encoding, basis, additive.relevance(fold, additive.last) ** 0.5
        )

    def fit(
        name: str, basis: Callable, fold: Fold, data: TrainingData, **options: Any
    ) -> Nystroem:
        X, labels, weights, index = data.block
        # The time is quadratic in the number of centres. Extra centres help only in the
        # final fit, and only if the folds chose a weak decay, which indicates low
        # noise.
        [own] = (member for member in members if member.name == name)
        is_final = not len(fold.split.test)
        grows = is_final and own.best.weight_decay <= grid.first[0]
        n_centers = maker.n_centers(len(index), grows)
        if len(index) > n_centers:  # Favour rows that the additive model gets wrong.
            errors = abs(additive.residuals(fold, data, len(index) + 1)[1]).sum(1)
            options["priorities"] = errors + (_EASY_PRIORITY * errors.mean() or 1.0)
        rows = Rows(X[index], labels[index], weights[index])
        return maker.fit(encoding, basis(fold), rows, n_centers, **options)

    kernels: dict[str, tuple[Callable, dict[str, Any]]] = {
        "kernel of a learnt metric": (lambda fold: lines, {"learns_metric": True}),
        "kernel of the curves": (curves, {}),
        "Gaussian kernel": (lambda fold: ranges, {"is_gaussian": True}),
    }
    hinge = OvASharedPiecewiseClassifier("hinge", class_weight=search.class_weight)
    grid, members = search.grid(_FIRST_DECAY, _LEAST_DECAY, _STEP), list[Member]()
    for name, (basis, options) in kernels.items():
        features = partial(fit, name, basis, **options)
        logistic = Member(name, additive.classifier, grid, features, _ROUGH)
        if options.get("is_gaussian"):
            logistic.is_promising = partial(search.gains_from, list(members))
        shared = Member(
            f"{name}, shared hinge", hinge, None, features, _ROUGH, logistic
        )
        shared.decay_ratio = _HINGE_RATIO
        shared.is_promising = partial(_suits_a_hinge, search, logistic)
        members += logistic, shared
    return members


def _suits_a_hinge(search: TableSearch, logistic: Member) -> bool:
    limit = _MAX_OVERLAP * search.out_of_fold.null_brier_score
    return search.gains_from([logistic]) and logistic.best.loss < limit
