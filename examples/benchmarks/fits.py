"""Whole fits at skspw's defaults, against peers that are held to the same quality."""

from functools import partial
from statistics import geometric_mean

import numpy as np
import peers
from capped import fit_within
from objectives import objective
from real_data import TITLES, load
from scipy import sparse
from sklearn.base import clone
from timing import duration, header, row, side_by_side

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

SETS = ["letter", "pendigits", "covertype", "usps", "mnist"]
COLUMNS = "Data", "skspw", "Its excess", "Fastest peer", "Its time", "Speed-up"
TIGHT = {"tol": 1e-7, "max_iter": 20_000}


def multinomial(args):
    header("Multinomial", *COLUMNS)
    ratios = []
    for title, X, y in training_sets(args):
        rivals = peers.scikit_learn(1) | peers.cyanure(1, len(y))
        ratio, cells = _race(_ours("multinomial", 1), rivals, X, y, args.cap)
        row(title, *cells)
        ratios.append(ratio)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


def crammer_singer(args):
    header("Crammer-Singer", *COLUMNS, "Intercept", "Over liblinear's defaults")
    ratios = []
    for title, X, y in training_sets(args):
        ratio, default_ratio, cells = _race_liblinear(X, y, args.cap)
        row(title, *cells)
        ratios.append((ratio, default_ratio))
    means = [f"{geometric_mean(column):.1f}" for column in zip(*ratios, strict=True)]
    print("\nGeometric means:", " and ".join(means))


def text(args):
    header("20 Newsgroups", "Loss", *COLUMNS[1:])
    train, val, _ = load("news20", args.data, standardise=False)
    X, y = sparse.vstack([train.X, val.X], "csr"), np.r_[train.y, val.y]
    rivals = peers.scikit_learn(0.1, ("saga", "sag", "newton-cg", "lbfgs"))
    row("multinomial", *_race(_ours("multinomial", 0.1), rivals, X, y, args.cap)[1])
    row("Crammer-Singer", *_race_liblinear(X, y, args.cap)[2])


def shared(args):
    columns = ["shared hinge", "Crammer-Singer", "Ratio"]
    columns += ["shared logistic", "multinomial", "Ratio"]
    header("The shared losses", "Data", *columns)
    models = [OvASharedPiecewiseClassifier("hinge"), _ours("crammer_singer", 1)]
    models += [OvASharedPiecewiseClassifier("logistic"), _ours("multinomial", 1)]
    ratios = []
    for title, X, y in training_sets(args):
        for model in models:
            model.fit(X[:1000], y[:1000])  # Load the kernels.
        times = side_by_side(*(partial(model.fit, X, y) for model in models), budget=40)
        pairs = times.reshape(2, 2)
        cells = [[duration(a), duration(b), f"{a / b:.2f}"] for a, b in pairs]
        row(title, *cells[0], *cells[1])
        ratios.append(pairs[:, 0] / pairs[:, 1])
    means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    print("\nGeometric means:", " and ".join(means))


def training_sets(args):
    for name in args.sets:
        yield TITLES[name], *load(name, args.data, standardise=True).train


def _ours(loss, weight_decay):
    return SurrogateLinearClassifier(loss, weight_decay=weight_decay)


def _race(ours, rivals, X, y, cap, best=None):
    """The speed-up, and a table row. `best` is the lowest objective known."""
    value = partial(objective, ours.loss, X=X, y=y, weight_decay=ours.weight_decay)
    best = best or value(clone(ours).set_params(**TIGHT).fit(X, y))
    goal = best * (1.001 if ours.loss == "multinomial" else 1.01)
    name, rival, lowest = peers.fastest(rivals, X, y, value, goal, cap)
    models = [ours] if rival is None else [ours, rival]
    times = side_by_side(*(partial(model.fit, X, y) for model in models))
    bound, theirs = ("> ", cap) if rival is None else ("", times[1])
    ratio, excess = theirs / times[0], value(ours) / min(best, lowest) - 1
    cells = [duration(times[0]), f"{excess:.2%}", name, bound + duration(theirs)]
    return ratio, [*cells, f"{bound}{ratio:.2f}"]


def _race_liblinear(X, y, cap):
    """liblinear penalises the intercept, which goes if that keeps it from the goal."""
    ours = _ours("crammer_singer", 1)
    value = partial(objective, ours.loss, X=X, y=y, weight_decay=1)
    best = value(clone(ours).set_params(**TIGHT).fit(X, y))
    stack = sparse.hstack if sparse.issparse(X) else np.hstack
    penalised = clone(ours).set_params(fit_intercept=False, **TIGHT)
    weights = penalised.fit(stack([X, np.ones((len(y), 1))]), y).coef_
    penalised.coef_, penalised.intercept_ = weights[:, :-1], weights[:, -1]
    if value(penalised) > 1.005 * best:
        ours.fit_intercept, best = False, None

    rivals = peers.liblinear(1, ours.fit_intercept)
    ratio, cells = _race(ours, rivals, X, y, cap, best)
    default = fit_within(cap, rivals["liblinear"], X, y)
    bound, seconds = ("> ", cap) if default is None else ("", default[1])
    default_ratio = seconds / side_by_side(partial(ours.fit, X, y), budget=3)[0]
    cells += ["yes" if ours.fit_intercept else "no", f"{bound}{default_ratio:.2f}"]
    return ratio, default_ratio, cells
