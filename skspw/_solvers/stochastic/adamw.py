"""AdamW on shuffled mini-batches, the training procedure of Zhang and Agarwal's paper.

Problem
    The weighted mean loss of the scores X W + b. The objective has no penalty.
Update
    `torch.optim.AdamW`'s, on a coef of shape (n_features + 1, n_scores). The decay is
    decoupled: each step multiplies the coef by 1 - rate · weight_decay. The rate halves
    every `lr_halving_epochs`.
Stop
    After `max_iter` epochs.
Source
    Loshchilov and Hutter (2019), Decoupled weight decay regularization.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch.optim.adamw import adamw

from ..._losses import Loss
from ..._problem import Problem
from ..._problem.memory import check_capacity
from ..protocol import Iterate, Solution, Status, Task
from . import generator_for

_DEFAULTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


class MeanLoss:
    """The weighted mean loss, as a function of a coef on the uncentred X."""

    def __init__(self, problem: Problem, loss: Loss) -> None:
        self._problem, self._block, self._loss = problem, problem.block, loss
        self._mean_weight = float(self._block.sample_weight[self._block.index].mean())
        self._center = np.zeros(problem.rows.n_features, problem.rows.dtype)

    def __call__(self, coef: ndarray, batch: ndarray) -> tuple[float, ndarray]:
        """Estimate the value and the gradient from a batch, without bias."""
        value, gradient = self._problem.engine.loss_and_gradient(
            self._block.take(batch), self._loss, coef, self._center
        )
        gradient *= 1 / (len(batch) * self._mean_weight)
        if not self._problem.fit_intercept:
            gradient[-1] = 0
        return value / (len(batch) * self._mean_weight), gradient

    def value(self, coef: ndarray) -> float:
        """Compute the mean loss over all the rows."""
        (total,) = self._problem.engine.loss(
            self._block, self._loss, coef, self._center
        )
        return total / (len(self._block.index) * self._mean_weight)


def solve(task: Task) -> Iterator[Iterate]:
    """Yield an iterate after each of `max_iter` epochs."""
    problem, options = task.problem, task.options
    check_capacity(problem.rows.n_features, problem.n_scores, n_copies=7)
    generator = generator_for(options.random_state)
    objective, coef = MeanLoss(problem, task.loss), _first_coef(task, generator)
    weights = torch.from_numpy(coef)
    # Use the function behind `torch.optim.AdamW`, as the class takes seconds to load.
    update = partial(
        adamw,
        params=[weights],
        exp_avgs=[torch.zeros_like(weights)],
        exp_avg_sqs=[torch.zeros_like(weights)],
        max_exp_avg_sqs=[],
        state_steps=[weights.new_zeros((), dtype=torch.float32)],
        weight_decay=task.penalty.weight_decay,
        **_DEFAULTS,
    )

    def solution() -> Solution:
        return Solution(coef.astype(problem.model_dtype), objective.value(coef))

    for epoch in range(options.max_iter):
        rate = options.learning_rate * 0.5 ** (epoch // options.lr_halving_epochs)
        order, mean = generator.permutation(problem.block.index), 0.0
        for start in range(0, len(order), options.batch_size):
            batch = order[start : start + options.batch_size]
            value, gradient = objective(coef, batch)
            mean += value * len(batch) / len(order)
            update(grads=[torch.from_numpy(gradient)], lr=rate)
        if not (math.isfinite(mean) and np.isfinite(coef).all()):
            raise ValueError(
                f"solver='adamw' diverged in epoch {epoch + 1}. Standardise X, "
                "lower learning_rate or weight_decay, or use solver='lbfgs'."
            )
        is_last = epoch + 1 == options.max_iter
        status = Status.FINISHED if is_last else Status.RUNNING
        yield Iterate(mean, status, solution, "adamw")


def _first_coef(task: Task, generator: np.random.Generator) -> ndarray:
    problem, start = task.problem, task.start
    if start is None:  # As `torch.nn.Linear` does.
        width = problem.rows.n_features
        start = generator.uniform(-1, 1, (width + 1, problem.n_scores)) / np.sqrt(width)
    coef = np.array(start, problem.rows.dtype, order="C")
    coef[-1] *= problem.fit_intercept
    return coef
