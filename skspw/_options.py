"""The solvers by name, and the options that they are run with."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self


class SolverInfo(NamedTuple):
    """A solver's defaults, and what it supports."""

    weight_decay: float = 1.0
    max_iter: int = 5000
    minimises: bool = True
    """Whether it runs until the objective is minimised. If not, it runs a fixed number
    of epochs, and its result depends on the initial weights and the order of rows."""
    incremental: bool = False
    """Whether the estimator has `partial_fit` under this solver."""
    distributed: bool = False
    """Whether it supports data that is distributed over Dask workers."""
    takes_l1: bool = False
    """Whether it supports an L1 penalty, which needs proximal steps."""


SOLVERS = {
    "auto": SolverInfo(distributed=True, takes_l1=True),
    "lbfgs": SolverInfo(distributed=True, takes_l1=True),
    "dual": SolverInfo(),
    "adamw": SolverInfo(0.01, max_iter=50, minimises=False, incremental=True),
}


def solvers_that_are(capability: str) -> str:
    """Name the solvers with a capability, for an error message."""
    names = [name for name, solver in SOLVERS.items() if getattr(solver, capability)]
    return " or ".join(f"solver={name!r}" for name in names)


@dataclass(frozen=True)
class SolverOptions:
    """How a fit is run. The fields without a default are the estimators' parameters."""

    solver: str
    max_iter: int
    tol: float
    fit_intercept: bool
    warm_start: bool
    learning_rate: float
    lr_halving_epochs: int
    batch_size: int
    device: str
    engine: str
    random_state: Any
    verbose: int

    max_gap: float | None = None
    """The relative duality gap at which to stop. It overrides `tol`, and is not reduced
    for small data sets. It is for fits that a search only compares and blends."""

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Read the options from an estimator whose parameters have been checked."""
        names = (field.name for field in fields(cls) if not hasattr(cls, field.name))
        values = {name: getattr(estimator, name) for name in names}
        values["max_iter"] = values["max_iter"] or SOLVERS[estimator.solver].max_iter
        return cls(**values)

    @property
    def info(self) -> SolverInfo:
        return SOLVERS[self.solver]

    @property
    def n_iterations(self) -> int | None:
        """The number of iterations of a fit, if it is known beforehand."""
        return None if self.info.minimises else self.max_iter
