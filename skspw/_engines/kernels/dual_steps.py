"""The dual step of each family of losses: the best slopes for one row, all else fixed.

A row's slopes a add -reach · a to its own scores. A step takes the old ones out, and
finds the tangent plane of the loss, offset + a · scores, that touches it at the scores
which its own slopes bring about. A rough search only slows the descent: each plane is
built from tangents of the margin loss, and so always lies below the loss.

`state` has a column per sample, like `scores`. A step handles the vector of samples
from column `at` on: it writes their new `slopes`, and returns their offsets.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import ndarray

from .elementary import exp, log1p
from .jit import dispatched, inlined
from .margins import is_unsettled, settle
from .multiclass import LABEL
from .routines import routine
from .vectors import Vector, anywhere, full, lanes, load, maximum, minimum, store, where

GAP, MOVE, OFFSET, REACH, SLOPES = range(3, 8)
"""The rows of `state` after those of `multiclass`. A step may keep more at the end.

At a row's last step, its loss was GAP above its plane, and it gained MOVE or more.
"""

_MAX_ROUNDS = 30
_ABSENT = -1e30
"""The score of the label among its rivals. Unlike -inf, it can be multiplied by 0."""
_SMALL_SHIFT = 0.03
"""After a Newton step of this size, in squared scores, another is not worth it."""

step = dispatched("step")


@routine
def step_block(
    kind: Any, scores: ndarray, slopes: ndarray, state: ndarray, n_rows: int
) -> None:
    """It may overwrite `scores`, and as many rows of `slopes` again."""
    for at in range(0, n_rows, lanes(scores)):
        store(state, OFFSET, at, step(kind[0], scores, slopes, state, at, SLOPES))


class OneVsAllStep(NamedTuple):
    margin: Any

    def step(
        self, scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, reach = load(state, LABEL, at), load(state, REACH, at)
        first_class = 1 if len(scores) == 1 else 0
        offset = full(label, 0)
        for k in range(len(scores)):
            sign = where(label == first_class + k, 1, -1)
            lead = sign * load(scores, k, at)
            base = lead + sign * reach * load(state, old + k, at)
            tangent = settle(self.margin, base, reach, lead)
            store(slopes, k, at, 0 - sign * tangent.force)
            offset += tangent.offset
        return offset


class TopRivalStep(NamedTuple):
    """`AgainstRival` at temperature 0: the force presses the top rivals level."""

    margin: Any

    def step(
        self, scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, reach = load(state, LABEL, at), load(state, REACH, at)
        true_score = true_base = top_score = level = full(label, -inf)
        for k in range(len(scores)):
            score = load(scores, k, at)
            base = score + reach * load(state, old + k, at)
            true_score = where(label == k, score, true_score)
            true_base = where(label == k, base, true_base)
            top_score = maximum(top_score, where(label == k, -inf, score))
            store(slopes, k, at, where(label == k, -inf, base))
            level = maximum(level, load(slopes, k, at))

        # Michelot's projection on the simplex, from the top rival alone. Measuring from
        # that rival keeps the digits of a small force.
        top, count, mean = level, full(label, 1), full(label, 0)
        force = offset = level = mean
        for _ in range(_MAX_ROUNDS):
            base, joint_reach = true_base - top - mean, reach * (1 + 1 / count)
            force, offset, _ = settle(
                self.margin, base, joint_reach, true_score - top_score
            )
            level = mean - reach * force / count
            last_count, count, mean = count, full(label, 0), full(label, 0)
            for k in range(len(scores)):
                behind = load(slopes, k, at) - top
                count += 1 - (behind < level)
                mean += where(behind < level, 0, behind)
            mean = mean / count
            if not anywhere((count - last_count) * force):
                break

        level = minimum(level, -1e-30)
        all_parts = count * (mean - level)
        for k in range(len(scores)):
            part = maximum(0, (load(slopes, k, at) - top) - level) / all_parts
            store(slopes, k, at, force * where(label == k, -1, part))
        return offset


class SoftRivalStep(NamedTuple):
    """`AgainstRival` at temperature 1.

    For any parts p that sum to 1, the rival's score is at least p · scores plus the
    entropy of p. The step finds the force for given parts, and the reverse, in turn.
    """

    margin: Any

    def step(
        self, scores: ndarray, slopes: ndarray, state: ndarray, at: int, old: int
    ) -> Vector:
        label, reach, n = load(state, LABEL, at), load(state, REACH, at), len(scores)
        true_score = true_base = top = full(label, -inf)
        for k in range(n):
            score = load(scores, k, at)
            base = score + reach * load(state, old + k, at)
            true_score = where(label == k, score, true_score)
            true_base = where(label == k, base, true_base)
            store(slopes, n + k, at, base)
            store(scores, k, at, where(label == k, _ABSENT, score))
            top = maximum(top, load(scores, k, at))

        # `scores` now holds the logarithms of the parts, and `slopes` the parts, both
        # before they are scaled to a sum of 1.
        force = offset = scale = log_total = lead = full(label, 0)
        is_last = False
        for round_ in range(_MAX_ROUNDS):
            total = squares = pull = full(label, 0)
            for k in range(n):
                log_part = load(scores, k, at) - top
                part = exp(log_part)
                store(scores, k, at, log_part)
                store(slopes, k, at, part)
                total += part
                squares += part * part
                pull += part * (load(slopes, n + k, at) - log_part)
            scale, log_total = 1 / total, log1p(total - 1)
            if round_ == 0:
                lead = true_score - top - log_total
            rival = pull * scale + log_total
            joint_reach = reach * (1 + squares * scale * scale)
            force, offset, _ = settle(self.margin, true_base - rival, joint_reach, lead)
            if is_last or round_ == _MAX_ROUNDS - 1:
                break
            top, shift = _move_parts(scores, slopes, at, reach * force * scale)
            is_last = not anywhere(shift > _SMALL_SHIFT)

        entropy = full(label, 0)
        for k in range(n):
            entropy += load(slopes, k, at) * (log_total - load(scores, k, at))
            part = where(label == k, -1, scale * load(slopes, k, at))
            store(slopes, k, at, force * part)
        return offset + force * scale * entropy


@inlined
def _move_parts(
    log_parts: ndarray, work: ndarray, at: int, push: Vector
) -> tuple[Vector, Vector]:
    """Newton's step towards log part + push · part = base - level, for some level.

    Returns the highest logarithm, and the size of the step.
    """
    n = len(log_parts)
    level = total = full(push, 0)
    for k in range(n):
        part = load(work, k, at)
        share = part / (1 + push * part)
        level += share * (load(work, n + k, at) - load(log_parts, k, at) - push * part)
        total += share
    level, top, shift = level / total, full(push, -inf), full(push, 0)
    for k in range(n):
        log_part, pushed = load(log_parts, k, at), push * load(work, k, at)
        rise = (load(work, n + k, at) - level - log_part - pushed) / (1 + pushed)
        # A part grows exponentially with the rise, which the step knows nothing of.
        rise = minimum(rise, 1 + 0.25 * rise)
        rise = where(log_part < _ABSENT / 2, 0, rise)
        store(log_parts, k, at, log_part + rise)
        top = maximum(top, log_part + rise)
        shift += (pushed + (rise > 1)) * rise * rise
    return top, shift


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
    for round_ in range(_MAX_ROUNDS):
        offset = total = stiffness = full(label, 0)
        for k in range(len(scores)):
            score, counts = load(scores, k, at), 1 - maximum(label == k, leader == k)
            base = own_base + reach * (guess - load(state, old + k, at)) - score
            base, lead = where(counts, base, 30), where(counts, own_score - score, 30)
            tangent = settle(margin, base, reach, lead)
            store(slopes, k, at, counts * tangent.force)
            total += counts * tangent.force
            offset += counts * tangent.offset
            stiffness += counts * tangent.stiffness
        goes_on = is_unsettled(10 * reach * (total - guess))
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
    first = second = load(state, LABEL, at)
    for place in range(2):
        # They are kept relative to the label, so that it leads in a state of zeros.
        last = load(state, LABEL, at) + load(state, kept + place, at)
        top = full(last, -inf)
        first = second if place else full(last, -1)
        for k in range(len(scores)):
            score = load(scores, k, at) + where(last == k, loyalty, 0)
            score = where(first == k, -inf, score)
            second = where(score > top, k, second)
            top = maximum(top, score)
        store(state, kept + place, at, second - load(state, LABEL, at))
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
