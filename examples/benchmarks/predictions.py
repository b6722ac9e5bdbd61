"""Check the predictions of default fits over the panel, and print the worst cases.

    python examples/benchmarks/predictions.py --data DIR [--only SECTION ...]

docs/performance.md and docs/results.md have the figures.
"""

import argparse
import sys
import warnings
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import optimum
import panel
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight
from timing import header, row

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

DECAYS = [1e4, 1e3, 100, 10, 1, 0.1, 0.01, 1e-3]
SOLVERS = ["lbfgs", "dual"]
HINGES = ["crammer_singer", "weston_watkins", "ova_hinge"]
NON_CONVEX = {
    "shared logistic": OvASharedPiecewiseClassifier("logistic"),
    "shared hinge": OvASharedPiecewiseClassifier("hinge"),
    "shared squared hinge": OvASharedPiecewiseClassifier("squared_hinge"),
    "shared exponential": OvASharedPiecewiseClassifier("exponential"),
    "GCE": SurrogateLinearClassifier("generalized_cross_entropy"),
}
SCALES = {
    "plain": lambda X: (X, 1),
    "unit_weight": lambda X: (X, 1 / X.shape[0]),
    "tiny_units": lambda X: (1e-3 * X, 1),
    "l1_rows": lambda X: (normalize(X, "l1"), 1),
}
"""Each gives X, and the weight of a row."""
_TIGHT_TOL = 1e-8
"""It asks for a gap 30 times smaller than the default does."""


def smooth(args):
    def shortfalls(loss, train, test, weights):
        best = optimum.Optimum(loss, *train, weights)
        for decay in args.decays:
            expected = best.fit(decay).predict(test.X)
            for solver in SOLVERS:
                model = _fit(loss, decay, train, weights, solver=solver)
                yield decay, model, 100 * np.mean(model.predict(test.X) != expected)

    title = "Predictions that differ from the optimum's, in percent"
    _print_worst(title, optimum.LOSSES, shortfalls, 1.0, args)


def hinges(args):
    def shortfalls(loss, train, test, weights):
        for decay in args.decays:
            tight = _fit(loss, decay, train, weights, solver="lbfgs", tol=_TIGHT_TOL)
            for solver in SOLVERS:
                model = _fit(loss, decay, train, weights, solver=solver)
                yield decay, model, 100 * (tight.score(*test) - model.score(*test))

    title = "Accuracy below that of a far tighter fit, in points"
    _print_worst(title, HINGES, shortfalls, 0.5, args)


def non_convex(args):
    title = "Accuracy; macro F1, in points over the multinomial loss at a decay of 0.1"
    header(title, "Set", "Kind", "multinomial", *NON_CONVEX)
    models = [SurrogateLinearClassifier(weight_decay=0.1), *NON_CONVEX.values()]
    for name, kind in _sets(args).items():
        splits = panel.splits(name, args.data, args.seed)
        scores = np.mean([[_scores(m, *split) for m in models] for split in splits], 0)
        gains = ("{:+.1f}; {:+.1f}".format(*pair) for pair in scores[1:] - scores[0])
        row(name, kind, "{:.1f}; {:.1f}".format(*scores[0]), *gains)


def _scores(model, train, test):
    guesses = model.fit(*train).predict(test.X)
    macro_f1 = f1_score(test.y, guesses, average="macro")
    return 100 * accuracy_score(test.y, guesses), 100 * macro_f1


def _fit(loss, decay, train, weights, **params):
    model = SurrogateLinearClassifier(loss, weight_decay=decay, **params)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(*train, sample_weight=weights)
    model.has_warned = any(w.category is ConvergenceWarning for w in caught)
    return model


def _print_worst(title, losses, shortfalls, limit, args):
    """Print a row a set, from its first split under each loss, scale and weighting."""
    counted = "Fits", f"Over {limit}", f"Under -{limit}", "Warned"
    header(title, "Set", *counted, "Mean", "Worst", "Where")
    losses = [loss for loss in losses if not args.losses or loss in args.losses]
    for name in _sets(args):
        parts, found = next(panel.splits(name, args.data, args.seed)), []
        for loss, scale, balance in product(losses, args.scales, [None, "balanced"]):
            (X, weight), (X_test, _) = (SCALES[scale](part.X) for part in parts)
            train, test = parts[0]._replace(X=X), parts[1]._replace(X=X_test)
            weights = weight * compute_sample_weight(balance, train.y)
            for decay, model, shortfall in shortfalls(loss, train, test, weights):
                where = loss, f"{decay:g}", model.solver, scale, balance or "unweighted"
                found.append((shortfall, model.has_warned, ", ".join(where)))
        values, warned, places = map(np.array, zip(*found, strict=True))
        counts = len(values), sum(values > limit), sum(values < -limit), sum(warned)
        worst = f"{values.max():.2f}", places[values.argmax()] if values.any() else ""
        row(name, *counts, f"{values.mean():.3f}", *worst)


def _sets(args):
    kinds = panel.kinds(args.data)
    return {name: kinds[name] for name in args.sets or kinds}


SECTIONS = {"smooth": smooth, "hinges": hinges, "non_convex": non_convex}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="it holds panel/")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--losses", nargs="+", choices=optimum.LOSSES + HINGES)
    parser.add_argument("--decays", nargs="+", type=float, default=DECAYS)
    parser.add_argument("--scales", nargs="+", choices=SCALES, default=["plain"])
    parser.add_argument("--seed", type=int, default=40, help="develop on lower ones")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The model has abandoned")
    for name in args.only:
        SECTIONS[name](args)


if __name__ == "__main__":
    main()
