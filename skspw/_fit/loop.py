"""The training loop, which is the same for every solver."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy import ndarray

from .._engines.auto import give_up_kernels
from .._engines.guard import NumbaUnusableError
from .._losses import Loss, multinomial
from .._options import SolverOptions
from .._penalties import Penalty
from .._solvers import choose_solver, one_pass, solve
from .._solvers.protocol import Iterate, Solution, Status, Task, best_of
from .._utils.callbacks import Steps
from .._utils.progress import progress_bar
from .data import TrainingData
from .diagnostics import abandonment_message, convergence_message
from .factors import without_factors, without_idle_bounds


@dataclass(frozen=True)
class FitResult:
    """The outcome of a fit, which can also be the warm start of the next one."""

    coef: ndarray
    """Of shape (n_features + 1, n_scores): W, and then the intercept."""
    state: dict[str, ndarray] | None = None
    """The additional state that `solver` needs to resume. Other solvers ignore it."""
    solver: str = ""
    methods: tuple[str, ...] = ()
    """The algorithms that the solver ran, in order, such as "lbfgs" and "newton"."""
    weight_decay: float = math.nan
    objective: float = math.nan
    penalty: float = math.nan
    """The penalty term of the objective, or NaN for AdamW, which has none."""
    history: tuple[float, ...] = ()
    """The value that the solver was minimising, after each iteration."""
    message: str = ""
    """A warning with advice, if the fit may not have converged."""
    abandoned: str = ""
    """A warning about classes that the model never predicts, if that was checked."""
    ineffective_bounds: str = ""
    """A warning about bounds that constrain no prediction, set by the estimator."""

    def mapped(self, function: Callable[[ndarray], ndarray]) -> Self:
        """Return the result with W replaced by `function(W)`, for other features."""
        W = self.coef[:-1]
        mapped = function(W)
        return (
            self
            if mapped is W
            else replace(self, coef=np.vstack([mapped, self.coef[-1]]))
        )


def fit_linear(
    data: TrainingData,
    loss: Loss,
    penalty: Penalty,
    options: SolverOptions,
    start: FitResult | None = None,
    callback: Steps | None = None,
    *,
    check_classes: bool = False,
) -> FitResult:
    """Minimise Σ s_i loss(y_i, scores_i) + penalty(W), or train with AdamW.

    `callback` is called at each iteration, and may stop the fit. `check_classes` looks
    for classes that are never predicted, which can require a second fit.
    """
    loss = loss.binary() if data.n_scores == 1 else loss
    callback = callback or Steps.unwatched()
    penalty, shifted = without_idle_bounds(loss, penalty)
    data, penalty, features = without_factors(data, penalty)

    def to_original(W: ndarray) -> ndarray:
        return shifted(features.to_original(W))

    start = start and start.mapped(features.from_original)
    with data.problem(options) as problem:
        task = Task(problem, loss, penalty, options, start.coef if start else None)
        try:
            run = _Run(task, start, to_original)
            result = run.finish(callback)
        except NumbaUnusableError as error:  # This can only happen in a first step.
            give_up_kernels(error)
            run = _Run(task, start, to_original)
            result = run.finish(callback)
        # A fit that was stopped early may not have learned every class yet.
        if check_classes and not callback.is_stopped:
            second_fit = partial(_fit_multinomial, run.task)
            warning = abandonment_message(
                problem.rows, data.classes, run.best, second_fit
            )
            result = replace(result, abandoned=warning)
    return result


def fit_one_pass(
    data: TrainingData,
    loss: Loss,
    penalty: Penalty,
    options: SolverOptions,
    start: FitResult | None = None,
) -> FitResult:
    """Run one epoch of AdaGrad, for `partial_fit`."""
    loss = loss.binary() if data.n_scores == 1 else loss
    coef, state = (start.coef, start.state) if start else (None, None)
    with (
        data.problem(options) as problem,
        progress_bar(options.verbose, desc=options.solver, total=1) as count,
    ):
        task = Task(problem, loss, penalty, options, coef, state)
        solution, mean_loss = one_pass(task)
        count(loss=mean_loss)
    return _result(task, solution, ["adagrad"], [mean_loss])


class _Run:
    """Chooses the solver for a task, runs it and records its iterates."""

    def __init__(
        self,
        task: Task,
        start: FitResult | None = None,
        to_original: Callable[[ndarray], ndarray] = np.asarray,
    ) -> None:
        self._to_original = to_original
        solver = choose_solver(task)
        state = start.state if start and start.solver == solver else None
        options = replace(task.options, solver=solver)
        self.task = replace(task, options=options, state=state)
        self._history: list[float] = []
        self._methods: dict[str, None] = {}
        self.best = Solution(np.empty(0), math.nan)

    def finish(self, callback: Steps) -> FitResult:
        """Iterate until the solver ends, or `max_iter` or the callback ends it."""
        task, options = self.task, self.task.options
        style = {"desc": options.solver, "total": options.n_iterations}
        with progress_bar(options.verbose, **style) as count:
            callback.begin()
            for iterate in solve(task):
                self._history.append(iterate.value)
                self._methods[iterate.method] = None
                count(loss=iterate.value)
                callback.end(partial(self._result_at, iterate))
                is_running = iterate.status is Status.RUNNING
                is_spent = len(self._history) == options.max_iter
                if callback.is_stopped or is_spent or not is_running:
                    break
                callback.begin()
        result = self._result_at(iterate)
        if not math.isfinite(result.objective):
            raise ValueError(
                f"The loss is too large for {task.problem.rows.dtype}. Narrow the "
                "range of the sample weights or of X, or choose a loss that grows "
                "more slowly."
            )
        if callback.is_stopped and is_running:
            return result
        message = convergence_message(task, iterate.status, self.best)
        return replace(result, message=message)

    def _result_at(self, iterate: Iterate) -> FitResult:
        """Return the result that the fit would have if it stopped at this iterate."""
        solution = iterate.solution()
        if self.task.options.info.minimises and iterate.status is Status.RUNNING:
            # An earlier model, shown to a callback, may be better than this one.
            solution = best_of([solution, replace(self.best, state=None)])
        self.best = solution
        result = _result(self.task, solution, self._methods, self._history)
        return result.mapped(self._to_original)


def _result(
    task: Task, solution: Solution, methods: Iterable[str], history: Iterable[float]
) -> FitResult:
    minimises = task.options.info.minimises
    return FitResult(
        solution.coef,
        solution.state,
        task.options.solver,
        tuple(methods),
        task.penalty.weight_decay,
        solution.objective,
        task.penalty.value(solution.coef[:-1]) if minimises else math.nan,
        tuple(history),
    )


def _fit_multinomial(task: Task, start: ndarray) -> ndarray:
    loss = multinomial().binary() if task.problem.n_scores == 1 else multinomial()
    options = replace(task.options, verbose=0)
    run = _Run(replace(task, loss=loss, options=options, start=start))
    return run.finish(Steps.unwatched()).coef
