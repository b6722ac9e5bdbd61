"""A fit at skspw's defaults, against peers that are held to the same quality."""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import peers
from objectives import objective
from scipy import sparse
from sklearn.base import clone
from timing import duration, side_by_side

from skspw import SurrogateLinearClassifier

COLUMNS = "skspw", "Its excess", "Fastest peer", "Its time", "Speed-up"
TIGHT = {"tol": 1e-7, "max_iter": 20_000}


class Race(NamedTuple):
    speed_up: float
    cells: list
    rival: object
    """At its loosest sufficient tolerance, or None if none finished in time."""


def ours(loss, weight_decay=1):
    return SurrogateLinearClassifier(loss, weight_decay=weight_decay)


def race(model, rivals, X, y, cap, best=None):
    """`best` is the lowest objective known."""
    value = partial(objective, model.loss, X=X, y=y, weight_decay=model.weight_decay)
    best = best or value(clone(model).set_params(**TIGHT).fit(X, y))
    goal = best * (1.01 if model.loss == "crammer_singer" else 1.001)
    name, rival, lowest = peers.fastest(rivals, X, y, value, goal, cap)
    times = fit_times(X, y, *([model] if rival is None else [model, rival]))
    bound, theirs = ("> ", cap) if rival is None else ("", times[1])
    ratio, excess = theirs / times[0], value(model) / min(best, lowest) - 1
    cells = [duration(times[0]), f"{excess:.2%}", name, bound + duration(theirs)]
    return Race(ratio, [*cells, f"{bound}{ratio:.2f}"], rival)


def race_liblinear(loss, X, y, cap):
    """liblinear penalises the intercept, which goes if that keeps it from the goal."""
    model = ours(loss)
    value = partial(objective, loss, X=X, y=y, weight_decay=1)
    best = value(clone(model).set_params(**TIGHT).fit(X, y))
    stack = sparse.hstack if sparse.issparse(X) else np.hstack
    penalised = clone(model).set_params(fit_intercept=False, **TIGHT)
    weights = penalised.fit(stack([X, np.ones((len(y), 1), X.dtype)]), y).coef_
    penalised.coef_, penalised.intercept_ = weights[:, :-1], weights[:, -1]
    if value(penalised) > best * (1.005 if loss == "crammer_singer" else 1.0005):
        model.fit_intercept, best = False, None

    rivals = peers.liblinear(loss, model.fit_intercept, is_binary=y.max() == 1)
    result = race(model, rivals, X, y, cap, best)
    result.cells.append("yes" if model.fit_intercept else "no")
    return result


def fit_times(X, y, *models, **options):
    return side_by_side(*(partial(model.fit, X, y) for model in models), **options)


def print_means(*columns):
    print("\nGeometric mean:", ", ".join(f"{geometric_mean(c):.2f}" for c in columns))
