"""The decay from which on a penalty with an L1 part keeps all weights at zero."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy.optimize import minimize

from .._losses import Loss
from .._penalties import ElasticNet, make_penalty
from .._problem import Problem
from .._rows.base import Block

_SMOOTHING = 0.01
"""The best intercept lies on a hinge's kink. Smoothing picks one of its slopes."""
_MARGIN = 1.001
"""A fit's intercept is not exactly the best one, and so neither is its gradient."""


def all_zero_decay(problem: Problem, loss: Loss, params: Mapping[str, Any]) -> float:
    """The smallest decay at which the best weights are zero. It is infinite for L2.

    For a hinge it is an upper bound, which is close as a rule. For a non-convex loss it
    holds of the convex start too.
    """
    penalty = make_penalty(params, 1.0)
    if not isinstance(penalty, ElasticNet):
        return math.inf
    loss = loss.binary() if problem.n_scores == 1 else loss
    (totals,) = problem.rows.sum(_class_totals, max(2, problem.n_scores))
    point = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    varies, pull = problem.moments.scatter.numpy() > 0, 0.0
    for each in [*loss.warm_ups(), loss.smoothed(_SMOOTHING) if loss.kinked else loss]:
        if problem.fit_intercept:
            point[-1] = _best_intercept(each, totals / totals.sum(), point[-1])
        _, gradient = problem.loss_and_gradient(each, point, problem.rows)
        pull = penalty.norms(gradient.numpy()[:-1][varies]).max(initial=pull)
    return _MARGIN * float(pull) / penalty.l1


def _class_totals(block: Block, n_classes: int) -> tuple[ndarray]:
    labels, weights = block.labels[block.index], block.sample_weight[block.index]
    return (np.bincount(labels, weights, n_classes).astype(np.float64),)


def _best_intercept(loss: Loss, shares: ndarray, start: ndarray) -> ndarray:
    """Without weights all rows of a class are alike, so one stands for them."""
    labels = torch.arange(len(shares))

    def value_and_gradient(intercept: ndarray) -> tuple[float, ndarray]:
        with torch.enable_grad():
            scores = torch.tensor(intercept, requires_grad=True)
            losses = loss(scores.expand(len(labels), -1), labels)
            value = losses @ torch.from_numpy(shares)
            return value.item(), torch.autograd.grad(value, scores)[0].numpy()

    options = {"ftol": 1e-14, "gtol": 1e-10, "maxiter": 200}
    return minimize(
        value_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    ).x
