"""The training loop, which is the same for every solver."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from numpy import ndarray

from .._engines.auto import give_up_kernels
from .._engines.errors import NumbaUnusableError
from .._losses import Loss
from .._penalties import make_penalty
from .._problem import Problem
from .._solvers import SOLVERS
from .._solvers.choice import choose_solver
from .._solvers.protocol import Solution, Status, Task


@dataclass(frozen=True)
class Trained:
    """A task, and how it ended."""

    task: Task
    solution: Solution
    history: list[float]
    complaint: str
    """What to change, if the model may be short of the optimum."""


def train(task: Task) -> Trained:
    """Run the solver until it ends or `max_iter` does, and judge the result."""
    name, history = task.params["solver"], []
    with progress(task.params) as report:
        for iterate in SOLVERS[name].solve(task):
            history.append(iterate.value)
            report(iterate.value)
            if len(history) == task.params["max_iter"]:
                break
    solution = iterate.solution()
    if not math.isfinite(solution.objective):
        raise ValueError(
            f"The loss is too large for {task.problem.rows.dtype}. Narrow the range of "
            "the sample weights or of X, or choose a loss that grows more slowly."
        )
    return Trained(task, solution, history, _complaint(task, iterate.status, solution))


def train_path(
    problem: Problem,
    loss: Loss,
    params: Mapping[str, Any],
    weight_decays: Sequence[float],
    start: ndarray | None = None,
    state: dict[str, ndarray] | None = None,
) -> Iterator[Trained]:
    """A model for each decay, as good as a fit of its own.

    Each starts from the last only if the start cannot matter. A non-convex loss would
    never win back the classes that it gave up at a strong decay.
    """
    loss = loss.binary() if problem.n_scores == 1 else loss
    task = Task(problem, loss, make_penalty(params, 0.0), params, start, state)
    last_solver = params["solver"]
    for weight_decay in weight_decays:
        task = replace(task, penalty=make_penalty(params, weight_decay))
        try:
            trained = train(_with_solver(task, last_solver))
        except NumbaUnusableError as error:  # It fails in a first step, if at all.
            give_up_kernels(error)
            trained = train(_with_solver(task, last_solver))
        last_solver = trained.task.params["solver"]
        if loss.convex and SOLVERS[params["solver"]].minimises:
            last = trained.solution
            task = replace(task, start=last.weights, state=last.state)
        yield trained


def _with_solver(task: Task, last_solver: str) -> Task:
    """A solver can use no other's state."""
    solver = choose_solver(task)
    state = task.state if solver == last_solver else None
    return replace(task, params={**task.params, "solver": solver}, state=state)


@contextmanager
def progress(params: Mapping[str, Any]) -> Iterator[Callable[[float], Any]]:
    """A function to call with the value after each iteration."""
    if not params["verbose"]:
        yield lambda value: None
        return
    from tqdm.auto import tqdm

    total = None if SOLVERS[params["solver"]].minimises else params["max_iter"]
    with tqdm(desc=params["solver"], total=total) as bar:

        def report(value: float) -> None:
            bar.set_postfix(loss=f"{value:.6g}", refresh=False)
            bar.update()

        yield report


def _complaint(task: Task, status: Status, solution: Solution) -> str:
    solver = f"solver={task.params['solver']!r}"
    if status is Status.RUNNING:
        return (
            f"{solver} reached max_iter={task.params['max_iter']} before it converged. "
            "Raise max_iter, weight_decay or tol, or standardise X."
        )
    if status is Status.STALLED:
        return (
            f"The line search of {solver} failed, perhaps short of the optimum. "
            "Raise weight_decay, or rescale extreme features and weights."
        )
    if solution.objective > solution.ceiling:
        dtype = solution.weights.dtype
        advice = "Use float64, or standardise" if dtype == "f4" else "Standardise"
        return (
            f"The optimum was found, but coef_ and intercept_ in {dtype} have too few "
            f"digits to hold it. {advice} X."
        )
    return ""
