"""One pass of `partial_fit` over wide sparse rows, at the cost of their values.

A step moves only the weights of the columns in its mini-batch. So there is no
momentum, which would move the others, and a column's second moment and decay advance
only when it is seen. That moment is not corrected for its start at zero: a rare word
takes long steps at first, as in AdaGrad, and they shorten as evidence gathers.

It runs on the CPU on any device: sending a step's weights costs more than the step.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from .._engines import on_host
from .._rows.base import Block
from .batches import WeightSeen
from .protocol import Iterate, Solution, Status, Task

_BETA2, _EPSILON = 0.999, 1e-8
"""Those of AdamW, whose second moments this can take over and hand back."""
_BOOST = 3.0
"""On short texts 2 to 4 do alike. At 1 the shared losses abandon most classes."""
_PRESUMED_MISTAKES = 32
"""What a weight from another solver is taken to have seen. With no moment at all, the
slightest gradient would move it by a full first step, and spoil the model."""


class _Batch(NamedTuple):
    block: Block
    """Its rows, on the columns that they use."""
    weight_rows: ndarray
    """Those columns, and then the intercept."""
    mean_square: float
    """Of the length of a row."""


def solve(task: Task, generator: np.random.Generator) -> Iterator[Iterate]:
    """The one iterate. Without a start the weights begin at zero, to stay sparse."""
    problem, params, saved = task.problem, task.params, task.state or {}
    block, engine = problem.block, on_host(problem.engine)
    shape = block.X.shape[1] + 1, problem.n_scores
    weights, moments = _copy(task.start, shape), _copy(saved.get("exp_avg_sq"), shape)
    weights[-1] *= problem.fit_intercept
    is_inherited = (moments == 0) & (weights != 0)
    if is_inherited.any():
        moments[is_inherited] = _presumed_moment(block, params["batch_size"])
    step, rate = int(saved.get("step", 0)), params["learning_rate"]
    total_weight = float(block.sample_weight.sum())
    seen = WeightSeen.after(block, saved)
    # A short last batch is scaled like the others. Its own mean would inflate the
    # moments of its columns, and hold them back for thousands of steps.
    batch_weight = params["batch_size"] * seen.mean_weight
    no_center = np.zeros(0)

    total_loss = 0.0
    with np.errstate(all="ignore"):  # Divergence is reported below.
        for batch in _batches(block, params["batch_size"], generator):
            step += 1
            part = weights.take(batch.weight_rows, axis=0)
            value, slope = engine.loss_and_gradient(
                batch.block, task.loss, torch.from_numpy(part), no_center
            )
            total_loss += value
            gradient = slope.numpy()
            gradient /= batch_weight

            move = _normalise(gradient, moments, batch.weight_rows)
            # Long rows add up many moves. The intercept is in every step, as in AdamW.
            move[:-1] *= rate * _BOOST / math.sqrt(max(1, batch.mean_square))
            move[-1] *= rate * math.sqrt(1 - _BETA2**step) * problem.fit_intercept
            part *= 1 - rate * task.penalty.weight_decay
            part -= move
            weights[batch.weight_rows] = part

    def solution() -> Solution:
        (value,) = engine.loss(block, task.loss, torch.from_numpy(weights), no_center)
        state = {"step": np.array(step, np.float32), "exp_avg_sq": moments}
        rounded = weights.astype(problem.model_dtype, copy=False)
        return Solution(rounded, value / total_weight, state=state | seen.as_state())

    if not all(np.isfinite(each).all() for each in (total_loss, weights, moments)):
        raise ValueError(
            "partial_fit diverged. Scale X down, or lower learning_rate or "
            "weight_decay."
        )
    yield Iterate(total_loss / total_weight, Status.FINISHED, solution)


def _copy(matrix: ndarray | None, shape: tuple[int, int]) -> ndarray:
    return np.zeros(shape) if matrix is None else np.array(matrix, float, order="C")


def _presumed_moment(block: Block, batch_size: int) -> float:
    """A mistake on one row has the gradient of a value of X, over the batch size."""
    values = _plain_rows(block.X, block.index).data.astype(float)
    mean_square = values @ values / max(1, len(values))
    return _PRESUMED_MISTAKES * (1 - _BETA2) * mean_square / batch_size**2


def _normalise(gradient: ndarray, moments: ndarray, rows: ndarray) -> ndarray:
    """Update those rows of the moments, and divide the gradient by their root."""
    moment = moments.take(rows, axis=0)
    moment *= _BETA2
    moment += (1 - _BETA2) * gradient * gradient
    moments[rows] = moment
    root = np.sqrt(moment, out=moment)
    root += _EPSILON
    return np.divide(gradient, root, out=root)


def _plain_rows(X: sparse.csr_array, index: ndarray) -> sparse.csr_array:
    """A copy that stores each non-zero once, as the steps depend on what is stored."""
    rows = X[index]
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _batches(
    block: Block, size: int, generator: np.random.Generator
) -> Iterator[_Batch]:
    """One pass over the rows, in a new order."""
    order = generator.permutation(block.index)
    X = _plain_rows(block.X, order)
    labels, sample_weight = block.labels[order], block.sample_weight[order]
    places = np.empty(X.shape[1], X.indices.dtype)
    intercept = np.array([X.shape[1]])
    for start in range(0, len(order), size):
        rows, indptr = slice(start, start + size), X.indptr[start : start + size + 1]
        stored = slice(indptr[0], indptr[-1])
        values, n_rows = X.data[stored], len(indptr) - 1
        columns, indices = _renumber(X.indices[stored], places)
        narrow = sparse.csr_array(
            (values, indices, indptr - indptr[0]), (n_rows, len(columns))
        )
        yield _Batch(
            Block(narrow, labels[rows], sample_weight[rows], np.arange(n_rows)),
            np.concatenate([columns, intercept]),
            float(np.square(values, dtype=float).sum()) / n_rows,
        )


def _renumber(indices: ndarray, places: ndarray) -> tuple[ndarray, ndarray]:
    """`np.unique` with its inverse, but unsorted. It overwrites the table `places`."""
    indices, count = (
        indices.astype(np.intp),
        np.arange(len(indices), dtype=places.dtype),
    )
    places[indices] = count
    distinct = indices[places[indices] == count]
    places[distinct] = count[: len(distinct)]
    return distinct, places[indices]
