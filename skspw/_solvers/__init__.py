"""The solvers. Each is a generator from a `Task` to `Iterate`s; see `protocol`."""

from collections.abc import Callable, Iterator
from functools import partial

from . import dual
from .choice import choose_solver, solve_primal
from .protocol import Iterate, Task
from .stochastic import adamw
from .stochastic.adagrad import one_pass

__all__ = ["choose_solver", "one_pass", "solve"]


def solve(task: Task) -> Iterator[Iterate]:
    """Start the solver named in the task's options, which must not be "auto"."""
    solvers: dict[str, Callable[[Task], Iterator[Iterate]]] = {
        "lbfgs": solve_primal,
        "dual": partial(dual.solve, fallback=solve_primal),
        "adamw": adamw.solve,
    }
    return solvers[task.options.solver](task)
