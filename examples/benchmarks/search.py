"""`LinearClassifierCV` beside `LogisticRegressionCV`, in accuracy and in time.

    python examples/benchmarks/search.py --data DIR [--only PART ...] [--sets NAME ...]

The parts are "tables", "large" and "scores"; docs/results.md has the method.
"""

import os

# The peer gets the BLAS kernels that it would choose for itself.
for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[variable]

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, get_scorer, log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))

from real_data import Part, load, load_sentences

from skspw import LinearClassifierCV, OvASharedPiecewiseClassifier
from skspw._search.candidates import describe

TABLES = [
    "vowel",
    "letter",
    "phoneme",
    "marketing",
    "satimage",
    "vehicle",
    "german",
    "pendigits",
    "magic",
    "covertype",
    "sensorless_subset",
    "contraceptive",
]
LARGE = ["usps", "mnist", "news20", "banking77_minilm", "banking77_text"]
MAX_ROWS, FEW_ROWS = 5000, 1500
MIN_THREADED_VALUES = 10**7


class Figures(NamedTuple):
    accuracy: float
    macro_f1: float
    log_loss: float
    seconds: float


def joined(*parts: Part) -> Part:
    stack = sparse.vstack if sparse.issparse(parts[0].X) else np.concatenate
    return Part(stack([X for X, _ in parts]), np.concatenate([y for _, y in parts]))


def random_splits(name: str, folder: Path, seed: int) -> Iterator[tuple[Part, Part]]:
    """Stratified, 60 to 40, with the training part cut down, and standardised."""
    X, y = joined(*load(name, folder, standardise=False))
    n_train = min(MAX_ROWS, int(0.6 * len(y)))
    splitter = StratifiedShuffleSplit(
        6 if n_train <= FEW_ROWS else 2,
        train_size=n_train,
        test_size=len(y) - int(0.6 * len(y)),
        random_state=seed,
    )
    for train, test in splitter.split(X, y):
        scale = StandardScaler().fit(X[train]).transform
        yield Part(scale(X[train]), y[train]), Part(scale(X[test]), y[test])


def own_split(name: str, folder: Path) -> tuple[Part, Part]:
    if name != "banking77_text":
        split = load(name, folder, standardise=name not in LARGE)
        return joined(split.train, split.val), split.test
    split = load_sentences(folder)
    train = joined(split.train, split.val)
    words = TfidfVectorizer(ngram_range=(1, 2)).fit(train.X)
    return tuple(Part(words.transform(X), y) for X, y in (train, split.test))


def peer_threads(train: Part) -> Any:
    """On less data its pools of threads fight, and make it many times slower."""
    return threadpool_limits(1 if train.X.size < MIN_THREADED_VALUES else None)


def measure(model: Any, train: Part, test: Part) -> Figures:
    start = time.perf_counter()
    model.fit(*train)
    seconds, guesses = time.perf_counter() - start, model.predict(test.X)
    chances = model.predict_proba(test.X) if hasattr(model, "predict_proba") else None
    return Figures(
        100 * np.mean(guesses == test.y),
        100 * f1_score(test.y, guesses, average="macro"),
        np.nan if chances is None else log_loss(test.y, chances),
        seconds,
    )


def tuned_for_log_loss(peer: Any, train: Part) -> LogisticRegression:
    """What `scoring="neg_log_loss"` gives, from the paths that `peer` has walked."""
    paths = np.stack(list(peer.coefs_paths_.values()), axis=2)  # Fold, C, class.
    losses = np.zeros(len(peer.Cs_))
    for path, (_, rows) in zip(paths, StratifiedKFold().split(*train), strict=True):
        for at, weights in enumerate(path):
            g = train.X[rows] @ weights[:, :-1].T + weights[:, -1]
            g = np.hstack([0 * g, g]) if g.shape[1] == 1 else g
            losses[at] -= log_softmax(g, 1)[np.arange(len(rows)), train.y[rows]].mean()
    start = paths[:, losses.argmin()].mean(0)
    model = LogisticRegression(C=peer.Cs_[losses.argmin()], warm_start=True)
    model.coef_, model.intercept_ = start[:, :-1], start[:, -1]
    return model.fit(*train)


def compare(train: Part, test: Part) -> tuple[np.ndarray, str]:
    """Our figures, the peer's and the untuned shared hinge's; and our choice."""
    model, peer = LinearClassifierCV(), LogisticRegressionCV(scoring="accuracy")
    ours = measure(model, train, test)
    with peer_threads(train):
        theirs = measure(peer, train, test)
        probabilities = tuned_for_log_loss(peer, train).predict_proba(test.X)
    theirs = theirs._replace(log_loss=log_loss(test.y, probabilities))
    hinge = measure(OvASharedPiecewiseClassifier("hinge"), train, test)
    return np.array([ours, theirs, hinge]), describe(model.best_estimator_)


def report(name: str, splits: list[tuple[Part, Part]]) -> np.ndarray:
    """Print a line. Returns the gains in accuracy and F1, and the two ratios."""
    figures, losses = zip(*(compare(*split) for split in splits), strict=True)
    ours, peer, hinge = np.mean(figures, 0)
    margins = np.r_[(ours - peer)[:2], (ours / peer)[2:]]
    cells = [
        name,
        f"{len(splits[0][0].y):,}",
        f"{peer[0]:.1f} / {peer[1]:.1f}",
        f"{hinge[0] - peer[0]:+.1f} / {hinge[1] - peer[1]:+.1f}",
        f"{ours[0]:.1f} ({margins[0]:+.2f})",
        f"{ours[1]:.1f} ({margins[1]:+.2f})",
        f"{ours[2]:.3f} ({margins[2]:.2f}x)",
        f"{ours[3]:.2f} s ({margins[3]:.2f}x)",
        max(losses, key=losses.count),
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return margins


def other_scores(name: str, splits: list[tuple[Part, Part]]) -> None:
    for scoring in ("f1_macro", "balanced_accuracy"):
        scorer, scores = get_scorer(scoring), []
        for train, test in splits:
            model = LinearClassifierCV(scoring=scoring).fit(*train)
            with peer_threads(train):
                peer = LogisticRegressionCV(scoring=scoring).fit(*train)
            scores.append([scorer(model, *test), scorer(peer, *test)])
        ours, theirs = 100 * np.mean(scores, 0)
        rows = f"{len(splits[0][0].y):,}"
        print(
            f"| {name} | {rows} | {scoring} | {ours:.1f} | {theirs:.1f} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parts = ["tables", "large", "scores"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The peer stops at max_iter on many folds.

    if "tables" in args.only:
        for name in ("vowel", "phoneme"):  # Compile the kernels.
            compare(*next(random_splits(name, args.data, args.seed)))
        margins = [
            report(name, list(random_splits(name, args.data, args.seed)))
            for name in args.sets or TABLES
        ]
        print("Means:", np.mean(margins, 0).round(3))
    if "large" in args.only:
        for name in args.sets or LARGE:
            train, test = own_split(name, args.data)
            LinearClassifierCV(cv=2).fit(train.X[::20], train.y[::20])  # Likewise.
            report(name, [(train, test)])
    if "scores" in args.only:
        for name in args.sets or ["covertype", "shuttle"]:
            other_scores(name, list(random_splits(name, args.data, args.seed)))
            other_scores(name, [own_split(name, args.data)])


if __name__ == "__main__":
    main()
