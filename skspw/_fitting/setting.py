"""The setting in which solvers run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from numpy import ndarray

from .._capacity import check_capacity, refuse_if_out_of_memory
from .._engines import make_engine
from .._input.dataset import Dataset
from .._problem import Problem
from .._problem.moments import column_moments
from .._rows.threads import Threads


@contextmanager
def open_problem(data: Dataset, params: Mapping[str, Any]) -> Iterator[Problem]:
    """The problem, for as many fits as need it, with the threads that it runs on."""
    n_scores = data.n_scores
    check_capacity(data.X.shape[1], n_scores, n_copies=3)
    with (
        refuse_if_out_of_memory(data.X.shape[1], n_scores),
        _torch_sandbox() as threads,
    ):
        engine = make_engine(params["engine"], params["device"], data.X)
        rows = data.rows(n_scores, threads)
        yield Problem(rows, engine, n_scores, bool(params["fit_intercept"]), data.dtype)


def column_variances(data: Dataset) -> ndarray:
    """The weighted variance of each column of X."""
    with _torch_sandbox() as threads:
        moments = column_moments(data.rows(1, threads), centered=True)
    return moments.scatter.numpy() / moments.total_weight


@contextmanager
def _torch_sandbox() -> Iterator[Threads]:
    """Undo the caller's torch modes for the length of a fit."""
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        Threads() as threads,
    ):
        yield threads
