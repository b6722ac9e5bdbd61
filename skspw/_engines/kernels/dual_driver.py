"""A sweep of dual steps: for each small batch, update scores, duals and weights."""

from typing import Any

from numpy import ndarray

from .buffers import aligned_zeros, round_up, transpose
from .driver import accumulate, collect, multiply, prepare
from .jit import inlined, kernel
from .layout import ASCENT, DUALS, GAP, LOSS, MAX_BATCH, OFFSET, Q_II, WEIGHT
from .routines import Routine, call
from .vectors import full, is_double, lanes, load, store, total, where


@kernel
def dual_sweep(
    X: Any,
    index: ndarray,
    order: ndarray,
    batch_size: int,
    loss: Routine,
    step: Routine,
    states: ndarray,
    coef: ndarray,
    bias_squared: float,
    residual: ndarray,
) -> None:
    """Visit the rows `index[order]`, and update `states[order]` and `coef`.

    The rows of a batch take independent steps at the same time, one per SIMD lane. The
    intercept is the weight of an extra constant feature, whose square is
    `bias_squared`. `residual` is kept equal to -Σ WEIGHT · duals. `coef` may have
    padding columns, and the width of `states` must be a multiple of the vector length.
    """
    n_scores, height = len(residual), round_up(coef.shape[1], lanes(coef))
    work = prepare(X, coef, coef, MAX_BATCH)
    scores = aligned_zeros(coef, (height, MAX_BATCH))
    duals = aligned_zeros(coef, (2 * height, MAX_BATCH))
    changes = aligned_zeros(coef, (height, MAX_BATCH))
    state = aligned_zeros(coef, (states.shape[1], MAX_BATCH))
    by_row = aligned_zeros(coef, (MAX_BATCH, states.shape[1]))
    rows, active = (
        aligned_zeros(index, (MAX_BATCH,)),
        aligned_zeros(index, (MAX_BATCH,)),
    )
    real_scores = scores[:n_scores]

    for start in range(0, len(order), batch_size):
        n_rows = min(batch_size, len(order) - start)
        # Unused lanes repeat the last row, with zero weight.
        for r in range(round_up(n_rows, lanes(coef))):
            position = order[start + min(r, n_rows - 1)]
            rows[r] = index[position]
            for i in range(0, len(state), lanes(coef)):
                store(by_row, r, i, load(states, position, i))
        transpose(by_row, state, n_rows, len(state))
        multiply(X, work, rows[:n_rows], coef, scores)
        for r in range(n_rows, round_up(n_rows, lanes(coef))):
            state[WEIGHT, r] = 0
            for k in range(n_scores):
                scores[k, r] = scores[k, n_rows - 1]

        for at in range(0, n_rows, lanes(coef)):
            minorant = load(state, OFFSET, at)
            for k in range(n_scores):
                score = load(scores, k, at) + coef[-1, k]
                store(scores, k, at, score)
                minorant += score * load(state, DUALS + k, at)
            store(state, GAP, at, minorant)
        call(loss, real_scores, duals, state, n_rows)
        call(step, real_scores, duals, state, n_rows)
        for at in range(0, n_rows, lanes(coef)):
            _store_duals(state, duals, changes, n_scores, at)
        for k in range(n_scores):
            summed = full(state, 0)
            for at in range(0, n_rows, lanes(coef)):
                summed += load(changes, k, at)
            residual[k] += total(summed)
            coef[-1, k] += bias_squared * total(summed)

        transpose(state, by_row, len(state), n_rows)
        n_active = 0
        for r in range(n_rows):
            for i in range(0, len(state), lanes(coef)):
                store(states, order[start + r], i, load(by_row, r, i))
            active[n_active] = r
            n_active += state[ASCENT, r] != 0
        accumulate(X, work, rows[:n_rows], active[:n_active], changes, coef)
    collect(X, work, coef)


@inlined
def _store_duals(
    state: ndarray, duals: ndarray, changes: ndarray, n_scores: int, at: int
) -> None:
    weight, squares = load(state, WEIGHT, at), full(state, 0)
    tiny = 1e-200 if is_double(state) else 1e-26  # Subnormal numbers are slow.
    for k in range(n_scores):
        dual = load(duals, k, at)
        dual = where(dual * dual < tiny, 0, dual)
        change = load(state, DUALS + k, at) - dual
        store(state, DUALS + k, at, dual)
        store(changes, k, at, weight * change)
        squares += change * change
    store(state, ASCENT, at, 0.5 * load(state, Q_II, at) * squares)
    store(state, GAP, at, load(state, LOSS, at) - load(state, GAP, at))
