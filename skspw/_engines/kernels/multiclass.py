"""A kernel for each family of losses in `skspw._losses.multiclass`.

`scores` and `score_grad` have a row per class and a column per sample. A kernel
handles the vector of samples from column `at` on: it returns their losses, and
writes the derivatives of `weight` times the loss to `score_grad`.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import ndarray

from .elementary import exp, log1p
from .jit import dispatched
from .layout import LABEL, LOSS, WEIGHT
from .margins import value_and_slope
from .routines import routine
from .vectors import Vector, full, lanes, load, maximum, minimum, store, where

differentiate = dispatched("differentiate")


@routine
def differentiate_block(
    loss: Any, scores: ndarray, score_grad: ndarray, samples: ndarray, n_rows: int
) -> None:
    for at in range(0, n_rows, lanes(scores)):
        label, weight = load(samples, LABEL, at), load(samples, WEIGHT, at)
        losses = differentiate(loss[0], scores, score_grad, at, label, weight)
        store(samples, LOSS, at, losses)


class OneVsAllKernel(NamedTuple):
    margin: Any

    def differentiate(
        self,
        scores: ndarray,
        score_grad: ndarray,
        at: int,
        label: Vector,
        weight: Vector,
    ) -> Vector:
        first_class = 1 if len(scores) == 1 else 0
        loss = full(label, 0)
        for k in range(len(scores)):
            sign = where(label == first_class + k, 1, -1)
            value, slope = value_and_slope(self.margin, sign * load(scores, k, at))
            store(score_grad, k, at, weight * sign * slope)
            loss += value
        return loss


class AgainstEachKernel(NamedTuple):
    margin: Any

    def differentiate(
        self,
        scores: ndarray,
        score_grad: ndarray,
        at: int,
        label: Vector,
        weight: Vector,
    ) -> Vector:
        loss = true_score = true_slope = full(label, 0)
        for k in range(len(scores)):
            true_score = where(label == k, load(scores, k, at), true_score)
        for k in range(len(scores)):
            z = true_score - load(scores, k, at)
            value, slope = value_and_slope(self.margin, z)
            slope = where(label == k, 0, weight * slope)
            store(score_grad, k, at, 0 - slope)
            true_slope += slope
            loss += where(label == k, 0, value)
        for k in range(len(scores)):
            store(
                score_grad,
                k,
                at,
                where(label == k, true_slope, load(score_grad, k, at)),
            )
        return loss


class AgainstRivalKernel(NamedTuple):
    margin: Any
    temperature: float

    def differentiate(
        self,
        scores: ndarray,
        score_grad: ndarray,
        at: int,
        label: Vector,
        weight: Vector,
    ) -> Vector:
        true_score = rival = full(label, -inf)
        for k in range(len(scores)):
            score = load(scores, k, at)
            true_score = where(label == k, score, true_score)
            rival = maximum(rival, where(label == k, -inf, score))

        # The rival's score is a weighted mix of the other classes. The weights are a
        # softmax or, at temperature 0, equal among the classes that tie for the top.
        all_parts = full(label, 0)
        for k in range(len(scores)):
            behind = load(scores, k, at) - rival
            if self.temperature > 0:
                part = exp(behind * (1 / self.temperature))
            else:
                part = behind == 0
            part = where(label == k, 0, part)
            store(score_grad, k, at, part)
            all_parts += part
        rival += self.temperature * log1p(all_parts - 1)

        loss, slope = value_and_slope(self.margin, true_score - rival)
        true_slope = weight * slope
        slope_per_part = (0 - true_slope) / all_parts
        for k in range(len(scores)):
            other_slope = slope_per_part * load(score_grad, k, at)
            store(score_grad, k, at, where(label == k, true_slope, other_slope))
        return loss


class SharedPiecewiseKernel(NamedTuple):
    margin: Any
    temperature: float
    share: float

    def differentiate(
        self,
        scores: ndarray,
        score_grad: ndarray,
        at: int,
        label: Vector,
        weight: Vector,
    ) -> Vector:
        true_term = AgainstRivalKernel(self.margin, self.temperature)
        loss = differentiate(true_term, scores, score_grad, at, label, weight)
        if self.share == 0:
            return loss

        # The top class's rival has the second-highest score, and all others' the top.
        first = second = full(label, -inf)
        for k in range(len(scores)):
            score = load(scores, k, at)
            second = maximum(second, minimum(first, score))
            first = maximum(first, score)
        tied = first == second

        n_first = n_second = onto_first = onto_second = full(label, 0)
        for k in range(len(scores)):
            n_first += load(scores, k, at) == first
            n_second += load(scores, k, at) == second
        # Tied rivals share the derivative equally, but no class is its own rival.
        part_of_second = 1 / (n_second - tied)
        for k in range(len(scores)):
            score = load(scores, k, at)
            is_top = score == first
            deficit = where(is_top, second, first) - score
            value, slope = value_and_slope(self.margin, deficit)
            loss += where(label == k, 0, self.share * value)
            slope = where(label == k, 0, self.share * weight * slope)
            onto_first += where(is_top, 0, slope)
            onto_second += where(is_top, slope, 0)
            own = slope + where(is_top, tied * part_of_second * slope, 0)
            store(score_grad, k, at, load(score_grad, k, at) - own)

        onto_first = onto_first / n_first
        onto_second = onto_second * part_of_second
        for k in range(len(scores)):
            score = load(scores, k, at)
            as_rival = where(score == first, onto_first, 0)
            as_rival += where(score == second, onto_second, 0)
            store(score_grad, k, at, load(score_grad, k, at) + as_rival)
        return loss
