"""What Dask adds to an iteration."""

import time
import warnings

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from timing import duration, header, row

from skspw import SurrogateLinearClassifier
from skspw.datasets import make_linear_cube


def overhead(args):
    import dask.array as da
    from dask.distributed import Client, wait

    header("An iteration on 1,000,000 × 100 × 10", "Rows", "Time", "Overhead")
    X, y = make_linear_cube(1_000_000)
    X = X.astype(np.float32)
    in_memory = _iteration(X, y)
    row("in memory", duration(in_memory), "")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        for n_blocks in (2, 16, 128):
            with warnings.catch_warnings(action="ignore"):  # About the size of X.
                blocks = da.from_array(X, (-(-len(y) // n_blocks), -1)).persist()
            wait(blocks)
            seconds = _iteration(blocks, y)
            row(f"{n_blocks} blocks", duration(seconds), duration(seconds - in_memory))


def _iteration(X, y):
    """The time of a long fit less a short one, for each extra iteration."""
    model, times = SurrogateLinearClassifier(tol=0), []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for max_iter in (1, 10, 30):  # The first fit loads the kernel.
            start = time.perf_counter()
            n_iter = clone(model).set_params(max_iter=max_iter).fit(X, y).n_iter_
            times.append((time.perf_counter() - start, n_iter))
    seconds, n_iter = np.subtract(times[2], times[1])
    return seconds / n_iter
