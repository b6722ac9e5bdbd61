"""The paper's recipe: torch's AdamW on shuffled mini-batches."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor
from torch.optim.adamw import adamw

from .._capacity import check_capacity
from . import lazy_adamw
from .batches import MeanLoss, WeightSeen
from .protocol import Iterate, Solution, Status, Task


class AdamState(NamedTuple):
    """What AdamW remembers. It is updated in place."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor

    @classmethod
    def fresh(cls, weights: Tensor) -> "AdamState":
        step = weights.new_zeros((), dtype=torch.float32)
        return cls(step, torch.zeros_like(weights), torch.zeros_like(weights))


def solve(task: Task) -> Iterator[Iterate]:
    """An iterate after each of `max_iter` epochs. The decay is torch's, decoupled."""
    problem, params, saved = task.problem, task.params, task.state or {}
    check_capacity(problem.rows.n_features, problem.n_scores, n_copies=7)
    generator = _generator(params["random_state"], int(saved.get("step", 0)))
    if params.get("lazy"):
        yield from lazy_adamw.solve(task, generator)
        return
    seen = WeightSeen.after(problem.block, saved)
    objective = MeanLoss(problem, task.loss, seen)
    weights = _first_weights(task, generator)
    state = AdamState.fresh(weights)
    for name in saved.keys() & state._fields:
        getattr(state, name).numpy()[...] = saved[name]

    def solution() -> Solution:
        moments = {name: part.numpy().copy() for name, part in state._asdict().items()}
        return Solution(
            weights.numpy().astype(problem.model_dtype),
            objective(weights, objective.index)[0],
            state=moments | seen.as_state(),
        )

    for epoch in range(params["max_iter"]):
        rate = params["learning_rate"] * 0.5 ** (epoch // params["lr_halving_epochs"])
        epoch_loss = 0.0
        for batch in objective.batches(params["batch_size"], generator):
            value, gradient = objective(weights, batch)
            epoch_loss += value * len(batch) / len(objective.index)
            _update(weights, gradient, state, rate, task.penalty.weight_decay)
        if not (math.isfinite(epoch_loss) and weights.isfinite().all()):
            raise ValueError(
                f"solver='adamw' diverged in epoch {epoch + 1}. Standardise X, "
                "lower learning_rate or weight_decay, or use solver='lbfgs'."
            )
        is_last = epoch + 1 == params["max_iter"]
        status = Status.FINISHED if is_last else Status.RUNNING
        yield Iterate(epoch_loss, status, solution)


def _first_weights(task: Task, generator: np.random.Generator) -> Tensor:
    problem, start = task.problem, task.start
    if start is None:  # As `torch.nn.Linear` does.
        width = problem.rows.n_features
        start = generator.uniform(-1, 1, (width + 1, problem.n_scores)) / np.sqrt(width)
    weights = torch.from_numpy(np.array(start, problem.rows.dtype, order="C"))
    weights[-1] *= problem.fit_intercept
    return weights


def _generator(random_state: Any, step: int) -> np.random.Generator:
    """A stream that differs from pass to pass, and leaves NumPy's global one alone."""
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(
        [check_random_state(random_state).randint(2**31), step]
    )


def _update(
    weights: Tensor, gradient: Tensor, state: AdamState, rate: float, decay: float
) -> None:
    # The function behind `torch.optim.AdamW`, whose first use takes seconds to import.
    adamw(
        [weights],
        [gradient],
        [state.exp_avg],
        [state.exp_avg_sq],
        [],
        [state.step],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=decay,
        eps=1e-8,
        maximize=False,
    )
