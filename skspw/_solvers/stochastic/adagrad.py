"""One pass of `partial_fit`: AdaGrad, with steps capped by Polyak's rule.

Problem
    The weighted loss of each mini-batch in turn. The objective has no penalty.
Update
    With g the batch's gradient in a coef of shape (n_features + 1, n_scores),

        G ← β G + g²,   d = η g / √(G + ε),   coef ← (1 - decay) coef - t d.

    β < 1 forgets slowly, as in RMSProp, so that the model can follow a drifting stream.
    The cap t = min(1, 1.5 loss / gᵀd) is the stochastic Polyak step. It avoids tuning
    the rate for each loss and n_features. docs/solvers.md gives η, ε and the decay.

    A step skips the columns that are zero in its batch. So dense and sparse X give the
    same result, and the cost of a sparse step depends only on its number of non-zeros.
Stop
    After one pass.
Sources
    Duchi, Hazan and Singer (2011), for AdaGrad. Loizou, Vaswani, Laradji and
    Lacoste-Julien (2020), for the stochastic Polyak step.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..._engines import Engine, on_host
from ..._losses import Loss, SharedPiecewise
from ..._losses.margins import Logistic, Squared
from ..._problem.memory import check_capacity
from ..._utils.scores import best_class
from ..protocol import Solution, Task
from . import generator_for
from .stream import Batch, Tally, batches, mean_squares

_MEMORY = 0.999
"""β for a full batch: the decay rate of the sums of squares, as in AdamW."""
_FIRST_STEP = 670.0
"""How far one row can move a score through unseen columns, at `learning_rate=1`."""
_BASE_RATE = 150.0
"""AdaGrad's rate for the logistic loss on unit-norm rows, at `learning_rate=1`."""
_OVERSHOOT = 1.5
"""The largest decrease that a step may predict, as a multiple of the loss. At 1 the
hinge losses learn slowly on text, and at 2 the steps oscillate on embeddings."""
_FIRST_BATCH, _GROWTH = 4, 32
"""A batch has _FIRST_BATCH + n_seen // _GROWTH rows, up to `batch_size`. With full
batches from the start, a short stream would be over in a few steps."""
_CONVEX_ROWS = 300
"""The number of initial rows of each class that are trained with a convex loss. A
non-convex loss has almost no gradient for a class whose scores are far behind."""
_PRESUMED_MISTAKES = 16_000
"""The number of mistakes credited to the sum of squares of a weight that `partial_fit`
did not train, so that the first steps do not undo it. A long stream remembers about
this many."""


def one_pass(task: Task) -> tuple[Solution, float]:
    """Return the model after one pass from the start or zero, and the mean loss."""
    problem, options, saved = task.problem, task.options, task.state or {}
    block, dtype = problem.block, problem.rows.dtype
    check_capacity(problem.rows.n_features, problem.n_scores, n_copies=7)
    tally = Tally.resumed(saved, max(2, problem.n_scores))
    order = generator_for(options.random_state, tally.n_rows).permutation(block.index)
    # Use the whole stream's mean: with this call's, a single row's weight would cancel.
    mean_weight = tally.mean_weight_with(block.sample_weight[order])
    block = block._replace(sample_weight=block.sample_weight / mean_weight)
    sizes = _sizes(tally.n_rows, options.batch_size)

    with np.errstate(all="ignore"):  # Divergence is reported below.
        steps, total = _Steps(task, tally, mean_weight), 0.0
        for batch in batches(block.take(order), sizes, dtype):
            total += steps.take(batch)
        center = np.zeros(problem.rows.n_features, dtype)
        (value,) = steps.engine.loss(block, task.loss, steps.coef, center)
        rounded = steps.coef.astype(problem.model_dtype, copy=False)

    state = {"squares": steps.squares} | tally.as_state()
    if not all(np.isfinite(a).all() for a in (total, value, rounded, *state.values())):
        raise ValueError(
            "partial_fit diverged. Look for huge values in X, or lower learning_rate "
            "or weight_decay."
        )
    total_weight = float(block.sample_weight.sum())
    return Solution(rounded, value / total_weight, state=state), total / total_weight


def _base_rate(loss: Loss) -> float:
    """Return AdaGrad's rate for a loss. A higher curvature gives a lower rate."""
    curvature = loss.margin.max_curvature / Logistic.max_curvature
    # The squared loss also has a gradient on correct rows, which adds noise.
    is_noisy = isinstance(loss.margin, Squared)
    return _BASE_RATE / (curvature if is_noisy else math.sqrt(curvature))


def _sizes(n_seen: int, batch_size: int) -> Iterator[int]:
    while True:
        yield (size := min(batch_size, _FIRST_BATCH + n_seen // _GROWTH))
        n_seen += size


def _convex_start(loss: Loss) -> Loss | None:
    """Return the convex loss for a class's first rows, or None if `loss` is convex."""
    if isinstance(loss, SharedPiecewise) and loss.margin.kinked:
        # The sum over all rivals, which `fit` starts from, learns less in one pass.
        return replace(loss, share=0.0).smoothed(0.5)
    return next(iter(loss.convex_starts()), None)


class _Steps:
    """Updates a tally, and its own copies of the weights and their sums of squares."""

    def __init__(self, task: Task, tally: Tally, mean_weight: float) -> None:
        problem, start, saved = task.problem, task.start, task.state or {}
        self._task, self._tally, self._mean_weight = task, tally, mean_weight
        self._convex_start = _convex_start(task.loss)
        # A sparse step updates too few weights to be worth a transfer to a device.
        is_sparse = problem.rows.is_sparse
        self.engine: Engine = on_host(problem.engine) if is_sparse else problem.engine

        shape = problem.rows.n_features + 1, problem.n_scores
        self.coef = np.zeros(shape, problem.rows.dtype)
        self.squares = np.zeros(shape)
        self.coef[:] = 0 if start is None else start
        self.squares[:] = saved.get("squares", 0)
        is_inherited = (self.squares == 0) & (self.coef != 0)
        if is_inherited.any():
            presumed = _PRESUMED_MISTAKES * mean_squares(problem.block)
            np.copyto(self.squares, presumed[:, None], where=is_inherited)

    def take(self, batch: Batch) -> float:
        """Take a step on a batch, and return its weighted loss before the step."""
        options, tally = self._task.options, self._tally
        coef, squares = self.coef[batch.columns], self.squares[batch.columns]
        value, gradient = self._loss_and_gradient(batch, coef)
        is_wrong = best_class(batch.X @ coef[:-1] + coef[-1]) != batch.labels
        row_weights = self._mean_weight * batch.sample_weight
        tally.add(batch.labels, row_weights, is_wrong, batch.total_length)

        portion = batch.is_used * (len(batch.labels) / options.batch_size)
        step_scale, rate = tally.step_scale(), options.learning_rate
        squares *= _MEMORY**portion
        squares += np.square(gradient, dtype=float)
        move = self._move(gradient, squares, step_scale)
        fall = rate * np.vdot(move, gradient)
        move *= rate * min(1, _OVERSHOOT * value / fall) if fall else 0
        coef *= 1 - rate * step_scale * self._task.penalty.weight_decay * portion
        coef -= move
        self.coef[batch.columns], self.squares[batch.columns] = coef, squares
        return value

    def _move(self, gradient: ndarray, squares: ndarray, step_scale: float) -> ndarray:
        """Compute AdaGrad's step at a learning rate of 1."""
        base_rate = _base_rate(self._task.loss)
        # The intercept is a feature of constant value 1, and is in every step.
        length, epsilon = self._tally.mean_length or 1.0, (base_rate / _FIRST_STEP) ** 2
        root = squares + epsilon / step_scale * length * length
        root[-1] = squares[-1] + 1
        move = np.divide(gradient, np.sqrt(root, out=root), out=root)
        move[:-1] *= base_rate * math.sqrt(step_scale) / length
        move[-1] *= base_rate * math.sqrt(step_scale) * self._task.problem.fit_intercept
        return move

    def _loss_and_gradient(self, batch: Batch, coef: ndarray) -> tuple[float, ndarray]:
        center = np.zeros_like(coef[:-1, 0])
        terms = [
            self.engine.loss_and_gradient(batch.block.take(index), loss, coef, center)
            for loss, index in self._losses(batch)
            if len(index)
        ]
        value, gradient = terms[0]
        for more_value, more_gradient in terms[1:]:
            value += more_value
            gradient += more_gradient
        return value, gradient

    def _losses(self, batch: Batch) -> list[tuple[Loss, ndarray]]:
        """List each loss in use, with the rows that it applies to."""
        index = batch.block.index
        if self._convex_start is None:
            return [(self._task.loss, index)]
        is_new = self._tally.class_rows[batch.labels] < _CONVEX_ROWS
        return [(self._convex_start, index[is_new]), (self._task.loss, index[~is_new])]
