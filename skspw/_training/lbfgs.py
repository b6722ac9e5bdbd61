"""Fit with L-BFGS, at one weight decay or along a path of them."""

import math
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from .._engines import make_engine
from .._input.dataset import Dataset
from .._losses import Loss
from .._problem.gram import CURVATURE, estimate_gram
from .._problem.moments import column_moments
from .._solvers.lbfgs.linear import LinearObjective
from .._solvers.lbfgs.objective import Objective
from .._solvers.lbfgs.route import history_length, minimize
from .._solvers.lbfgs.span import SpanObjective, row_span
from .._solvers.solution import Status
from .capacity import check_capacity
from .common import Trained, abandoned_shares, for_classes, progress, torch_sandbox

_MAX_ITER = 5000
_COMPLAINTS = {
    Status.OUT_OF_ITERATIONS: (
        "L-BFGS reached max_iter={max_iter} before it converged. "
        "Raise max_iter, weight_decay or tol."
    ),
    Status.STALLED: (
        "The line search of L-BFGS failed short of the optimum. Use float64, raise "
        "weight_decay, or rescale extreme features and weights."
    ),
}


def train(
    data: Dataset,
    loss: Loss,
    params: dict[str, Any],
    path: Sequence[tuple[float, float]],
    start: ndarray | None,
) -> list[Trained]:
    """A model for each (weight_decay, tol) of `path`, each started from the last."""
    loss, n_scores = for_classes(loss, len(data.classes))
    fit_intercept = bool(params["fit_intercept"])
    max_iter = params["max_iter"] or _MAX_ITER
    with torch_sandbox() as threads:
        engine = make_engine(params["engine"], params["device"], data.X)
        rows = data.rows(n_scores, threads)
        check_capacity(rows.n_features, n_scores, n_copies=3)
        moments = column_moments(rows, fit_intercept)
        span = row_span(rows, moments) if start is None else None
        height = 2 * rows.n_rows if span else rows.n_features
        memory = history_length((height + 1) * n_scores, rows.n_values)
        check_capacity(
            rows.n_features, n_scores, (2 * memory + 10) * height / rows.n_features
        )
        gram = estimate_gram(rows, moments)

        models: list[Trained] = []
        point = abandoned = None
        for weight_decay, tol in path:
            problem = (rows, engine, loss, weight_decay, fit_intercept, moments)
            linear = LinearObjective(
                *problem, gram, gram.inverse(CURVATURE, weight_decay)
            )
            objective: Objective = SpanObjective(*problem, span) if span else linear
            if point is None and start is not None:
                point, abandoned = linear.to_point(start), abandoned_shares(rows, start)
            # A class that has been given up has no gradient to bring it back.
            warm = abandoned is not None and not (loss.warm_ups() and len(abandoned))
            with progress(params["verbose"], "lbfgs", None) as report:
                solution = minimize(
                    objective,
                    objective.origin(n_scores) if point is None else point,
                    warm=warm,
                    tol=tol,
                    max_iter=max_iter,
                    report=report,
                )
            point = solution.point
            weights = objective.to_weights(point, data.dtype)
            value, _ = linear(linear.to_point(weights))
            if not math.isfinite(value):
                raise ValueError(
                    f"The loss is too large for {rows.dtype}. Narrow the range of the "
                    "sample weights or of X, or choose a loss that grows more slowly."
                )
            abandoned = abandoned_shares(rows, weights)
            complaint = _COMPLAINTS.get(solution.status, "").format(max_iter=max_iter)
            models.append(
                Trained(weights, value, solution.history, abandoned, complaint)
            )
        return models
