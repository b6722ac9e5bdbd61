"""Switch off each special case of the solvers, and print what that costs.

    python examples/benchmarks/ablation.py --data DIR [--seeds FIRST END] [--only TEXT]

Each fit of the real data and the sweep is run as it is, and then without each mechanism
that its methods use. ablation.md, beside this script, has the method and the table.
It needs the repository's tests, and a system with SIGALRM.
"""

import argparse
import copy
import signal
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

import numpy as np
import panel
from mechanisms import MECHANISMS
from models import accuracy_of, make
from real_data import Part, load, load_sentences
from sklearn.feature_extraction.text import TfidfVectorizer
from sweep.check import blank_record, judge, starting_model
from sweep.problems import draw
from timing import header, row

SETTINGS = [
    ("multinomial", {}),
    ("logistic", {}),
    ("hinge", {}),
    ("crammer_singer", {"weight_decay": 0.1}),
    ("ova_squared_hinge", {"weight_decay": 0.01}),
    ("generalized_cross_entropy", {"weight_decay": 0.1}),
    ("multinomial", {"weight_decay": 1e-3}),
    ("squared_hinge", {"weight_decay": 0.1}),
    ("ova_hinge", {"weight_decay": 1, "solver": "lbfgs"}),
    ("logistic", {"weight_decay": 0.3, "solver": "lbfgs"}),
    ("multinomial", {"weight_decay": 0.1, "l1_ratio": 1}),
    ("hinge", {"weight_decay": 1, "l1_ratio": 0.5}),
]
LARGE_SETS = [
    *((name, True) for name in ("letter", "pendigits", "covertype", "usps")),
    *((name, False) for name in ("covertype", "shuttle", "magic", "banking77_minilm")),
]
"""Each with whether to standardise it."""
_PATIENCE = 8
"""A fit is cut off at this multiple of its usual time, plus a second."""


class Outcome(NamedTuple):
    seconds: float
    model: object = None
    """None if the fit was cut off, or failed."""
    result: object = None


class Effect(NamedTuple):
    """What switching off one mechanism did to one fit that it changed."""

    case: str
    ratio: float
    new_misses: int
    accuracy: float | None


def timed_fit(model, data, limit):
    """Fit a copy, for at most `limit` seconds."""

    def cut_off(*args):
        raise TimeoutError

    model, start = copy.copy(model), time.process_time()
    signal.signal(signal.SIGALRM, cut_off)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        result = model._fit(*data)
    except (TimeoutError, ValueError):
        return Outcome(time.process_time() - start)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Outcome(time.process_time() - start, model, result)


def effects(name, model, data, compare, args):
    """Yield each mechanism that changes this fit, with its `Effect`."""
    timed_fit(model, data, 4 * args.limit)  # It compiles.
    usual = timed_fit(model, data, args.limit)
    if usual.model is None:
        return
    for title, mechanism in MECHANISMS.items():
        applies = any(m.startswith(mechanism.method) for m in usual.result.methods)
        if not (applies and any(text in title for text in args.only)):
            continue
        with mechanism.switched_off():
            other = timed_fit(model, data, _PATIENCE * usual.seconds + 1)
        ratio = other.seconds / usual.seconds
        if other.model is None:  # A miss. An early error is no speed-up.
            yield title, Effect(name, max(ratio, 1.0), 1, None)
        elif other.result.history != usual.result.history or not np.array_equal(
            other.result.coef, usual.result.coef
        ):
            yield title, Effect(name, ratio, *compare(usual, other))


def real_cases(args):
    """The sets take turns at a third of the settings, from the first seed on."""
    for turn, (name, train, test) in enumerate(real_sets(args), args.seeds[0]):
        for loss, params in SETTINGS[turn % 3 :: 3]:
            compare = partial(_compare_on_real_data, loss, test)
            model = make(loss, **params)
            yield f"{name} {loss} {params}", model, (*train, None), compare


def real_sets(args):
    """The panel's sets have at most 4,000 rows, so some larger ones follow."""
    for name in panel.kinds(args.data):
        yield name, *next(panel.splits(name, args.data, args.seeds[0]))
    for name, standardise in LARGE_SETS:
        split = load(name, args.data, standardise=standardise)
        yield name + " raw" * (not standardise), split.train, split.test
    train, _, test = load_sentences(args.data)
    words = TfidfVectorizer(ngram_range=(1, 2)).fit(train.X)
    yield "banking77", *(Part(words.transform(X), y) for X, y in (train, test))


def _compare_on_real_data(loss, test, usual, other):
    """A miss is a warning, or an objective that the other fit shows to be too high."""

    def misses(fit, rival):
        is_high = (
            fit.result.objective > (1 + accuracy_of(loss)) * rival.result.objective
        )
        return bool(fit.result.message) or is_high

    change = other.model.score(*test) - usual.model.score(*test)
    return misses(other, usual) - misses(usual, other), 100 * change


def sweep_cases(args):
    """The seeds take turns at L-BFGS, the dual solver, L1, and factors and bounds."""
    for seed in range(*args.seeds):
        solver = ["lbfgs", "dual", "auto", "auto"][seed % 4]
        problem = draw(seed, l1=seed % 4 == 2, rules=seed % 4 == 3)
        data = problem.X, problem.y, problem.sample_weight
        compare = partial(_compare_on_sweep, seed, problem, args.cache, {})
        yield f"seed {seed}", starting_model(problem, solver), data, compare


def _compare_on_sweep(seed, problem, cache, known, usual, other):
    def misses(fit):
        record = blank_record(seed, problem)
        record.warning = fit.result.message or None
        return judge(record, problem, fit.model, cache).outcome != "ok"

    if not known:
        known["usual"] = misses(usual)
    return misses(other) - known["usual"], None


def report(found, n_cases):
    columns = "Fits changed", "Time", "Worst", "Misses", "Accuracy", "Worst"
    header(f"Without each mechanism, over {n_cases} fits", "Mechanism", *columns)
    for title, seen in found.items():
        ratios = np.array([effect.ratio for effect in seen] or [1.0])
        changes = [e.accuracy for e in seen if e.accuracy is not None]
        row(
            title,
            len(seen),
            f"{np.exp(np.log(ratios).mean()):.2f}",
            f"{ratios.max():.1f}",
            f"{sum(effect.new_misses for effect in seen):+d}",
            f"{np.mean(changes):+.2f}" if changes else "",
            f"{min(changes):+.1f}" if changes else "",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="without it, only the sweep is run")
    parser.add_argument("--seeds", type=int, nargs=2, default=[900_000, 900_240])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the titles")
    parser.add_argument("--limit", type=float, default=3, help="skip slower fits")
    parser.add_argument("--cache", default=tempfile.mkdtemp(), help="for the optima")
    parser.add_argument("--verbose", action="store_true", help="print each effect")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    found = {title: [] for title in MECHANISMS if any(t in title for t in args.only)}
    n_cases = 0
    for case in chain(real_cases(args) if args.data else [], sweep_cases(args)):
        n_cases += 1
        for title, effect in effects(*case, args):
            found[title].append(effect)
            if args.verbose:
                print(title, *effect, sep="\t", file=sys.stderr, flush=True)
    report(found, n_cases)


if __name__ == "__main__":
    main()
