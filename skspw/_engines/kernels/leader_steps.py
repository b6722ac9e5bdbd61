"""The dual steps of losses that compare one class, the *leader*, with each other one.

They follow the conventions of `dual_steps`.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import ndarray

from .dual_steps import MAX_ROUNDS, TopRivalStep, step
from .jit import inlined
from .layout import LABEL, Q_II
from .margins import is_unconverged, prox
from .vectors import Vector, anywhere, full, load, maximum, minimum, store, where

_LARGE_MARGIN = 30
"""The margin of a class without a term, so large that `prox` converges at once."""


class AgainstEachStep(NamedTuple):
    margin: Any
    strictness: float
    """A factor on the error in the leader's score, in the test for convergence."""

    def step(
        self, scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label = load(state, LABEL, at)
        return _step_on_leader(self, scores, duals, state, at, old, label)


@inlined
def _step_on_leader(
    kind: Any,
    scores: ndarray,
    duals: ndarray,
    state: ndarray,
    at: int,
    old: int,
    leader: Vector,
) -> Vector:
    """Take the step for Σ φ(leader's score - score), except the leader and the label.

    The leader's α is the sum of the others', and is found by a bracketed Newton search.
    """
    label, q_ii = load(state, LABEL, at), load(state, Q_II, at)
    own_score = guess = offset = total = full(label, 0)
    for k in range(len(scores)):
        own_score = where(leader == k, load(scores, k, at), own_score)
        guess = where(leader == k, 0 - load(state, old + k, at), guess)
    own_base = own_score - q_ii * guess
    low, high = full(label, 0), full(label, inf)
    for round_ in range(MAX_ROUNDS):
        offset = total = sensitivity = full(label, 0)
        for k in range(len(scores)):
            score, counts = load(scores, k, at), 1 - maximum(label == k, leader == k)
            base = own_base + q_ii * (guess - load(state, old + k, at)) - score
            # The search for α starts from that of the last round.
            z = base + q_ii * load(duals, k, at) if round_ else own_score - score
            base, z = (
                where(counts, base, _LARGE_MARGIN),
                where(counts, z, _LARGE_MARGIN),
            )
            tangent = prox(kind.margin, base, q_ii, z)
            store(duals, k, at, counts * tangent.alpha)
            total += counts * tangent.alpha
            offset += counts * tangent.offset
            sensitivity += counts * tangent.sensitivity
        goes_on = is_unconverged(kind.strictness * q_ii * (total - guess))
        if not anywhere(goes_on):
            break
        # The total falls as the guess rises, so the answer lies between the two.
        low = maximum(low, minimum(guess, total))
        high = minimum(high, maximum(guess, total))
        newton = guess + (total - guess) / (1 + q_ii * sensitivity)
        better = minimum(high, maximum(low, newton))
        if round_ % 4 == 3:  # Newton's method can cycle.
            better = 0.5 * (low + high)
        guess = where(goes_on, better, guess)
    for k in range(len(scores)):
        store(duals, k, at, where(leader == k, 0 - total, load(duals, k, at)))
    return offset


class SharedPiecewiseStep(NamedTuple):
    """With the two leading classes fixed, the loss is a sum of three convex terms.

    The terms compare the label with its rival, the leader with the other classes, and
    the second class with the leader unless that is the label. Their sum is an upper
    bound on the loss for any choice of the two classes. The terms take their steps in
    turn. `state` holds the sum of their dual variables, then those of each term, and
    then the two classes as offsets from the label, so that zeros make the label the
    leader.
    """

    margin: Any
    strictness: float
    """As in `AgainstEachStep`."""

    def step(
        self, scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        n = len(scores)
        of_label, of_leader, of_second = old + n, old + 2 * n, old + 3 * n
        label = load(state, LABEL, at)
        leader = label + load(state, old + 4 * n, at)
        second = label + load(state, old + 4 * n + 1, at)
        offset = _step_on_leader(self, scores, duals, state, at, of_leader, leader)
        _adopt(scores, duals, state, at, of_leader)
        offset += _step_on_second(
            self.margin, scores, duals, state, at, of_second, leader, second
        )
        _adopt(scores, duals, state, at, of_second)
        offset += step(TopRivalStep(self.margin), scores, duals, state, at, of_label)
        _adopt(scores, duals, state, at, of_label)

        for k in range(n):
            total = load(state, of_label + k, at) + load(state, of_leader + k, at)
            store(duals, k, at, total + load(state, of_second + k, at))
        return offset


@inlined
def _step_on_second(
    margin: Any,
    scores: ndarray,
    duals: ndarray,
    state: ndarray,
    at: int,
    old: int,
    leader: Vector,
    second: Vector,
) -> Vector:
    """Take the step for φ(second's score - leader's), unless the label leads."""
    q_ii, is_wrong = load(state, Q_II, at), 1 - (leader == load(state, LABEL, at))
    z = push = full(q_ii, 0)
    for k in range(len(scores)):
        sign = (second == k) - (leader == k)
        z += sign * load(scores, k, at)
        push += sign * load(state, old + k, at)
    alpha, offset, _ = prox(margin, z + q_ii * push, 2 * q_ii, z)
    for k in range(len(scores)):
        store(duals, k, at, is_wrong * alpha * ((leader == k) - (second == k)))
    return is_wrong * offset


@inlined
def _adopt(scores: ndarray, duals: ndarray, state: ndarray, at: int, old: int) -> None:
    """Store the new dual variables of one term, and update the scores to match."""
    q_ii = load(state, Q_II, at)
    for k in range(len(scores)):
        change = load(duals, k, at) - load(state, old + k, at)
        store(scores, k, at, load(scores, k, at) - q_ii * change)
        store(state, old + k, at, load(duals, k, at))
