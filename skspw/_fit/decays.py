"""Data-dependent weight decays: the default, and the largest of an L1 path."""

import math
from dataclasses import replace

import numpy as np

from .._losses import Loss
from .._options import SolverOptions
from .._penalties import FeatureRules, Penalty
from .._problem.null_model import NullModel
from .._solvers.proximal.grouping import Grouping
from .data import TrainingData
from .loop import fit_linear

_HINGE_Q_II, _SMOOTH_Q_II, _BOUNDED_Q_II = 1, 30, 100
"""The ratio ‖x‖² / decay that each kind of loss needs to keep predicting rare classes.
A hinge has its full derivative up to the margin. A smooth loss's derivative shrinks
earlier, and a bounded loss's also shrinks for badly misclassified rows."""
_SMALL_VARIANCE = 0.3
"""The variance below which a column counts as small. A column with values in [0, 1],
such as tf-idf or one-hot, has a variance of at most 0.25."""
_SMOOTHING = 0.01
"""The smoothing of a hinge. It picks a subgradient at the best intercept, a kink."""
_SAFETY_FACTOR = 1.001
"""A safety factor on the decay, as the intercept and its gradient are inexact."""
_NULL_TOL = 1e-10
"""The tolerance for fitting unpenalised features, tight enough for that factor."""


def default_decay(data: TrainingData, loss: Loss, options: SolverOptions) -> float:
    """Return the solver's usual decay, or less if the loss would abandon classes.

    A non-convex loss does so if the rows are too small to move their own scores much,
    as with tf-idf, unit-norm embeddings, tiny units or tiny sample weights.
    """
    usual = options.info.weight_decay
    if loss.convex or not options.info.minimises:
        return usual
    with data.problem(options) as problem:
        stats = problem.stats
    variances = np.minimum(stats.scatter[stats.scatter > 0] / stats.total_weight, 1)
    if not len(variances):
        return usual
    # If most columns are small, as in text, ignore the larger ones. They would hide how
    # small the others are, and are barely penalised at either decay.
    is_small = variances < _SMALL_VARIANCE
    if is_small.mean() > 0.5:
        variances = variances[is_small]
    size = variances.sum() * min(1, stats.total_weight / problem.rows.n_rows)
    # Dividing by at most the number of columns keeps the usual decay if standardised.
    decay = size / min(_needed_q_ii(loss), len(variances))
    # Round to two digits, so the result does not depend on X's dtype or format.
    return min(usual, float(f"{decay:.1e}"))


def _needed_q_ii(loss: Loss) -> int:
    if not loss.margin.convex:
        return _BOUNDED_Q_II
    return _HINGE_Q_II if loss.margin.vanishes else _SMOOTH_Q_II


def all_zero_decay(
    data: TrainingData, loss: Loss, penalty: Penalty, options: SolverOptions
) -> float:
    """Return the smallest decay at which all penalised weights are zero.

    This is the λ_max of a lasso path, and is infinite for L2. Unpenalised features are
    fitted first. For a hinge it is an upper bound, which is usually tight. For a
    non-convex loss it is an estimate, no lower than the value for its convex start.
    """
    if not penalty.l1_ratio:
        return math.inf
    loss = loss.binary() if data.n_scores == 1 else loss
    smoothed = loss.smoothed(_SMOOTHING) if loss.kinked else loss
    point, largest = np.zeros((data.rows.n_features + 1, data.n_scores)), 0.0
    pinned = _pinned(penalty, data)
    for each in [*loss.convex_starts(), smoothed]:
        if pinned is not None:
            exact = replace(options, tol=_NULL_TOL, verbose=0)
            coef = fit_linear(data, each, pinned, exact).coef
        with data.problem(options) as problem:
            if pinned is not None:
                point = problem.to_point(coef)
            elif problem.fit_intercept:
                null = NullModel(data.rows, data.n_scores)
                point[-1] = null.best_intercept(each, point[-1])
            _, gradient = problem.loss_and_gradient(each, point, problem.rows)
            largest = max(largest, Grouping(problem, penalty).entry_decay(gradient))
    return _SAFETY_FACTOR * largest


def _pinned(penalty: Penalty, data: TrainingData) -> Penalty | None:
    """Return a penalty that fixes penalised weights as near 0 as their bounds allow.

    Return None if all weights would then be zero.
    """
    is_free, rules = penalty.are_free(data.rows.n_features), penalty.rules
    if not (is_free.any() or (rules.bounds and rules.bounds.exclude_zero.any())):
        return None
    bounds = rules.pinning(~is_free, data.n_scores)
    return Penalty(0.0, FeatureRules(bounds=bounds))
