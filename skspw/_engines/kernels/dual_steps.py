"""The dual step of each family of losses: the best dual variables for one row.

A row's dual variables a contribute -Q_ii a to its own scores. If `base` are the scores
without that contribution, the step solves

    a = ∇loss(base - Q_ii a),

so the new scores, base - Q_ii a, are the proximal operator of Q_ii · loss at `base`.
The step also returns the *offset* -loss*(a). An inexact solution only slows
convergence: a and the offset come from tangents of the margin loss, so offset + a ·
scores is always a lower bound on the loss, or on the current majoriser of a non-convex
loss.

`state` has a column per row of X, like `scores`, in the order of `layout`. A step
handles the SIMD vector of columns from `at` on: it writes their new `duals`, and
returns their offsets. Their old dual variables start at the row `old` of `state`.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import ndarray

from .elementary import exp, log1p
from .jit import dispatched, inlined
from .layout import DUALS, LABEL, OFFSET, Q_II
from .margins import prox
from .routines import routine
from .vectors import Vector, anywhere, full, lanes, load, maximum, minimum, store, where

MAX_ROUNDS = 30
"""The iteration limit of a step's inner search. It only guards against cycles."""
_ABSENT = -1e30
"""The score that masks out the true class. Unlike -inf, it can be multiplied by 0."""
_LEAST_PUSH = 1e-12
"""A lower bound on a divisor, which limits the increase of a tiny log probability."""
_SMALL_SHIFT = 0.03
"""The size of a Newton step, in squared scores, below which the search stops."""

step = dispatched("step")


@routine
def step_block(
    kind: Any, scores: ndarray, duals: ndarray, state: ndarray, n_rows: int
) -> None:
    """Take a batch's steps. May overwrite `scores`; `duals` needs 2 n_scores rows."""
    for at in range(0, n_rows, lanes(scores)):
        store(state, OFFSET, at, step(kind[0], scores, duals, state, at, DUALS))


class OneVsAllStep(NamedTuple):
    """Each class has a one-variable problem, as in liblinear's binary solvers."""

    margin: Any

    def step(
        self, scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, q_ii = load(state, LABEL, at), load(state, Q_II, at)
        first_class = 1 if len(scores) == 1 else 0
        offset = full(label, 0)
        for k in range(len(scores)):
            sign = where(label == first_class + k, 1, -1)
            z = sign * load(scores, k, at)
            base = z + sign * q_ii * load(state, old + k, at)
            tangent = prox(self.margin, base, q_ii, z)
            store(duals, k, at, 0 - sign * tangent.alpha)
            offset += tangent.offset
        return offset


class TopRivalStep(NamedTuple):
    """The step of `AgainstRival` at temperature 0, such as Crammer and Singer's.

    The rivals' dual variables lie on a simplex of size α, and lower the highest rivals'
    scores to a common threshold. Michelot's (1986) projection finds those rivals.
    """

    margin: Any

    def step(
        self, scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, q_ii = load(state, LABEL, at), load(state, Q_II, at)
        true_score = true_base = top_score = level = full(label, -inf)
        for k in range(len(scores)):
            score = load(scores, k, at)
            base = score + q_ii * load(state, old + k, at)
            true_score = where(label == k, score, true_score)
            true_base = where(label == k, base, true_base)
            top_score = maximum(top_score, where(label == k, -inf, score))
            store(duals, k, at, where(label == k, -inf, base))
            level = maximum(level, load(duals, k, at))

        # Project on the simplex, starting with only the top rival. Scores are relative
        # to that rival, which preserves the precision of a small α.
        top, count, mean = level, full(label, 1), full(label, 0)
        alpha = offset = level = mean
        for _ in range(MAX_ROUNDS):
            base, joint_q = true_base - top - mean, q_ii * (1 + 1 / count)
            alpha, offset, _ = prox(self.margin, base, joint_q, true_score - top_score)
            level = mean - q_ii * alpha / count
            last_count, count, mean = count, full(label, 0), full(label, 0)
            for k in range(len(scores)):
                behind = load(duals, k, at) - top
                count += 1 - (behind < level)
                mean += where(behind < level, 0, behind)
            mean = mean / count
            if not anywhere((count - last_count) * alpha):
                break

        level = minimum(level, -1e-30)
        all_probs = count * (mean - level)
        for k in range(len(scores)):
            prob = maximum(0, (load(duals, k, at) - top) - level) / all_probs
            store(duals, k, at, alpha * where(label == k, -1, prob))
        return offset


class SoftRivalStep(NamedTuple):
    """The step of `AgainstRival` at temperature 1, such as the multinomial loss.

    For any probabilities p of the rivals, their log-sum-exp is at least p · scores plus
    the entropy of p. The step alternates between solving for α and for p.
    """

    margin: Any

    def step(
        self, scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, q_ii, n = load(state, LABEL, at), load(state, Q_II, at), len(scores)
        true_score = true_base = top = full(label, -inf)
        for k in range(n):
            score = load(scores, k, at)
            base = score + q_ii * load(state, old + k, at)
            true_score = where(label == k, score, true_score)
            true_base = where(label == k, base, true_base)
            store(duals, n + k, at, base)
            store(scores, k, at, where(label == k, _ABSENT, score))
            top = maximum(top, load(scores, k, at))

        # From here on, `scores` holds log p and `duals` holds p, both unnormalised.
        alpha = offset = scale = log_total = z = full(label, 0)
        is_last = False
        for round_ in range(MAX_ROUNDS):
            total = squares = mean_score = full(label, 0)
            for k in range(n):
                log_prob = load(scores, k, at) - top
                prob = exp(log_prob)
                store(scores, k, at, log_prob)
                store(duals, k, at, prob)
                total += prob
                squares += prob * prob
                mean_score += prob * (load(duals, n + k, at) - log_prob)
            scale, log_total = 1 / total, log1p(total - 1)
            if round_ == 0:
                z = true_score - top - log_total
            rival = mean_score * scale + log_total
            joint_q = q_ii * (1 + squares * scale * scale)
            alpha, offset, _ = prox(self.margin, true_base - rival, joint_q, z)
            if is_last or round_ == MAX_ROUNDS - 1:
                break
            top, shift = _update_probs(scores, duals, at, q_ii * alpha * scale)
            is_last = not anywhere(shift > _SMALL_SHIFT)

        entropy = full(label, 0)
        for k in range(n):
            entropy += load(duals, k, at) * (log_total - load(scores, k, at))
            prob = where(label == k, -1, scale * load(duals, k, at))
            store(duals, k, at, alpha * prob)
        return offset + alpha * scale * entropy


@inlined
def _update_probs(
    log_probs: ndarray, work: ndarray, at: int, push: Vector
) -> tuple[Vector, Vector]:
    """Take Newton's step towards log p + push · p = base - level.

    Return the largest log probability and the size of the step.
    """
    n = len(log_probs)
    level = total = full(push, 0)
    for k in range(n):
        prob = load(work, k, at)
        weight = prob / (1 + push * prob)
        level += weight * (load(work, n + k, at) - load(log_probs, k, at) - push * prob)
        total += weight
    level, top, shift = level / total, full(push, -inf), full(push, 0)
    for k in range(n):
        log_prob, pushed = load(log_probs, k, at), push * load(work, k, at)
        rise = (load(work, n + k, at) - level - log_prob - pushed) / (1 + pushed)
        if anywhere(rise > 1):
            # push · p grows exponentially, so cap it at its linear prediction.
            growth = maximum(0, rise) * (1 + 1 / maximum(pushed, _LEAST_PUSH))
            rise = minimum(rise, log1p(growth))
        rise = where(log_prob < _ABSENT / 2, 0, rise)
        store(log_probs, k, at, log_prob + rise)
        top = maximum(top, log_prob + rise)
        shift += (pushed + (rise > 1)) * rise * rise
    return top, shift
