"""The time and memory of the additive and kernel models on large made-up tables.

    python examples/benchmarks/table_growth.py

Each fit runs in a new process on every core, and its memory is the peak beyond X. It
needs Linux.
"""

import resource
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from timing import duration, header, row

from skspw import AdditiveClassifierCV, KernelClassifierCV

FITS = [
    (HistGradientBoostingClassifier, 1_000_000),
    (AdditiveClassifierCV, 1_000_000),
    (KernelClassifierCV, 30_000),
    (KernelClassifierCV, 300_000),
]


def table(n_rows, seed):
    """30 columns, of which ten have curves and two also interact."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 30))
    odds = np.sin(X[:, :10] * np.linspace(0.5, 3, 10)).sum(1) + X[:, 0] * X[:, 1]
    return X, odds > random.logistic(size=n_rows)


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def measure(kind, n_rows):
    for size in 300, 6000:  # They load the kernels.
        kind().fit(*table(size, 2))
    (X, y), (X_test, y_test) = table(n_rows, 0), table(20_000, 1)
    with open("/proc/self/statm") as file:
        before = int(file.read().split()[1]) * resource.getpagesize() / 1e9
    start = time.perf_counter()
    model = kind().fit(X, y)
    seconds, memory = time.perf_counter() - start, peak_gigabytes() - before
    loss = log_loss(y_test, model.predict_proba(X_test))
    return duration(seconds), f"{memory:.2f} GB", f"{loss:.4f}"


def main():
    header("Fits", "Model", "Rows", "Time", "Peak beyond X", "Log-loss")
    for kind, n_rows in FITS:
        with ProcessPoolExecutor(1) as pool:
            row(
                kind.__name__,
                f"{n_rows:,}",
                *pool.submit(measure, kind, n_rows).result(),
            )

    header("Predicting one row of a frame of 30 columns", "Model", "Time")
    X, y = table(2000, 0)
    X = pd.DataFrame(X).add_prefix("x").assign(x29=np.where(X[:, 29] > 0, "a", "b"))
    for kind in AdditiveClassifierCV, KernelClassifierCV:
        names = {"model": kind().fit(X, y), "first": X[:1]}
        times = timeit.repeat("model.predict_proba(first)", globals=names, number=100)
        row(kind.__name__, duration(min(times) / 100))


if __name__ == "__main__":
    main()
