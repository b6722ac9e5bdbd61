"""What a script feels: its start, and cores that it has to share."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from joblib.externals.loky import get_reusable_executor
from real_data import load
from sklearn.model_selection import GridSearchCV
from timing import duration, header, row, side_by_side

from skspw import OvASharedPiecewiseClassifier

_SCRIPT = """
import time
from sklearn.datasets import load_digits
X, y = load_digits(return_X_y=True)
{imports}
times = []
for _ in range(2):
    start = time.perf_counter()
    {model}.fit(X, y)
    times.append(time.perf_counter() - start)
    print(time.time())
print(times[0] - times[1])
"""
_OURS = _SCRIPT.format(
    imports="import torch, numba, skspw",
    model="skspw.OvASharedPiecewiseClassifier('hinge')",
)
_THEIRS = _SCRIPT.format(
    imports="from sklearn.linear_model import LogisticRegression",
    model="LogisticRegression(max_iter=1000)",
)
_LOSSES = "multinomial", "hinge", "generalized_cross_entropy", "logistic"
_EACH_LOSS = """
import time, numba, torch
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from skspw import OvASharedPiecewiseClassifier as Shared, SurrogateLinearClassifier
X, y = load_digits(return_X_y=True)
X = {X} / 64
for loss in {losses}:
    kind = Shared if loss in ("hinge", "logistic") else SurrogateLinearClassifier
    marks = [time.perf_counter()]
    for _ in range(2):
        kind(loss, solver="{solver}").fit(X, y)
        marks.append(time.perf_counter())
    print(2 * marks[1] - marks[0] - marks[2])
"""


def cold_start(args):
    header("Cold start", "Process", "Start to model", "First fit less second")
    with tempfile.TemporaryDirectory() as cache:
        for title, script, repeats in (
            ("skspw, first ever", _OURS, 1),
            ("skspw, later", _OURS, 3),
            ("scikit-learn", _THEIRS, 3),
        ):
            runs = [_run(script, cache) for _ in range(repeats)]
            row(title, *(duration(max(0, seconds)) for seconds in min(runs)))


def compiling(args):
    header("The first fit of each loss in turn, less its second", "Solver", *_LOSSES)
    for solver, convert in ("lbfgs", "X"), ("dual", "csr_array(X)"):
        script = _EACH_LOSS.format(solver=solver, X=convert, losses=_LOSSES)
        with tempfile.TemporaryDirectory() as cache:
            row(solver, *map(duration, _numbers_from(script, cache)))


def sharing_cores(args):
    header("Sharing the cores", "Work", "First", "Then", "Ratio")
    model = OvASharedPiecewiseClassifier("hinge")
    X, y = load("covertype", args.data, standardise=True).train
    grid = {"weight_decay": [1e-3, 1e-2, 0.1, 1, 10, 100]}
    model.fit(X, y)
    for cv, workers in (5, "new"), (5, "running"), (12, "new"):
        if workers == "new":
            get_reusable_executor().shutdown()
        searches = [GridSearchCV(model, grid, cv=cv, n_jobs=n) for n in (1, 2)]
        a, b = side_by_side(*(partial(s.fit, X, y) for s in searches), rounds=1)
        work = f"{6 * cv} fits: n_jobs=1, then 2 {workers} workers"
        row(work, duration(a), duration(b), f"{b / a:.2f}")

    (alone,) = side_by_side(partial(model.fit, X, y))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            start = time.perf_counter()
            for _ in range(5):
                model.fit(X, y)
            busy = (time.perf_counter() - start) / 5
        finally:
            neighbour.kill()
    times = duration(alone), duration(busy), f"{busy / alone:.2f}"
    row("A fit: alone, then beside a busy process", *times)


def _run(script, cache):
    start = time.time()
    fitted, _, once = _numbers_from(script, cache)
    return fitted - start, once


def _numbers_from(script, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return map(float, output.split())
