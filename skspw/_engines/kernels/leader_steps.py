"""The dual steps of losses in which one class must lead each of the others.

They follow the rules of `dual_steps`.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import ndarray

from .dual_steps import MAX_ROUNDS, REACH, TopRivalStep, step
from .jit import inlined
from .margins import is_unsettled, settle
from .multiclass import LABEL
from .vectors import Vector, anywhere, full, load, maximum, minimum, store, where

_FAR_AHEAD = 30
"""The lead of a class that has no term, which Newton's method settles at once."""
_STRICTNESS = 10
"""The leader's mismatch costs a hinge once for every class on the margin."""


class AgainstEachStep(NamedTuple):
    margin: Any

    def step(
        self, scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label = load(state, LABEL, at)
        return _lead(self.margin, scores, slopes, state, at, old, label)


@inlined
def _lead(
    margin: Any,
    scores: ndarray,
    slopes: ndarray,
    state: ndarray,
    at: int,
    old: int,
    leader: Vector,
) -> Vector:
    """The step for Σ φ(leader's score - score) over all classes but it and the label.

    The forces add up to one on the leader, which a bracketed Newton search finds.
    """
    label, reach = load(state, LABEL, at), load(state, REACH, at)
    own_score = guess = offset = total = full(label, 0)
    for k in range(len(scores)):
        own_score = where(leader == k, load(scores, k, at), own_score)
        guess = where(leader == k, 0 - load(state, old + k, at), guess)
    own_base = own_score - reach * guess
    low, high = full(label, 0), full(label, inf)
    for round_ in range(MAX_ROUNDS):
        offset = total = stiffness = full(label, 0)
        for k in range(len(scores)):
            score, counts = load(scores, k, at), 1 - maximum(label == k, leader == k)
            base = own_base + reach * (guess - load(state, old + k, at)) - score
            lead = where(counts, own_score - score, _FAR_AHEAD)
            tangent = settle(margin, where(counts, base, _FAR_AHEAD), reach, lead)
            store(slopes, k, at, counts * tangent.force)
            total += counts * tangent.force
            offset += counts * tangent.offset
            stiffness += counts * tangent.stiffness
        goes_on = is_unsettled(_STRICTNESS * reach * (total - guess))
        if not anywhere(goes_on):
            break
        # The total falls as the guess rises, so the answer lies between the two.
        low = maximum(low, minimum(guess, total))
        high = minimum(high, maximum(guess, total))
        newton = guess + (total - guess) / (1 + reach * stiffness)
        better = minimum(high, maximum(low, newton))
        if round_ % 4 == 3:  # Newton's method can cycle.
            better = 0.5 * (low + high)
        guess = where(goes_on, better, guess)
    for k in range(len(scores)):
        store(slopes, k, at, where(leader == k, 0 - total, load(slopes, k, at)))
    return offset


class SharedPiecewiseStep(NamedTuple):
    """With the two leading classes fixed, the loss is a sum of three convex terms.

    They are the label's against its rival, the leader's against the other classes, and
    the second's against a leader that is not the label. Their sum lies above the loss,
    whichever classes are taken to lead. Each term takes its step in turn, and keeps
    slopes of its own in `state`, after their sum and before the two classes.
    """

    margin: Any
    loyalty: float
    """How far a class may fall behind before it loses its place."""

    def step(
        self, scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        n = len(scores)
        of_label, of_leader, of_second = old + n, old + 2 * n, old + 3 * n
        leader, second = _leaders(scores, state, at, old + 4 * n, self.loyalty)
        offset = _catch_up(
            self.margin, scores, slopes, state, at, of_second, leader, second
        )
        _adopt(scores, slopes, state, at, of_second)
        offset += _lead(self.margin, scores, slopes, state, at, of_leader, leader)
        _adopt(scores, slopes, state, at, of_leader)
        offset += step(TopRivalStep(self.margin), scores, slopes, state, at, of_label)
        _adopt(scores, slopes, state, at, of_label)

        for k in range(n):
            total = load(state, of_label + k, at) + load(state, of_leader + k, at)
            store(slopes, k, at, total + load(state, of_second + k, at))
        return offset


@inlined
def _leaders(
    scores: ndarray, state: ndarray, at: int, kept: int, loyalty: float
) -> tuple[Vector, Vector]:
    """The two classes that lead, with a bonus for those that did at the last visit."""
    first = second = label = load(state, LABEL, at)
    for place in range(2):
        # They are kept relative to the label, so that it leads in a state of zeros.
        last = label + load(state, kept + place, at)
        top = full(last, -inf)
        first = second if place else full(last, -1)
        for k in range(len(scores)):
            score = load(scores, k, at) + where(last == k, loyalty, 0)
            score = where(first == k, -inf, score)
            second = where(score > top, k, second)
            top = maximum(top, score)
        store(state, kept + place, at, second - label)
    return first, second


@inlined
def _catch_up(
    margin: Any,
    scores: ndarray,
    slopes: ndarray,
    state: ndarray,
    at: int,
    old: int,
    leader: Vector,
    second: Vector,
) -> Vector:
    """The step for φ(second's score - leader's), unless the leader is the label."""
    reach, is_wrong = load(state, REACH, at), 1 - (leader == load(state, LABEL, at))
    lead = push = full(reach, 0)
    for k in range(len(scores)):
        sign = (second == k) - (leader == k)
        lead += sign * load(scores, k, at)
        push += sign * load(state, old + k, at)
    force, offset, _ = settle(margin, lead + reach * push, 2 * reach, lead)
    for k in range(len(scores)):
        store(slopes, k, at, is_wrong * force * ((leader == k) - (second == k)))
    return is_wrong * offset


@inlined
def _adopt(scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int) -> None:
    """Keep the new slopes of one term, and move the scores with them."""
    reach = load(state, REACH, at)
    for k in range(len(scores)):
        change = load(slopes, k, at) - load(state, old + k, at)
        store(scores, k, at, load(scores, k, at) - reach * change)
        store(state, old + k, at, load(slopes, k, at))
