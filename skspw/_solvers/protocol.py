"""The input of a solver, and the iterates that it yields.

A *coef* has shape (n_features + 1, n_scores): the weights W, then the intercept b.
"""

import enum
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

from .._losses import Loss
from .._options import SolverOptions
from .._penalties import Penalty
from .._problem import Problem
from .certificate import State
from .curvature import Curvature

if TYPE_CHECKING:
    from .continuation import Stage
    from .curvature.ladder import Rung

T = TypeVar("T")


@dataclass(frozen=True)
class Task:
    """The objective Σ s_i loss(y_i, scores_i) + penalty(W), and how to minimise it."""

    problem: Problem
    loss: Loss
    penalty: Penalty
    options: SolverOptions
    start: ndarray | None = None
    """A coef to warm-start from. Its intercept is 0 if no intercept is fitted."""
    state: dict[str, ndarray] | None = None
    """The `state` of the solution that `start` comes from."""

    def __post_init__(self) -> None:
        # The compiled kernels do no bounds checking.
        shape = self.problem.rows.n_features + 1, self.problem.n_scores
        if self.start is not None and self.start.shape != shape:
            raise ValueError(f"A start needs shape {shape}; got {self.start.shape}.")


@dataclass(frozen=True)
class Solution:
    """A model that a fit could return."""

    coef: ndarray
    """The coef, in the model's dtype, or in float64 if that dtype is too imprecise."""
    objective: float
    """The objective of exactly this coef, without smoothing."""
    max_accepted: float = math.inf
    """The highest objective that is known to be within the promised accuracy."""
    convex_start: Callable[[], ndarray] | None = None
    """For a non-convex loss, returns the coef that the convex start ended at."""
    state: dict[str, ndarray] | None = None
    """Solver state, other than the coef, for warm-starting another fit."""

    @property
    def is_accepted(self) -> bool:
        return self.objective <= self.max_accepted


class Status(enum.Enum):
    """Whether a solver will continue after an iteration."""

    RUNNING = enum.auto()
    FINISHED = enum.auto()
    STALLED = enum.auto()
    """No step lowers the objective, and nothing shows that it is near its minimum."""


class Iterate(NamedTuple):
    """What a solver yields after each iteration."""

    value: float
    """The current stage's objective, which may be smoothed or estimated."""
    status: Status
    solution: Callable[[], Solution]
    """Returns the best model so far, which costs a few passes over the data. It is
    valid only until the solver resumes."""
    method: str
    """The name of the algorithm that took the step."""


Snapshot: TypeAlias = Callable[[np.dtype | None], Solution]
"""Converts a saved point to a model, in the given dtype (None for the default)."""


class Step(Protocol):
    """A step rule: an algorithm that `minimize` calls to lower a stage's objective.

    It may work on only part of the problem: a subset of the rows or of the weights.
    """

    name: str
    needs_build: bool
    """Whether it needs a new curvature before its next step."""

    @property
    def value(self) -> float:
        """The stage's objective at the current point."""

    @property
    def work(self) -> float:
        """The cost of the steps so far, in multiplications."""

    @property
    def is_stuck(self) -> bool:
        """Whether the last step found no lower point."""

    def rungs(self) -> list["Rung"]:
        """List the curvatures that it can currently use, from cheap to exact."""

    def reset(self, stage: "Stage") -> None:
        """Switch to this stage's objective."""

    def build(self, rung: "Rung") -> Curvature:
        """Build a rung's curvature at the current point, and use it from now on."""

    def step(self) -> None:
        """Lower the objective, if any step can."""

    def state(self) -> State:
        """Bound the gap on the active part of the problem, without a data pass."""

    def review(self) -> State:
        """Bound the gap on the whole problem, and update which part is active."""

    def move_to_double(self) -> bool:
        """Switch to float64, and return whether the precision changed."""

    def loss_value(self, loss: Loss) -> float:
        """Compute the given loss at the current point, without the penalty."""

    def penalty_value(self) -> float: ...

    def intercept(self) -> ndarray:
        """Return the scores at the mean of X."""

    def max_slope(self) -> float:
        """Return the largest absolute derivative of an unweighted loss in a score."""

    def snapshot(self) -> Snapshot: ...

    def final_solution(self, dtype: np.dtype | None) -> Solution:
        """Return the model of a fit that has converged at the current point."""


class Best(Generic[T]):
    """Tracks the item with the lowest value. The first wins a tie, and NaN loses."""

    def __init__(self, item: T) -> None:
        """Hold `item` until one with a finite value is offered."""
        self.item, self.value = item, math.inf

    def offer(self, item: T, value: float) -> bool:
        """Keep an item if it is the best so far, and return whether it is."""
        if is_better := value < self.value:
            self.item, self.value = item, value
        return is_better


def best_of(solutions: Iterable[Solution]) -> Solution:
    """Return the solution with the lowest objective, holding only two in memory."""
    solutions = iter(solutions)
    best = Best(next(solutions))
    best.offer(best.item, best.item.objective)
    for solution in solutions:
        best.offer(solution, solution.objective)
    return best.item
