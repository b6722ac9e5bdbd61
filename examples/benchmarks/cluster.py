"""What Dask adds to an iteration."""

import os
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from timing import duration, header, row, side_by_side

from skspw import SurrogateLinearClassifier
from skspw.datasets import make_linear_cube

_SHORT, _LONG = 9, 19


# Dask sets thread limits in the environment, which later sections would inherit.
@patch.dict(os.environ)
def overhead(args):
    import dask.array as da
    from dask.distributed import Client, wait

    header("An iteration on 1,000,000 × 100 × 10", "Rows", "Time", "Overhead")
    X, y = make_linear_cube(1_000_000)
    X = X.astype(np.float32)
    in_memory = _iteration(X, y)
    row("in memory", duration(in_memory), "")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        for n_blocks in (2, 16, 64):
            with warnings.catch_warnings(action="ignore"):  # About the size of X.
                blocks = da.from_array(X, (-(-len(y) // n_blocks), -1)).persist()
            wait(blocks)
            seconds = _iteration(blocks, y)
            row(f"{n_blocks} blocks", duration(seconds), duration(seconds - in_memory))


def _iteration(X, y):
    """The time of a long fit less a short one, for each extra iteration.

    Both end before the optimum, so that each iteration is one pass.
    """
    fits = [
        partial(SurrogateLinearClassifier(max_iter=n).fit, X, y)
        for n in (_SHORT, _LONG)
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        short, long = side_by_side(*fits, rounds=3, budget=25)
    return (long - short) / (_LONG - _SHORT)
