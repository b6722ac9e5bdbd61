"""Weight decays that follow from the data: the default, and the top of an L1 path."""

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
"""The ‖x‖² / decay that a loss needs to keep rare classes. A hinge has its full slope
up to the margin, a smooth loss slackens early, and a bounded one slackens both ways."""
_SMALL_VARIANCE = 0.3
"""A column with values in [0, 1], such as tf-idf or one-hot, has at most 0.25."""
_SMOOTHING = 0.01
"""The best intercept lies on a hinge's kink. Smoothing picks one of its slopes."""
_MARGIN = 1.001
"""A fit's intercept is not exactly the best one, and so neither is its gradient."""
_NULL_TOL = 1e-10
"""It fits the free features closely enough for that margin."""


def default_decay(data: TrainingData, loss: Loss, options: SolverOptions) -> float:
    """Return the solver's usual decay, or less if the loss would give up classes there.

    A non-convex loss does so where a row is too small to move its own score far: in
    tf-idf, in embeddings of unit length, in tiny units, or under tiny weights.
    """
    usual = options.info.weight_decay
    if loss.convex or not options.info.minimises:
        return usual
    with data.problem(options) as problem:
        stats = problem.stats
    variances = np.minimum(stats.scatter[stats.scatter > 0] / stats.total_weight, 1)
    if not len(variances):
        return usual
    # Standardised or raw columns beside text must not hide how small the rest of a row
    # is. They are barely penalised at either decay.
    is_small = variances < _SMALL_VARIANCE
    if is_small.mean() > 0.5:
        variances = variances[is_small]
    size = variances.sum() * min(1, stats.total_weight / problem.rows.n_rows)
    # Counting no more than the columns leaves standardised ones at the usual decay.
    decay = size / min(_needed_q_ii(loss), len(variances))
    # Two digits come out the same in any precision and format.
    return min(usual, float(f"{decay:.1e}"))


def _needed_q_ii(loss: Loss) -> int:
    if not loss.margin.convex:
        return _BOUNDED_Q_II
    return _HINGE_Q_II if loss.margin.vanishes else _SMOOTH_Q_II


def all_zero_decay(
    data: TrainingData, loss: Loss, penalty: Penalty, options: SolverOptions
) -> float:
    """Find the smallest decay at which a penalty of this kind keeps its weights at 0.

    This is the λ_max of a lasso path, and is infinite for L2. Free features are fitted
    first. For a hinge it is an upper bound, which is close as a rule. A non-convex loss
    gets an estimate, which is no lower than that of its convex start.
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
    return _MARGIN * largest


def _pinned(penalty: Penalty, data: TrainingData) -> Penalty | None:
    """Pin all but the free weights nearest to 0, unless that leaves only zeros."""
    is_free, rules = penalty.are_free(data.rows.n_features), penalty.rules
    if not (is_free.any() or (rules.bounds and rules.bounds.exclude_zero.any())):
        return None
    bounds = rules.pinning(~is_free, data.n_scores)
    return Penalty(0.0, FeatureRules(bounds=bounds))
