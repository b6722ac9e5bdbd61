"""What a script feels: its start, and cores that it has to share."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor
from real_data import MissingData, load
from sklearn.model_selection import GridSearchCV
from timing import duration, header, row, side_by_side

from skspw import OvASharedPiecewiseClassifier

_DATA = {
    "load_digits": """
from sklearn.datasets import load_digits
X, y = load_digits(return_X_y=True)
""",
    "atis, as tf-idf": """
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
file = np.load({path!r})
X, y = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(file["X"]), file["y"]
""",
}
_OURS = "from skspw import LinearClassifierCV as Model"
_THEIRS = "from sklearn.linear_model import LogisticRegressionCV as Model"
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
    columns = "scikit-learn", "Empty cache", "Ratio", "Warm cache", "Ratio"
    header("A whole script, on one thread", "Data", *columns)
    for title, data in _DATA.items():
        path = Path(args.data or "", "panel", "atis.npz")
        if "{path" in data and not path.exists():
            raise MissingData(f"It needs {path}.")
        ours, theirs = (
            f"{data.format(path=str(path))}\n{model}\nModel().fit(X, y)"
            for model in (_OURS, _THEIRS)
        )
        rounds = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                rounds.append([_seconds(s, cache) for s in (theirs, ours, ours)])
        peer, *own = np.min(rounds, axis=0)
        cells = (cell for t in own for cell in (duration(t), f"{t / peer:.2f}"))
        row(title, duration(peer), *cells)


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


def _seconds(script, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
    start = time.perf_counter()
    subprocess.check_call([sys.executable, "-Wignore", "-c", script], env=environment)
    return time.perf_counter() - start


def _numbers_from(script, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return map(float, output.split())
