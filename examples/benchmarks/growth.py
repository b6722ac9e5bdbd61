"""Time and memory with ten times the rows, the features and the classes."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import duration, header, row

from skspw import SurrogateLinearClassifier

SHAPES = [  # Rows, features, classes, and the values in a row if it is sparse.
    (100_000, 100, 10, None),
    (1_000_000, 100, 10, None),
    (100_000, 1_000, 10, None),
    (20_000, 1_000, 10, None),
    (20_000, 10_000, 10, None),
    (100_000, 100, 100, None),
    (100_000, 100, 1_000, None),
    (100_000, 100_000, 10, 50),
    (100_000, 1_000_000, 10, 50),
]


def tenfold(args):
    columns = "Fit", "Iterations", "Each", "X", "Weights", "Peak beyond X"
    header("Growth", "Rows × features × classes", *columns)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for cells in pool.map(_measure, SHAPES):
            row(*cells)


def _measure(shape):
    X, y = make_problem(*shape)
    model = SurrogateLinearClassifier()
    model.fit(X[:300, :50], y[:300] % 3)  # Load the kernel.
    Path("/proc/self/clear_refs").write_text("5")  # Linux: reset the peak.
    before, start = _resident("VmRSS"), time.perf_counter()
    model.fit(X, y)
    seconds, peak = time.perf_counter() - start, _resident("VmHWM") - before
    x_bytes = X.data.nbytes + X.indices.nbytes if shape[3] else X.nbytes
    return [
        " × ".join(f"{n:,}" for n in shape[:3]) + (", sparse" if shape[3] else ""),
        duration(seconds),
        model.n_iter_,
        duration(seconds / model.n_iter_),
        *(f"{size / 1e6:,.1f} MB" for size in (x_bytes, model.coef_.nbytes, peak)),
    ]


def make_problem(n_rows, n_features, n_classes, row_values):
    """Labels drawn from a multinomial model."""
    random = np.random.default_rng(0)
    if row_values:
        size = n_rows * row_values
        # As with words, a column's frequency falls with its rank.
        columns = (n_features ** random.random(size)).astype(np.int32)
        starts = np.arange(0, size + 1, row_values, dtype=np.int32)
        X = sparse.csr_array(
            (random.standard_normal(size), columns, starts), (n_rows, n_features)
        )
    else:
        X = random.standard_normal((n_rows, n_features))
    weights = random.standard_normal((n_features, n_classes))
    weights *= 3 / np.sqrt(row_values or n_features)
    scores = (X[at : at + 1000] @ weights for at in range(0, n_rows, 1000))
    return X, np.concatenate(
        [(g + random.gumbel(size=g.shape)).argmax(1) for g in scores]
    )


def _resident(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])
