"""The driver: one pass over the rows, a cache-sized block at a time.

`coef` and `gradient` have a row per feature, and a last row for the intercept.
`scores` and `score_grad` have a row per class and a column per row of the block.
"""

from typing import Any

from numpy import ndarray

from .buffers import aligned_zeros, round_up
from .jit import dispatched, kernel
from .layout import LABEL, LOSS, WEIGHT
from .routines import Routine, call
from .vectors import full, lanes, load, store, total

# The methods of each format of X.
prepare = dispatched("prepare", allocates=True)
multiply = dispatched("multiply")
accumulate = dispatched("accumulate")
collect = dispatched("collect")


@kernel
def fused_pass(
    X: Any,
    labels: ndarray,
    sample_weight: ndarray,
    index: ndarray,
    loss: Routine,
    coef: ndarray,
    block_rows: int,
    gradient: ndarray,
    row_score_grad: ndarray,
) -> float:
    """Return the weighted loss of the rows in `index`.

    The gradient is added to `gradient`, unless that is empty. `row_score_grad`, of
    shape (n_scores, n_rows) or with no rows, receives the derivatives with respect to
    the scores. `block_rows` must be a multiple of 16.
    """
    n_scores, step = coef.shape[1], lanes(coef)
    work = prepare(X, coef, gradient, block_rows)
    scores = aligned_zeros(coef, (round_up(n_scores, step), block_rows + step))
    score_grad = aligned_zeros(coef, (len(scores), block_rows + step))
    samples = aligned_zeros(coef, (3, block_rows))
    active = aligned_zeros(index, (block_rows,))
    real_scores = scores[:n_scores]

    value = 0.0
    for start in range(0, len(index), block_rows):
        rows = index[start : start + block_rows]
        multiply(X, work, rows, coef, scores)
        for r in range(len(rows)):
            samples[LABEL, r] = labels[rows[r]]
            samples[WEIGHT, r] = sample_weight[rows[r]]
        for at in range(0, len(rows), step):
            for k in range(n_scores):
                store(scores, k, at, load(scores, k, at) + coef[-1, k])
        call(loss, real_scores, score_grad, samples, len(rows))

        # Losses are non-negative, so a row with zero loss also has zero gradient.
        n_active = 0
        for r in range(len(rows)):
            value += sample_weight[rows[r]] * samples[LOSS, r]
            active[n_active] = r
            n_active += samples[LOSS, r] != 0
        for k in range(len(row_score_grad)):
            for r in range(len(rows)):
                row_score_grad[k, start + r] = score_grad[k, r]
        if len(gradient):
            accumulate(X, work, rows, active[:n_active], score_grad, gradient)
            for k in range(n_scores):
                for r in range(len(rows), round_up(len(rows), step)):
                    score_grad[k, r] = 0
                summed = full(score_grad, 0)
                for at in range(0, len(rows), step):
                    summed += load(score_grad, k, at)
                gradient[-1, k] += total(summed)

    if len(gradient):
        collect(X, work, gradient)
    return value
