"""What running either solver involves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from .._input.dataset import Dataset
from .._losses import Loss
from .._problem.moments import column_moments
from .._rows.base import Block, Rows
from .._rows.threads import Threads
from .._scores import predict_indices

_ROWS_PER_CLASS = 100


@dataclass(frozen=True)
class Trained:
    """A model, in NumPy and plain values."""

    weights: ndarray
    """W with a row per feature, and then the intercept."""
    objective: float
    history: list[float]
    abandoned: ndarray
    """The share of the training weight in each class that is never predicted."""
    complaint: str = ""
    """What to change, if the solver did not converge."""
    adam_state: dict[str, ndarray] | None = None


@contextmanager
def torch_sandbox() -> Iterator[Threads]:
    """Undo the caller's torch modes for the length of a fit."""
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        Threads() as threads,
    ):
        yield threads


@contextmanager
def progress(
    verbose: int, name: str, total: int | None
) -> Iterator[Callable[[float], Any]]:
    """A function to call with the loss after each iteration."""
    if not verbose:
        yield lambda value: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=name, total=total) as bar:

        def report(value: float) -> None:
            bar.set_postfix(loss=f"{value:.6g}", refresh=False)
            bar.update()

        yield report


def for_classes(loss: Loss, n_classes: int) -> tuple[Loss, int]:
    """The loss to minimise, and the number of scores that it takes."""
    return (loss.binary(), 1) if n_classes == 2 else (loss, n_classes)


def column_variances(data: Dataset) -> ndarray:
    """The weighted variance of each column of X."""
    with torch_sandbox() as threads:
        moments = column_moments(data.rows(1, threads), centered=True)
    return moments.scatter.numpy() / moments.total_weight


def abandoned_shares(rows: Rows, weights: ndarray) -> ndarray:
    """The weight's share in each class that is predicted for no sampled row."""
    n_classes = max(2, weights.shape[1])
    stride = max(1, rows.n_rows // (_ROWS_PER_CLASS * n_classes))
    labelled, predicted = rows.sum(_count_classes, weights, n_classes, stride)
    return labelled[(labelled > 0) & (predicted == 0)] / labelled.sum()


def _count_classes(
    block: Block, weights: ndarray, n_classes: int, stride: int
) -> tuple[ndarray, ndarray]:
    labelled, predicted = np.zeros((2, n_classes))
    for rows in block.take(block.index[::stride]).chunks(n_classes, weights.size):
        labelled += np.bincount(
            block.labels[rows], block.sample_weight[rows], n_classes
        )
        guesses = predict_indices(block.X[rows], weights[:-1].T, weights[-1])
        predicted += np.bincount(guesses, minlength=n_classes)
    return labelled, predicted
