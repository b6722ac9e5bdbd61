"""The paper's recipe: torch's AdamW on shuffled mini-batches."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from .._capacity import check_capacity
from .._engines.device.engine import DeviceEngine
from . import lazy_adamw
from .batches import MeanLoss, WeightSeen
from .device_epochs import DeviceEpochs
from .epochs import AdamState, Epochs
from .protocol import Iterate, Solution, Status, Task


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
    kind = DeviceEpochs if isinstance(problem.engine, DeviceEngine) else Epochs
    epochs = kind(
        objective,
        _first_state(task, generator),
        params["batch_size"],
        task.penalty.weight_decay,
    )

    def solution() -> Solution:
        state = epochs.snapshot()
        weights = state.pop("weights")
        return Solution(
            weights.astype(problem.model_dtype, copy=False),
            objective.value(torch.from_numpy(weights)),
            state=state | seen.as_state(),
        )

    for epoch in range(params["max_iter"]):
        rate = params["learning_rate"] * 0.5 ** (epoch // params["lr_halving_epochs"])
        epoch_loss = epochs.run(generator.permutation(problem.block.index), rate)
        if not math.isfinite(epoch_loss):
            raise ValueError(
                f"solver='adamw' diverged in epoch {epoch + 1}. Standardise X, "
                "lower learning_rate or weight_decay, or use solver='lbfgs'."
            )
        is_last = epoch + 1 == params["max_iter"]
        status = Status.FINISHED if is_last else Status.RUNNING
        yield Iterate(epoch_loss, status, solution)


def _first_state(task: Task, generator: np.random.Generator) -> AdamState:
    problem, start, saved = task.problem, task.start, task.state or {}
    if start is None:  # As `torch.nn.Linear` does.
        width = problem.rows.n_features
        start = generator.uniform(-1, 1, (width + 1, problem.n_scores)) / np.sqrt(width)
    weights = torch.from_numpy(np.array(start, problem.rows.dtype, order="C"))
    weights[-1] *= problem.fit_intercept
    step = weights.new_zeros((), dtype=torch.float32)
    state = AdamState(weights, step, *(torch.zeros_like(weights) for _ in range(2)))
    for name in saved.keys() & state._fields:
        getattr(state, name).numpy()[...] = saved[name]
    return state


def _generator(random_state: Any, step: int) -> np.random.Generator:
    """A stream that differs from pass to pass, and leaves NumPy's global one alone."""
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(
        [check_random_state(random_state).randint(2**31), step]
    )
