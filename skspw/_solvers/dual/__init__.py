"""Stochastic dual coordinate ascent (SDCA), for text and embeddings: `solver="dual"`.

Problem
    Row i has dual variables a_i of shape (n_scores,), which at the optimum are the
    gradient of its loss in its scores. With loss* the convex conjugate, maximise

        D(a) = -Σ_i s_i loss_i*(a_i) - λ/2 ‖W(a)‖²,   W(a) = -Σ_i s_i x_i a_iᵀ / λ.

    For two classes and the hinge, a_i = -y_i α_i / (C s_i) with C = 1/λ gives the dual
    of liblinear.
    The intercept has no penalty, which adds the constraint Σ_i s_i a_i = 0.
    `free_weights` add more such constraints, and `bounds` more dual variables.
Update
    Rows are visited in random order. Each maximises D over its own a_i, and W follows.
    With Q_ii = s_i ‖x_i‖² / λ and z the row's scores without its own contribution to W,

        a_i ← (z - prox(z)) / Q_ii,   for the proximal operator of Q_ii · loss_i.

    See `dual_steps` in the kernels for that, and `sweeps` for the constraint. Where
    plain sweeps are slow, `acceleration` and `conflicts` extrapolate them. A non-convex
    loss is replaced by a convex majoriser: at each visit for generalised cross-entropy,
    and between iterations for a shared loss, by `leaders`.
Stop
    When the exact objective of the model is within `Accuracy` of D minus an allowance
    for the constraint's residual. For a non-convex loss, D is the dual objective of the
    majorisers, so it must also have stopped changing. The model is then nearly
    stationary. If `progress` is slow, L-BFGS takes over.
Sources
    Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), A dual coordinate descent method
    for large-scale linear SVM. Shalev-Shwartz and Zhang (2013), Stochastic dual
    coordinate ascent methods for regularized loss minimization.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ..protocol import Iterate, Solution, Status, Task, best_of
from .run import DualRun


def solve(
    task: Task, fallback: Callable[[Task], Iterator[Iterate]]
) -> Iterator[Iterate]:
    """Minimise a task's objective through its dual, or failing that by L-BFGS."""
    run = DualRun(task)
    if (yield from run.ascend()):
        return
    best = replace(run.best_solution(), state=None, convex_start=None)
    if run.is_good_start(best):
        task = replace(task, start=best.coef)
    del run  # L-BFGS needs the memory.
    for iterate in fallback(replace(task, state=None)):
        if iterate.status is not Status.FINISHED:
            iterate = iterate._replace(solution=partial(_no_worse_than, best, iterate))
        yield iterate


def _no_worse_than(best: Solution, iterate: Iterate) -> Solution:
    return best_of([iterate.solution(), best])
