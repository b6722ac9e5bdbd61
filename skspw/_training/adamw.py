"""Fit with AdamW, on the paper's schedule or a pass at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from sklearn.utils import check_random_state

from .._engines import make_engine
from .._input.dataset import Dataset
from .._losses import Loss
from .._rows.base import working_dtype
from .._rows.memory import MemoryRows
from .._solvers.adamw import AdamState, run_epochs
from .._solvers.batches import MeanLoss
from .capacity import check_capacity
from .common import Trained, abandoned_shares, for_classes, progress, torch_sandbox

_N_EPOCHS = 50


def schedule(params: dict[str, Any]) -> list[float]:
    """The learning rate of each epoch of a fit."""
    return [
        params["learning_rate"] * 0.5 ** (epoch // params["lr_halving_epochs"])
        for epoch in range(params["max_iter"] or _N_EPOCHS)
    ]


def train(
    data: Dataset,
    loss: Loss,
    params: dict[str, Any],
    weight_decay: float,
    learning_rates: Sequence[float],
    start: ndarray | None,
    saved: dict[str, ndarray] | None = None,
) -> Trained:
    """Run an epoch at each rate, from `start` and its `saved` moments if given."""
    loss, n_scores = for_classes(loss, len(data.classes))
    generator = _generator(params["random_state"], int(saved["step"]) if saved else 0)
    n_features, dtype = data.X.shape[1], working_dtype(data.X)
    check_capacity(n_features, n_scores, n_copies=7)
    if start is None:  # As `torch.nn.Linear` does.
        start = generator.uniform(-1, 1, (n_features + 1, n_scores)) / np.sqrt(
            n_features
        )

    with (
        torch_sandbox() as threads,
        progress(params["verbose"], "adamw", len(learning_rates)) as report,
    ):
        engine = make_engine(params["engine"], params["device"], data.X)
        rows = data.rows(n_scores, threads)
        assert isinstance(rows, MemoryRows)
        objective = MeanLoss(rows.block, engine, loss, params["fit_intercept"])
        weights = torch.from_numpy(np.array(start, dtype, order="C"))
        weights[-1] *= bool(params["fit_intercept"])
        state = AdamState.fresh(weights)
        for name, array in (saved or {}).items():
            getattr(state, name).numpy()[...] = array
        solution = run_epochs(
            objective,
            weights,
            state,
            learning_rates=learning_rates,
            weight_decay=weight_decay,
            batch_size=params["batch_size"],
            generator=generator,
            report=report,
        )
        fitted = weights.numpy().astype(data.dtype)
        return Trained(
            fitted,
            objective(weights, rows.block.index)[0],
            solution.history,
            abandoned=abandoned_shares(rows, fitted),
            adam_state={name: part.numpy() for name, part in state._asdict().items()},
        )


def _generator(random_state: Any, step: int) -> np.random.Generator:
    """A stream that differs from pass to pass, and leaves NumPy's global one alone."""
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(
        [check_random_state(random_state).randint(2**31), step]
    )
