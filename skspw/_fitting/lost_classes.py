"""The classes that a model has abandoned."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from .._losses import multinomial
from .._problem.predictions import unpredicted_shares
from .loop import Trained, train

_MANY_CLASSES, _MUCH_WEIGHT = 0.25, 0.2
"""Rare classes go unpredicted in many a good model, so it takes these shares of all."""


def abandoned_shares(trained: Trained) -> ndarray:
    """Each abandoned class's part of the training weight, and 0 for the others.

    Such a class is never predicted, and is either one of many, or was given up by a
    non-convex loss: a convex one does predict it.
    """
    task, solution = trained.task, trained.solution
    rows = task.problem.rows
    shares = unpredicted_shares(rows, solution.weights)
    is_many = np.count_nonzero(shares) >= max(2, _MANY_CLASSES * len(shares))
    if is_many and shares.sum() >= _MUCH_WEIGHT:
        return shares
    if solution.convex_start is None or not shares.any():
        return np.zeros_like(shares)
    start = solution.convex_start()
    never_had = unpredicted_shares(rows, start) > 0
    if shares[never_had].any():  # A start of a few steps can lack the rarest classes.
        loss = multinomial().binary() if task.problem.n_scores == 1 else multinomial()
        params = {**task.params, "verbose": 0}
        convex = train(replace(task, loss=loss, params=params, start=start, state=None))
        never_had &= unpredicted_shares(rows, convex.solution.weights) > 0
    return shares * ~never_had
