"""The paper's recipe: torch's AdamW on shuffled mini-batches."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .batches import MeanLoss
from .solution import Solution, Status


class AdamState(NamedTuple):
    """What AdamW remembers. It is updated in place."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor

    @classmethod
    def fresh(cls, weights: Tensor) -> "AdamState":
        step = weights.new_zeros((), dtype=torch.float32)
        return cls(step, torch.zeros_like(weights), torch.zeros_like(weights))


def run_epochs(
    objective: MeanLoss,
    weights: Tensor,
    state: AdamState,
    *,
    learning_rates: Iterable[float],
    weight_decay: float,
    batch_size: int,
    generator: np.random.Generator,
    report: Callable[[float], object],
) -> Solution:
    """Make a pass over the rows at each learning rate. `weights` is updated."""
    history: list[float] = []
    for rate in learning_rates:
        epoch_loss = 0.0
        for batch in objective.batches(batch_size, generator):
            value, gradient = objective(weights, batch)
            epoch_loss += value * len(batch) / objective.n_rows
            _update(weights, gradient, state, rate, weight_decay)
        if not (math.isfinite(epoch_loss) and weights.isfinite().all()):
            raise ValueError(
                f"solver='adamw' diverged in epoch {len(history) + 1}. Standardise X, "
                "lower learning_rate or weight_decay, or use solver='lbfgs'."
            )
        history.append(epoch_loss)
        report(epoch_loss)
    return Solution(weights, history, Status.FINISHED)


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
