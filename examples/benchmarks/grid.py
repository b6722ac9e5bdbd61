"""The shared losses over the paper's six decays, beside scikit-learn at its defaults.

    python examples/benchmarks/grid.py --data DIR [--sets NAME ...] [--solvers NAME ...]

It times each fit on the panel's multiclass sets, on one thread, prints a summary, and
draws grid.png in the current folder. docs/performance.md has the method.
"""

import argparse
import multiprocessing
import signal
import sys
import time
import warnings
from functools import cache
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))

import panel
from timing import header, row

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

DECAYS = [1e-3, 1e-2, 0.1, 1, 10, 100]
PEERS = {"logistic": LogisticRegression, "hinge": LinearSVC}
CONVEX = {"logistic": "multinomial", "hinge": "crammer_singer"}
SHORT, SLOW_PEER, QUICK_FIT, MAX_SPREAD = 0.1, 0.5, 1.0, 20
GRID = ["set", "loss"]


def timed(model, train, test, cap):
    """The seconds and the test accuracy. A fit is ended at the `cap`."""
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, cap)
        model.fit(*train)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        return cap, np.nan
    return time.perf_counter() - start, 100 * model.score(*test)


@cache
def helper():
    return multiprocessing.get_context("fork").Pool(1)


def timed_apart(model, train, test, cap):
    """The same in another process, as no signal interrupts liblinear."""
    try:
        return helper().apply_async(timed_again, (model, train, test, 0)).get(cap)
    except multiprocessing.TimeoutError:
        helper().terminate()
        helper.cache_clear()
        return cap, np.nan


def timed_again(model, train, test, cap):
    """The lesser of two times if the first is short, and so easily disturbed."""
    first = timed(model, train, test, cap)
    return min(first, timed(model, train, test, cap)) if first[0] < SHORT else first


def time_out(*_):
    raise TimeoutError


def cells(name, args):
    splits = islice(panel.splits(name, args.data, args.seed), args.splits)
    for (at, split), loss, decay in product(enumerate(splits), args.losses, DECAYS):
        cap = args.cap
        for solver in args.solvers:
            model = OvASharedPiecewiseClassifier(loss, weight_decay=decay)
            if solver == "convex":
                convex = SurrogateLinearClassifier(CONVEX[loss], weight_decay=decay)
                found = timed_again(convex, *split, args.cap)
            elif solver == "peer":
                found = timed_apart(PEERS[loss](C=1 / decay), *split, args.cap)
            else:
                found = timed_again(model.set_params(solver=solver), *split, cap)
                if solver == "auto":  # The others matter only where they are faster.
                    cap = min(cap, max(SHORT, 1.2 * found[0]))
            yield name, at, loss, decay, solver, *found


def summarise(table, texts):
    times = table.pivot(index=[*GRID, "split", "decay"], columns="solver").seconds
    totals = times.groupby([*GRID, "split"]).sum().groupby(GRID).mean()
    header("The grid", "Measure", "Figure", "Worst")
    for loss, own in totals.groupby("loss"):
        if "peer" in own:
            ratios = own.auto / own.peer
            _ratio_row(f"{loss} over its peer", ratios)
            _ratio_row("the same, where that is slow", ratios[own.peer > SLOW_PEER])
        if "convex" in own:
            ratios = (own.auto / own.convex).drop(texts, level="set", errors="ignore")
            _ratio_row(f"{loss} over {CONVEX[loss]}, on dense sets", ratios)
    quickest = times.auto.groupby([*GRID, "split"]).transform("min")
    is_slow = times.auto > np.maximum(QUICK_FIT, MAX_SPREAD * quickest)
    slowest = f"{times.auto.max():.1f} s, {_named(times.auto.idxmax())}"
    row("Slow fits", f"{is_slow.sum()} of {len(is_slow)}", slowest)
    if {"lbfgs", "dual"} <= set(times):
        ratios = times.auto / times[["lbfgs", "dual"]].min(axis=1)
        worst = f"{ratios.max():.1f}, {_named(ratios.idxmax())}"
        row("auto within twice the better solver", f"{(ratios <= 2).mean():.1%}", worst)


def _ratio_row(title, ratios):
    if len(ratios):
        worst = f"{ratios.max():.2f}, {ratios.idxmax()[0]}"
        row(title, f"{np.exp(np.log(ratios).mean()):.2f}", worst)


def _named(cell):
    name, loss, _, decay = cell
    return f"{name}, {loss} at {decay:g}"


def draw(table):
    import matplotlib.pyplot as plt
    from matplotlib.colors import LogNorm

    table = table[~table.solver.isin(["lbfgs", "dual"])]
    groups = list(table.groupby(["loss", "solver"], sort=False))
    size = 1.6 * len(groups) + 2.5, 7
    figure, axes = plt.subplots(
        1, len(groups), sharey=True, squeeze=False, figsize=size, layout="constrained"
    )
    for ax, ((loss, solver), own) in zip(axes[0], groups, strict=True):
        times = own.pivot_table("seconds", "set", "decay", "max")
        image = ax.imshow(times, "RdYlBu_r", LogNorm(0.01, 10), aspect="auto")
        titles = {"peer": PEERS[loss].__name__, "convex": CONVEX[loss]}
        ax.set_title(titles.get(solver, f"{loss}, {solver}"), size=9)
        ax.set_xticks(range(len(DECAYS)), [f"{d:g}" for d in DECAYS], rotation=90)
        ax.set_yticks(range(len(times)), times.index)
    figure.colorbar(image, ax=axes, label="seconds, on the slowest split")
    figure.supxlabel("weight_decay")
    figure.savefig("grid.png", dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--losses", nargs="+", default=list(PEERS))
    parser.add_argument(
        "--solvers", nargs="+", default=["auto", "lbfgs", "dual", "convex", "peer"]
    )
    parser.add_argument("--splits", type=int, default=2, help="at most, for each set")
    parser.add_argument("--cap", type=float, default=12, help="seconds for one fit")
    parser.add_argument("--seed", type=int, default=40)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers stop at max_iter in many cells.
    signal.signal(signal.SIGALRM, time_out)

    def first_split(name):
        return next(panel.splits(name, args.data, args.seed))

    names = args.sets or [
        n for n in panel.kinds(args.data) if first_split(n)[0].y.max() > 1
    ]
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name, loss, solver in product(("ecoli", "atis"), PEERS, ("lbfgs", "dual")):
            train = first_split(name)[0]  # These fits compile.
            OvASharedPiecewiseClassifier(loss, solver=solver).fit(*train)
            convex = SurrogateLinearClassifier(CONVEX[loss], solver=solver)
            for convex.weight_decay in 1, 10:  # Those take steps in either precision.
                convex.fit(*train)
        columns = "set", "split", "loss", "decay", "solver", "seconds", "accuracy"
        table = pd.DataFrame(
            [c for n in names for c in cells(n, args)], columns=columns
        )
    table.to_csv("grid.csv", index=False)
    summarise(
        table, [n for n, kind in panel.kinds(args.data).items() if kind == "text"]
    )
    draw(table)


if __name__ == "__main__":
    main()
