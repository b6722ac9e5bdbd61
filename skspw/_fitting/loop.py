"""The training loop, which is the same for every solver."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy import ndarray

from .._engines.auto import give_up_kernels
from .._engines.errors import NumbaUnusableError
from .._losses import Loss
from .._penalties import make_penalty
from .._problem import Problem
from .._solvers import SOLVERS
from .._solvers.choice import choose_solver
from .._solvers.protocol import Solution, Status, Task


class Start(NamedTuple):
    """Where a fit sets out from; see `Task`."""

    weights: ndarray | None = None
    state: dict[str, ndarray] | None = None
    solver: str = ""
    """The one that left the state. No other can use it."""


@dataclass(frozen=True)
class Trained:
    """A task, and how it ended."""

    task: Task
    solution: Solution
    history: list[float]
    complaint: str
    """What to change, if the model may be short of the optimum."""

    def as_start(self) -> Start:
        solver = self.task.params["solver"]
        return Start(self.solution.weights, self.solution.state, solver)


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


def train_at(
    problem: Problem,
    loss: Loss,
    params: Mapping[str, Any],
    weight_decay: float,
    start: Start | None = None,
) -> Trained:
    """Set the task, pick its solver, and `train`."""
    start = start or Start()
    loss = loss.binary() if problem.n_scores == 1 else loss
    penalty = make_penalty(params, weight_decay)
    task = Task(problem, loss, penalty, params, start.weights, start.state)
    try:
        return train(_with_solver(task, start.solver))
    except NumbaUnusableError as error:  # It fails in a first step, if at all.
        give_up_kernels(error)
        return train(_with_solver(task, start.solver))


def _with_solver(task: Task, last_solver: str) -> Task:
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
