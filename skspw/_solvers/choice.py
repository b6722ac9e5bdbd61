"""Choose the solver for `solver="auto"`, and the step rule for `solver="lbfgs"`.

The number of sweeps that SDCA needs grows with Q_ii = s ‖x‖² / λ, where s is a row's
sample weight. It hardly grows if there are enough weights to separate the rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from .._engines.auto import AutoEngine, fused_engine, kernels_are_usable
from .._rows.memory import MemoryRows
from . import proximal, smooth
from .accuracy import SMALL_Q_II
from .curvature import MAX_ENTRIES
from .curvature.ladder import pass_cost
from .dual.variables import n_duals
from .protocol import Iterate, Task

_MIN_FEATURES = 100
"""The minimum number of features for SDCA. With fewer, L-BFGS can afford nearly exact
Hessians, and the rows are too correlated for coordinate ascent."""
_MAX_FREE = 20
"""The maximum number of unpenalised features for SDCA. Each adds a constraint to the
dual, and the more there are, the less a step moves each of them."""
_BASE_Q_II, _Q_II_PER_WEIGHT = 3, 60
"""Coefficients of the Q_ii below which SDCA beats L-BFGS, as a function of the number
of weights per row. They are fitted to timings."""
_SHARP_FACTOR = 4
"""Factor on Q_ii for hinge and steep losses, which curve more than the logistic
loss."""
_LARGE_Q_II, _MIN_BULK_FRACTION = 10, 0.05
"""Above this Q_ii, SDCA needs this fraction of ‖x‖² to lie outside the main directions
of X. Otherwise, as with spectra or an unscaled column, all rows are nearly parallel and
undo each other's steps."""
_SPARE_VALUES, _DUALS_PER_VALUE = 2**26, 2
"""The limit on the number of dual variables is the larger of this count and this
multiple of the size of X and W."""
_MIN_WARM_ITERATIONS = 100
"""The minimum `max_iter` for SDCA with `warm_start`. In a loop of short fits, each must
lower the objective, which only L-BFGS ensures."""
_FACTORISING_PASSES, _READING_PASSES = 1000, 2
"""Limits on m³ and on m times the size of W, for m bounded weights, in data passes.
Beyond them, one bounded L-BFGS step costs more than many proximal steps."""
_HINGE_FACTOR = 20
"""How many times slower the proximal step, which has no shrinking, is on a hinge."""


def solve_primal(task: Task) -> Iterator[Iterate]:
    """Minimise a task's objective by the smooth step or by the proximal one."""
    return (smooth if _suits_smooth(task) else proximal).solve(task)


def _suits_smooth(task: Task) -> bool:
    problem, bounds = task.problem, task.penalty.rules.bounds
    if task.penalty.l1_ratio or not bounds:
        return task.penalty.is_smooth
    is_bounded = bounds.are_finite
    n_bounded, cost = int(is_bounded.sum()), pass_cost(problem.rows, problem.n_scores)
    cost *= _HINGE_FACTOR if task.loss.margin.vanishes else 1
    return (
        n_bounded**2 <= MAX_ENTRIES
        and n_bounded**3 <= _FACTORISING_PASSES * cost
        and n_bounded * is_bounded.size <= _READING_PASSES * cost
    )


def choose_solver(task: Task) -> str:
    """Return the solver's name, chosen from the data and options, never by timing."""
    name = task.options.solver
    if name == "auto":
        return "lbfgs" if _dual_obstacle(task) or not _is_dual_faster(task) else "dual"
    if name == "dual" and (reason := _dual_obstacle(task)):
        raise ValueError(f"solver='dual' {reason}. Use solver='auto' or 'lbfgs'.")
    return name


def _dual_obstacle(task: Task) -> str:
    """Return why the dual solver cannot run this task, or "" if it can."""
    rows, options = task.problem.rows, task.options
    if not isinstance(task.problem.engine, AutoEngine):
        return (
            "runs on compiled kernels, so it needs engine='auto' and device='cpu'; "
            f"got engine={options.engine!r} and device={options.device!r}"
        )
    if task.penalty.weight_decay == 0:
        return "needs a weight_decay above 0"
    if task.penalty.l1_ratio:
        return "needs l1_ratio=0"
    factors = task.penalty.factors
    if factors is not None and not np.isin(factors, (0, 1)).all():
        return (
            "takes a penalty_factor only with X in memory, with no bounds but signs, "
            "and within 1e-12 to 1e12 unless it is 0"
        )
    if not isinstance(rows, MemoryRows):
        return "needs all of X in one process"
    X = rows.block.X
    if isinstance(X, ndarray) and not (X.dtype == rows.dtype and X.flags.c_contiguous):
        return "reads rows at random, so a memmap must be float32 or float64 in C order"
    if not kernels_are_usable():
        return "needs numba, which cannot run here"
    if not fused_engine().has_dual_step(task.loss):
        return f"has no kernel for {type(task.loss).__name__}"
    return ""


def _is_dual_faster(task: Task) -> bool:
    problem, rows, block = task.problem, task.problem.rows, task.problem.block
    n_coef = rows.n_features * problem.n_scores
    room = max(_SPARE_VALUES, _DUALS_PER_VALUE * (rows.n_values + n_coef))
    if (
        not problem.is_in_memory
        or rows.n_features < _MIN_FEATURES
        or rows.n_rows * n_duals(task) > room
        or task.penalty.are_free(rows.n_features).sum() > _MAX_FREE
    ):
        return False

    if task.options.warm_start and task.options.max_iter < _MIN_WARM_ITERATIONS:
        return False

    sample_weight = block.sample_weight[block.index]
    fractions = sample_weight / sample_weight.sum()
    if rows.is_sparse:
        size = fractions @ problem.squared_norms
    else:  # L-BFGS needs these statistics too, so computing them is not wasted.
        size = problem.stats.total_scatter / problem.stats.total_weight
    # The mean is weighted, because rows with large weights converge most slowly.
    q_ii = size * (fractions @ sample_weight) / task.penalty.weight_decay
    if q_ii < SMALL_Q_II:
        return False
    if q_ii > _LARGE_Q_II and problem.bulk_share < _MIN_BULK_FRACTION:
        return False
    if task.loss.margin.is_steep or task.loss.margin.kinked:
        q_ii *= _SHARP_FACTOR
    freedom = n_coef / rows.n_rows
    limit = _BASE_Q_II + _Q_II_PER_WEIGHT * freedom * (1 + freedom)
    return bool(freedom > 1 or q_ii < limit)
