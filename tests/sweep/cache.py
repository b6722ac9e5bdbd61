"""Convex optima kept on disk, so that a rerun costs only the fits."""

import os
from pathlib import Path

import joblib

from .optima import ACCURACY, refined_optimum
from .problems import RULES


def cached_optimum(problem, seed, directory):
    """The pair of `refined_optimum`."""
    digest = joblib.hash(
        (
            problem.dense_X,
            problem.y,
            problem.row_weights,
            problem.loss,
            problem.weight_decay,
            problem.fit_intercept,
            problem.l1_ratio,
            problem.group_lasso,
            *(problem.params[name] for name in RULES if name in problem.params),
        )
    )
    path = Path(directory, f"{seed}-{digest}.pair.joblib")
    if path.exists():
        return joblib.load(path)
    pair = refined_optimum(problem)
    if pair[0].gap > ACCURACY:
        return pair
    path.parent.mkdir(parents=True, exist_ok=True)
    # Runs may share the directory, and must not see half a file.
    unfinished = path.with_suffix(f".{os.getpid()}")
    joblib.dump(pair, unfinished)
    unfinished.replace(path)
    return pair
