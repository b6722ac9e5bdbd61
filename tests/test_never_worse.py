"""`LinearClassifierCV` is about as good as tuned logistic regression, or better.

Run this file with two seeds, the first and one past the last, to try fresh problems.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import (
    GroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
)

from skspw import LinearClassifierCV

N_TEST = 6000


class Problem(NamedTuple):
    title: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    cv: object
    X_test: np.ndarray
    y_test: np.ndarray


def draw(seed):
    """Gaussian classes, with a splitter and with one of each kind of difficulty."""
    random = np.random.default_rng(seed)
    splitter = random.choice(["stratified", "grouped", "time", "single"])
    weighting = random.choice(["none", "none", "counts", "heavy", "lognormal"])
    oddity = random.choice(["none", "late class", "rare class", "late column", "level"])
    dtype = random.choice([np.float32, np.float64])
    n_classes, width = random.choice([2, 2, 3, 6]), random.choice([3, 10, 40])
    n = int(n_classes * random.choice([6, 25, 100, 400]))

    y = np.append(np.arange(n), np.arange(N_TEST)) % n_classes
    if oddity == "rare class":
        is_moved = (y == 1) & (random.random(len(y)) < 0.85)
        y[3 * n_classes :][is_moved[3 * n_classes :]] = 0
    elif oddity == "late class" and n_classes > 2:
        y[:n][(y[:n] == 2) & (np.arange(n) < 0.85 * n - n_classes)] = 0
    centers = random.normal(size=(n_classes, width)) * random.uniform(1, 3) / width**0.5
    X = centers[y] + random.normal(size=(len(y), width))

    groups = None
    if splitter == "grouped":  # The rows of a group share a label and an offset.
        groups = 5 * y[:n] + np.arange(n) // n_classes % 5
        X[:n] += 0.3 * random.normal(size=(5 * n_classes, width))[groups]
        X[n:] += 0.3 * random.normal(size=(N_TEST, width))
    if oddity == "late column":
        X[: int(0.9 * n), 0] = 0
    elif oddity == "level":  # The test rows have a level that training lacks.
        X = np.c_[X, np.eye(3)[random.integers(3, size=len(y))]]
        X[n:, -3:] = 0

    weights = {
        "none": np.ones(n),
        "counts": random.integers(1, 50, n),
        "heavy": np.where(np.arange(n) == n // 2, 3.0 * n, 1),
        "lognormal": random.lognormal(size=n),
    }[weighting]
    cv = {
        "stratified": StratifiedKFold(3),
        "grouped": GroupKFold(3),
        "time": TimeSeriesSplit(3),
        "single": StratifiedShuffleSplit(1, test_size=0.3, random_state=0),
    }[splitter]
    title = f"{n}x{width}, {n_classes} classes, {splitter}, {weighting}, {oddity}"
    X = X.astype(dtype)
    return Problem(title, X[:n], y[:n], weights, groups, cv, X[n:], y[n:])


def tuned_logistic_regression(problem):
    """What `LogisticRegressionCV` does for log-loss, also if a fold lacks a class."""
    X, y, weights = problem.X.astype(float), problem.y, problem.weights
    Cs = np.logspace(-4, 4, 10)
    losses = np.zeros(len(Cs))
    for train, test in problem.cv.split(X, y, problem.groups):
        model = LogisticRegression(warm_start=True)
        test = test[np.isin(y[test], y[train])]
        for at, C in enumerate(Cs if len(set(y[train])) > 1 and len(test) else []):
            model.set_params(C=C).fit(X[train], y[train], weights[train])
            g = model.decision_function(X[test])
            logs = log_softmax(np.c_[0 * g, g] if g.ndim == 1 else g, axis=1)
            own = logs[np.arange(len(test)), model.classes_.searchsorted(y[test])]
            losses[at] -= np.average(own, weights=weights[test])
    return LogisticRegression(C=Cs[losses.argmin()]).fit(X, y, weights)


def compare(problem):
    """Return our log-loss and the peer's, and the largest shortfall in a recall."""
    _, X, y, weights, groups, cv, X_test, y_test = problem
    with warnings.catch_warnings(action="ignore"):
        ours = LinearClassifierCV(cv=cv).fit(X, y, weights, groups=groups)
        models = ours, tuned_logistic_regression(problem)
    losses = [log_loss(y_test, m.predict_proba(X_test).astype(float)) for m in models]
    own, peer = (recall_score(y_test, m.predict(X_test), average=None) for m in models)
    # A peer that predicts one class everywhere has a recall of 1 for it.
    shortfall = (peer - own).max() - max(0, (own - peer).max())
    return *losses, shortfall, own.mean() - peer.mean()


def is_near(problem, loss, peer_loss, shortfall, gain):
    # Both are noisy where a class has few rows.
    noise = np.bincount(problem.y).min() ** -0.5
    return loss < (1.1 + noise) * peer_loss + 0.02 and shortfall < 0.1 + noise / 2


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(2)
def test_on_drawn_problems(seed):
    problem = draw(seed)
    assert is_near(problem, *compare(problem)), problem.title


if __name__ == "__main__":
    found = []
    for seed in range(*map(int, sys.argv[1:])):
        found.append(compare(problem := draw(seed)))
        if not is_near(problem, *found[-1]):
            print(seed, problem.title, np.round(found[-1], 3))
    loss, peer_loss, _, gain = np.transpose(found)
    print(f"Log-loss ratio {np.exp(np.log(loss / peer_loss).mean()):.3f}", end=", ")
    print(f"mean recall {100 * gain.mean():+.2f} points")
