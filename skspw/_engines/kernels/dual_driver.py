"""A sweep of dual steps: for a few rows at a time, scores, new slopes, new weights."""

from typing import Any

from numpy import ndarray

from .buffers import aligned_zeros, round_up, transpose
from .driver import accumulate, collect, multiply, prepare
from .dual_steps import GAP, MOVE, OFFSET, REACH, SLOPES
from .jit import inlined, kernel
from .multiclass import LOSS, WEIGHT
from .routines import Routine, call
from .vectors import full, is_double, lanes, load, store, total, where

MAX_BATCH = 16


@kernel
def dual_sweep(
    X: Any,
    index: ndarray,
    order: ndarray,
    batch_size: int,
    loss: Routine,
    step: Routine,
    states: ndarray,
    weights: ndarray,
    intercept_size: float,
    imbalance: ndarray,
) -> None:
    """Visit the rows `index[order]`, and update `states[order]` and `weights`.

    The rows of a batch step at once, each in a lane, unaware of each other. The
    intercept is the weight of one more feature, whose square is `intercept_size`.
    `imbalance` is kept at -Σ weight · slopes. `weights` may have spare columns, and
    a row of `states` is made of whole vectors.
    """
    n_scores, height = len(imbalance), round_up(weights.shape[1], lanes(weights))
    work = prepare(X, weights, weights, MAX_BATCH)
    scores = aligned_zeros(weights, (height, MAX_BATCH))
    slopes = aligned_zeros(weights, (2 * height, MAX_BATCH))
    changes = aligned_zeros(weights, (height, MAX_BATCH))
    state = aligned_zeros(weights, (states.shape[1], MAX_BATCH))
    by_row = aligned_zeros(weights, (MAX_BATCH, states.shape[1]))
    rows, active = (
        aligned_zeros(index, (MAX_BATCH,)),
        aligned_zeros(index, (MAX_BATCH,)),
    )
    real_scores = scores[:n_scores]

    for start in range(0, len(order), batch_size):
        n_rows = min(batch_size, len(order) - start)
        # Spare lanes repeat the last row, without its weight.
        for r in range(round_up(n_rows, lanes(weights))):
            position = order[start + min(r, n_rows - 1)]
            rows[r] = index[position]
            for i in range(0, len(state), lanes(weights)):
                store(by_row, r, i, load(states, position, i))
        transpose(by_row, state, n_rows, len(state))
        multiply(X, work, rows[:n_rows], weights, scores)
        for r in range(n_rows, round_up(n_rows, lanes(weights))):
            state[WEIGHT, r] = 0
            for k in range(n_scores):
                scores[k, r] = scores[k, n_rows - 1]

        for at in range(0, n_rows, lanes(weights)):
            plane = load(state, OFFSET, at)
            for k in range(n_scores):
                score = load(scores, k, at) + weights[-1, k]
                store(scores, k, at, score)
                plane += score * load(state, SLOPES + k, at)
            store(state, GAP, at, plane)
        call(loss, real_scores, slopes, state, n_rows)
        call(step, real_scores, slopes, state, n_rows)
        for at in range(0, n_rows, lanes(weights)):
            _take_slopes(state, slopes, changes, n_scores, at)
        for k in range(n_scores):
            summed = full(state, 0)
            for at in range(0, n_rows, lanes(weights)):
                summed += load(changes, k, at)
            imbalance[k] += total(summed)
            weights[-1, k] += intercept_size * total(summed)

        transpose(state, by_row, len(state), n_rows)
        n_active = 0
        for r in range(n_rows):
            for i in range(0, len(state), lanes(weights)):
                store(states, order[start + r], i, load(by_row, r, i))
            active[n_active] = r
            n_active += state[MOVE, r] != 0
        accumulate(X, work, rows[:n_rows], active[:n_active], changes, weights)
    collect(X, work, weights)


@inlined
def _take_slopes(
    state: ndarray, slopes: ndarray, changes: ndarray, n_scores: int, at: int
) -> None:
    weight, squares = load(state, WEIGHT, at), full(state, 0)
    tiny = 1e-200 if is_double(state) else 1e-26  # Subnormal numbers are slow.
    for k in range(n_scores):
        slope = load(slopes, k, at)
        slope = where(slope * slope < tiny, 0, slope)
        change = load(state, SLOPES + k, at) - slope
        store(state, SLOPES + k, at, slope)
        store(changes, k, at, weight * change)
        squares += change * change
    store(state, MOVE, at, 0.5 * load(state, REACH, at) * squares)
    store(state, GAP, at, load(state, LOSS, at) - load(state, GAP, at))
