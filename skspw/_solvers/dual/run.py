"""The outer loop of the dual solver: when it has converged, and when it gives up."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from numpy import ndarray

from ..._losses import Loss, SharedPiecewise
from ..._problem.predictions import unpredicted_shares
from ..accuracy import ROUNDING_MARGIN, finest_gap
from ..protocol import Best, Iterate, Solution, Status, Task, best_of
from .leaders import update_leaders
from .progress import Progress
from .sdca import Phase, Sdca

_CONVEX_GAP = 0.6
"""The relative gap at which the convex start ends, having found the right basin."""
_DRIFT, _MAJORISER_ERROR = 1.5, 0.12
"""Two limits for a non-convex loss, in multiples of the tolerance: how far D may move
if it keeps its current rate for as many iterations again, and how far the majorisers
may lie above the losses."""
_TALL_TIES, _WIDE_TIES = 0.5, 0.1
"""The relative gains below which a hinge's minimiser may have tied scores. With more
rows than columns, the cause is overlapping classes. Otherwise, so few rows reach the
margin that the intercept is undetermined. The second is also compared with their
fraction."""
_COLLAPSE = 0.2
"""A model counts as collapsed if the classes that it never predicts exceed this
fraction of the classes or of the sample weight."""
_COLLAPSE_INTERVAL = 16
"""The number of iterations between checks for a collapse. Most fits are done by then,
whereas a collapsed one converges very slowly."""


class DualRun:
    """One fit by SDCA."""

    def __init__(self, task: Task) -> None:
        self._task, self._sdca = task, Sdca(task)
        self._duals, self._accuracy = self._sdca.duals, self._sdca.accuracy
        self._lower_bound, self._convex_start = 0.0, np.empty(0)
        self._best = Best(Solution(np.empty(0), math.inf))
        if task.start is not None and task.state is None:
            self._evaluate(self._duals.rounded(task.start))

    def ascend(self) -> Generator[Iterate, None, bool]:
        """Yield an iterate after each iteration, and return whether they converged."""
        if not self._sdca.is_in_range:
            return False
        if not (self._task.loss.convex or (yield from self._start_convex())):
            return False
        return (yield from self._close_the_gap())

    def best_solution(self) -> Solution:
        """Return the best model so far, without changing the course of the fit."""
        coef = self._present_coef()
        # Early on, the weights can be worse than zero weights.
        others = self._duals.to_model(np.zeros_like(coef)), coef
        seen = (Solution(each, self._duals.evaluate(each)[0]) for each in others)
        return self._completed(best_of([self._best.item, *seen]))

    def is_good_start(self, best: Solution) -> bool:
        """Return whether L-BFGS should start from this model rather than afresh."""
        if self._task.loss.convex:
            return bool(best.coef.any()) and not self._may_tie()
        # Steps that stall far from a local minimum are a poor guide to one.
        is_close = best.objective <= self._lower_bound * (1 + self._accuracy.warn_tol)
        return is_close and not self._has_collapsed(best.coef)

    def _start_convex(self) -> Generator[Iterate, None, bool]:
        sdca, phase = self._sdca, _convex_phase(self._task.loss)
        progress = Progress(self._task, sdca, _CONVEX_GAP / 2)
        while not progress.has_stalled():
            sdca.iterate(phase)
            progress.record()
            yield _iterate(sdca.value, self.best_solution)
            if sdca.gap < _CONVEX_GAP * sdca.value:
                self._convex_start = self._duals.coef.copy()
                if isinstance(phase.loss, SharedPiecewise) and not phase.loss.share:
                    self._duals.begin_other_terms()
                return True
        return False

    def _close_the_gap(self) -> Generator[Iterate, None, bool]:
        sdca, loss = self._sdca, self._task.loss
        phase = Phase(loss, is_convex=loss.convex or isinstance(loss, SharedPiecewise))
        progress = Progress(self._task, sdca, self._wanted)
        # A hinge would give up on the rows that start out misclassified, so its first
        # majoriser takes each row's label as the leader.
        if not loss.margin.kinked:
            self._update_majoriser()
        is_new_majoriser, lowest = isinstance(loss, SharedPiecewise), math.inf
        for n_iterations in count(1):
            sdca.iterate(phase, is_new_majoriser)
            progress.record()
            value, holds = sdca.value, self._update_bound(n_iterations)
            if holds and progress.is_due() and not self._is_converged():
                value = self._evaluate(self._present_coef())
                if self._may_tie():
                    return False
                progress.wanted = self._wanted
                progress.correct(np.divide(self._best.value, self._lower_bound) - 1)
            is_close = holds and progress.is_near() and self._is_converged()
            # Unless the objective is at a new low, W is too noisy to choose leaders.
            is_new_majoriser = (is_close or value < lowest) and self._update_majoriser()
            lowest = min(lowest, value)
            if is_close and not is_new_majoriser:
                if self._has_collapsed(self._best.item.coef):
                    return False
                final = partial(self._completed, self._best.item)
                yield _iterate(self._best.value, final, Status.FINISHED)
                return True
            yield _iterate(value, self.best_solution)
            is_due = n_iterations % _COLLAPSE_INTERVAL == 0 and not loss.convex
            if progress.has_stalled() or (
                is_due and self._has_collapsed(self._present_coef())
            ):
                break
        return False

    def _update_majoriser(self) -> bool:
        """Fit a shared loss's majoriser to the model, and return whether it changed."""
        loss, duals = self._task.loss, self._duals
        if not isinstance(loss, SharedPiecewise):
            return False
        max_error = _MAJORISER_ERROR * self._wanted * max(0.0, duals.lower_bound())
        return update_leaders(duals, loss.margin, self._sdca.primal_scale, max_error)

    def _update_bound(self, n_iterations: int) -> bool:
        """Take the current D as the lower bound, and return whether it is reliable."""
        # An earlier bound may be higher, but it relied on a less accurate intercept.
        last, self._lower_bound = self._lower_bound, self._duals.lower_bound()
        if self._task.loss.convex or not math.isfinite(self._lower_bound):
            return math.isfinite(self._lower_bound)
        allowed = self._accuracy.target_tol * self._lower_bound
        return abs(self._lower_bound - last) * n_iterations <= _DRIFT * allowed

    def _may_tie(self) -> bool:
        """Return whether a hinge's minimiser may have tied scores on many rows.

        SDCA's noise breaks such ties by chance, and L-BFGS's smoothing by the data.
        """
        loss, rows, gain = self._task.loss, self._task.problem.rows, self._accuracy.gain
        # With every row inside the margin, the gain is at most 1.
        if not (loss.convex and loss.kinked and gain < 1):
            return False
        if rows.n_rows > rows.n_features:
            return gain < _TALL_TIES
        return min(gain, self._duals.fraction_on_kinks()) < _WIDE_TIES

    def _has_collapsed(self, coef: ndarray) -> bool:
        """Return whether a non-convex fit has stopped predicting many classes.

        That can lower the objective, and SDCA's noisy steps can cross the ridges that
        keep L-BFGS from such minima. The model that L-BFGS finds is more useful.
        """
        if self._task.loss.convex:
            return False
        fractions = unpredicted_shares(self._task.problem.rows, coef)
        return bool(max(fractions.sum(), np.mean(fractions > 0)) > _COLLAPSE)

    @property
    def _wanted(self) -> float:
        # X's precision limits a tight `tol`, but not the tightening for a small gain.
        finest = finest_gap(self._task.problem.rows.dtype)
        return max(self._accuracy.target_tol, self._accuracy.scale * finest)

    def _is_converged(self) -> bool:
        return self._best.value <= self._lower_bound * (
            1 + ROUNDING_MARGIN * self._wanted
        )

    def _present_coef(self) -> ndarray:
        return self._duals.to_model(self._duals.coef, self._sdca.primal_scale)

    def _evaluate(self, coef: ndarray) -> float:
        """Compute a model's exact objective, and keep the model if it is the best."""
        objective, penalty, intercept = self._duals.evaluate(coef)
        if self._best.offer(Solution(coef, objective), objective):
            self._accuracy.measure(objective, penalty, intercept)
        return objective

    def _completed(self, solution: Solution) -> Solution:
        solution = replace(solution, state=self._duals.state())
        if not self._convex_start.size:
            return solution
        start = partial(self._duals.to_model, self._convex_start)
        return replace(solution, convex_start=start)


def _convex_phase(loss: Loss) -> Phase:
    """Return the convex loss that usually leads to the same basin as L-BFGS finds."""
    if isinstance(loss, SharedPiecewise) and loss.margin.kinked:
        return Phase(replace(loss, share=0.0), is_convex=True)
    if isinstance(loss, SharedPiecewise) and loss.margin.is_steep:
        # A steep loss gives up on few rows, so each label can be fixed as the leader.
        return Phase(loss, is_convex=True)
    return Phase(loss.convex_starts()[0], is_convex=True)


def _iterate(
    value: float, solution: Callable[[], Solution], status: Status = Status.RUNNING
) -> Iterate:
    return Iterate(value, status, solution, "sdca")
