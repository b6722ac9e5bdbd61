"""What a solver is given, and what it yields.

A *coef* has the shape (n_features + 1, n_scores): W, and then the intercept.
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
    """A coef that is thought to be near the minimum. b is 0 unless it is fitted."""
    state: dict[str, ndarray] | None = None
    """The `state` of the solution that `start` comes from."""

    def __post_init__(self) -> None:
        # The kernels check no bounds.
        shape = self.problem.rows.n_features + 1, self.problem.n_scores
        if self.start is not None and self.start.shape != shape:
            raise ValueError(f"A start needs shape {shape}; got {self.start.shape}.")


@dataclass(frozen=True)
class Solution:
    """A model that a fit could return."""

    coef: ndarray
    """It has the model's precision, or float64 if that cannot hold it."""
    objective: float
    """The objective of exactly this coef, without smoothing."""
    max_accepted: float = math.inf
    """The highest objective that is known to be within the promised accuracy."""
    convex_start: Callable[[], ndarray] | None = None
    """Gives the coef from which a non-convex loss set out."""
    state: dict[str, ndarray] | None = None
    """What else the solver needs in order to go on from here."""

    @property
    def is_accepted(self) -> bool:
        return self.objective <= self.max_accepted


class Status(enum.Enum):
    """Whether a solver will go on after an iteration."""

    RUNNING = enum.auto()
    FINISHED = enum.auto()
    STALLED = enum.auto()
    """No step lowers the objective, and nothing shows that it is near its minimum."""


class Iterate(NamedTuple):
    """What a solver yields after each iteration."""

    value: float
    """The value of what the solver is minimising at present."""
    status: Status
    solution: Callable[[], Solution]
    """Gives the best model so far, until the solver goes on. It costs some passes."""
    method: str
    """The name of the algorithm that took the step."""


Snapshot: TypeAlias = Callable[[np.dtype | None], Solution]
"""Turns a past point into a model, in a given dtype or else in the usual one."""


class Step(Protocol):
    """A rule that lowers a stage's objective, as `minimize` drives it.

    It may work on a part of the problem: some of the rows, or some of the weights.
    """

    name: str
    needs_build: bool
    """Whether it needs a new curvature before its next step."""

    @property
    def value(self) -> float:
        """The stage's objective at the present point."""

    @property
    def work(self) -> float:
        """The multiplications that its steps have taken."""

    @property
    def is_stuck(self) -> bool:
        """Whether the last step found no lower point."""

    def rungs(self) -> list["Rung"]:
        """List the curvatures that it can use at present, from cheap to exact."""

    def reset(self, stage: "Stage") -> None:
        """Turn to this stage's objective."""

    def build(self, rung: "Rung") -> Curvature:
        """Build a rung's curvature at the present point, and use it from now on."""

    def step(self) -> None:
        """Lower the objective, if any step can."""

    def state(self) -> State:
        """Bound the gap on its own part of the problem, without a pass."""

    def review(self) -> State:
        """Bound the gap on the whole problem, and revise the part that it works on."""

    def move_to_double(self) -> bool:
        """Go on in float64, and return whether that is a change."""

    def loss_value(self, loss: Loss) -> float:
        """Compute any loss at the present point, without the penalty."""

    def penalty_value(self) -> float: ...

    def intercept(self) -> ndarray:
        """Return the scores at the mean of X."""

    def max_slope(self) -> float:
        """Return the largest derivative of any row's unweighted loss in a score."""

    def snapshot(self) -> Snapshot: ...

    def final_solution(self, dtype: np.dtype | None) -> Solution:
        """Return the model of a fit that has converged at the present point."""


class Best(Generic[T]):
    """Tracks the item with the lowest value. The first wins a tie, and NaN loses."""

    def __init__(self, item: T) -> None:
        """Hold `item` until one with a finite value is offered."""
        self.item, self.value = item, math.inf

    def offer(self, item: T, value: float) -> bool:
        """Keep an item if it is the best so far, and say whether it is."""
        if is_better := value < self.value:
            self.item, self.value = item, value
        return is_better


def best_of(solutions: Iterable[Solution]) -> Solution:
    """Pick the solution with the lowest objective, holding two at a time."""
    solutions = iter(solutions)
    best = Best(next(solutions))
    best.offer(best.item, best.item.objective)
    for solution in solutions:
        best.offer(solution, solution.objective)
    return best.item
