"""Whole fits on dense tables: five tall ones, and six small ones in float32."""

import numpy as np
import peers
from races import COLUMNS, fit_times, ours, print_means, race, race_liblinear
from real_data import TITLES, load
from timing import duration, header, row

from skspw import OvASharedPiecewiseClassifier

SETS = ["letter", "pendigits", "covertype", "usps", "mnist"]
SMALL_SETS = ["satimage", "vehicle", "vowel", "marketing", "magic", "phoneme"]


def multinomial(args):
    _multinomial(training_sets(args), args.cap)


def crammer_singer(args):
    _crammer_singer(training_sets(args), args.cap)


def small(args):
    sets = [
        (TITLES[name], *load(name, args.data, standardise=True, dtype=np.float32).train)
        for name in SMALL_SETS
    ]
    _multinomial(sets, args.cap)
    _crammer_singer(sets, args.cap)


def shared(args):
    columns = ["shared hinge", "Crammer-Singer", "Ratio"]
    columns += ["shared logistic", "multinomial", "Ratio"]
    header("The shared losses", "Data", *columns)
    models = [OvASharedPiecewiseClassifier("hinge"), ours("crammer_singer")]
    models += [OvASharedPiecewiseClassifier("logistic"), ours("multinomial")]
    ratios = []
    for title, X, y in training_sets(args):
        for model in models:
            model.fit(X[:1000], y[:1000])  # Load the kernels.
        pairs = fit_times(X, y, *models).reshape(2, 2)
        cells = [[duration(a), duration(b), f"{a / b:.2f}"] for a, b in pairs]
        row(title, *cells[0], *cells[1])
        ratios.append(pairs[:, 0] / pairs[:, 1])
    print_means(*zip(*ratios, strict=True))


def training_sets(args):
    for name in args.sets:
        yield TITLES[name], *load(name, args.data, standardise=True).train


def _multinomial(sets, cap):
    header("Multinomial", "Data", *COLUMNS)
    ratios = []
    for title, X, y in sets:
        rivals = peers.scikit_learn(1) | peers.cyanure(1, y)
        ratio, cells, _ = race(ours("multinomial"), rivals, X, y, cap)
        row(title, *cells)
        ratios.append(ratio)
    print_means(ratios)


def _crammer_singer(sets, cap):
    header("Crammer-Singer", "Data", *COLUMNS, "Intercept")
    ratios = []
    for title, X, y in sets:
        ratio, cells, _ = race_liblinear("crammer_singer", X, y, cap)
        row(title, *cells)
        ratios.append(ratio)
    print_means(ratios)
