"""`LinearClassifierCV` beside `LogisticRegressionCV`, in quality and in time.

    python examples/benchmarks/search.py --data DIR [--only PART ...] [--sets NAME ...]

The parts are "panel", "tables", "large" and "scores"; docs/results.md has the method.
The first also draws gains.png in the current folder.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))

import panel
from real_data import Part, load
from timing import header, row

from skspw import LinearClassifierCV

TABLES = ["vowel", "letter", "phoneme", "marketing", "satimage", "vehicle", "german"]
TABLES += ["pendigits", "magic", "covertype", "sensorless_subset", "contraceptive"]
TABLES += ["shuttle"]
LARGE = ["covertype", "usps", "banking77_minilm", "news20"]
COLUMNS = "Accuracy", "Macro F1", "AUC", "Log-loss", "Time"
MAX_ROWS, FEW_ROWS = 5000, 1500


def joined(*parts):
    stack = sparse.vstack if sparse.issparse(parts[0].X) else np.concatenate
    return Part(stack([X for X, _ in parts]), np.concatenate([y for _, y in parts]))


def random_splits(name, folder, seed):
    """Stratified, 60 to 40, with the training part cut down, and standardised."""
    X, y = joined(*load(name, folder, standardise=False))
    n_train = min(MAX_ROWS, int(0.6 * len(y)))
    splitter = StratifiedShuffleSplit(
        4 if n_train <= FEW_ROWS else 2,
        train_size=n_train,
        test_size=len(y) - int(0.6 * len(y)),
        random_state=seed,
    )
    for train, test in splitter.split(X, y):
        scale = StandardScaler().fit(X[train]).transform
        yield Part(scale(X[train]), y[train]), Part(scale(X[test]), y[test])


def timed(model, train):
    start = time.perf_counter()
    return model.fit(*train), time.perf_counter() - start


def figures(for_labels, for_probabilities, seconds, test):
    guesses, chances = (
        for_labels.predict(test.X),
        for_probabilities.predict_proba(test.X),
    )
    aucs = [roc_auc_score(test.y == k, chances[:, k]) for k in np.unique(test.y)]
    return [
        100 * np.mean(guesses == test.y),
        100 * f1_score(test.y, guesses, average="macro"),
        100 * np.mean(aucs),
        log_loss(test.y, chances, labels=range(chances.shape[1])),
        seconds,
    ]


def ours(train, test, scoring=None):
    model, seconds = timed(LinearClassifierCV(scoring=scoring), train)
    return figures(model, model, seconds, test)


def theirs(train, test):
    """The peer is tuned for accuracy, and for its probabilities for log-loss."""
    is_text = sparse.issparse(train.X)
    options = {"solver": "sag", "random_state": 0} if is_text else {}
    Cs = [1, 10, 100, 1000] if is_text else 10
    peer, seconds = timed(
        LogisticRegressionCV(Cs=Cs, scoring="accuracy", **options), train
    )
    return figures(peer, tuned_for_log_loss(peer, train, options), seconds, test)


def tuned_for_log_loss(peer, train, options):
    """What `scoring="neg_log_loss"` gives, from the paths that `peer` has walked."""
    paths = np.stack(list(peer.coefs_paths_.values()), axis=2)  # Fold, C, class.
    losses = np.zeros(len(peer.Cs_))
    for path, (_, rows) in zip(paths, StratifiedKFold().split(*train), strict=True):
        for at, weights in enumerate(path):
            g = train.X[rows] @ weights[:, :-1].T + weights[:, -1]
            g = np.hstack([0 * g, g]) if g.shape[1] == 1 else g
            losses[at] -= log_softmax(g, 1)[np.arange(len(rows)), train.y[rows]].mean()
    start = paths[:, losses.argmin()].mean(0)
    model = LogisticRegression(C=peer.Cs_[losses.argmin()], warm_start=True, **options)
    model.coef_, model.intercept_ = start[:, :-1], start[:, -1]
    return model.fit(*train)


def compare(name, splits, scorings=(None,)):
    """Print a row for each scoring, and give its gains in points and its ratios."""
    splits, found = list(splits), []
    peer = np.mean([theirs(*split) for split in splits], 0)
    for scoring in scorings:
        own = np.mean([ours(*split, scoring) for split in splits], 0)
        found.append(np.r_[(own - peer)[:3], (own / peer)[3:]])
        label = f"{name}, by {scoring}" if scoring else name
        row(label, f"{peer[0]:.1f}", *cells(found[-1]))
    return np.array(found)


def cells(gains):
    return [f"{x:+.2f}" for x in gains[:3]] + [f"{x:.2f}" for x in gains[3:]]


def summarise(title, gains):
    """A log-loss under half the peer's counts as half. Times have a geometric mean."""
    gains = np.array(gains)
    means = gains.mean(0)
    means[3:] = np.maximum(gains[:, 3], 0.5).mean(), np.exp(np.log(gains[:, 4]).mean())
    row(f"**{title}, mean of {len(gains)}**", "", *cells(means))
    row(f"**{title}, worst**", "", *cells([*gains.min(0)[:3], *gains.max(0)[3:]]))


def on_panel(args):
    kinds = panel.kinds(args.data)
    # Every third set of each kind had no part in choosing the defaults.
    by_kind = {k: sorted(n for n in kinds if kinds[n] == k) for k in kinds.values()}
    set_aside = {name for names in by_kind.values() for name in names[1::3]}
    gains = {
        name: compare(name, panel.splits(name, args.data, args.seed))[0]
        for name in args.sets or sorted(kinds.keys() - {"pig_rocket"})
    }
    summarise("All", list(gains.values()))
    for kind, names in [*by_kind.items(), ("Set aside", set_aside)]:
        if chosen := [gains[name] for name in names if name in gains]:
            summarise(kind, chosen)
    draw(gains, kinds)


def draw(gains, kinds):
    import matplotlib.pyplot as plt

    names = sorted(gains, key=lambda name: gains[name][0])
    figure, axes = plt.subplots(
        1, 4, sharey=True, figsize=(10, 7.5), layout="constrained"
    )
    for at, (ax, level) in enumerate(zip(axes, (0, 0, 0, 1), strict=True)):
        for kind in sorted(set(kinds.values())):
            rows = [i for i, name in enumerate(names) if kinds[name] == kind]
            widths = [gains[names[i]][at] - level for i in rows]
            ax.barh(rows, widths, left=level, label=kind)
        ax.axvline(level, color="black", linewidth=0.8)
        ax.set_title(f"{COLUMNS[at]}, {'as a multiple' if level else 'points gained'}")
    axes[0].set_yticks(range(len(names)), names, fontsize=8)
    axes[0].set_ylim(-1, len(names))
    axes[0].legend(loc="lower right")
    figure.savefig("gains.png", dpi=90)


def on_tables(args):
    gains = [
        compare(name, random_splits(name, args.data, args.seed), (None, "accuracy"))
        for name in args.sets or TABLES
    ]
    summarise("By default", [each[0] for each in gains])
    summarise("By accuracy", [each[1] for each in gains])


def on_large(args):
    for name in args.sets or LARGE:
        split = load(name, args.data, standardise=name == "covertype")
        train = joined(split.train, split.val)
        LinearClassifierCV(cv=2).fit(train.X[::20], train.y[::20])  # It compiles.
        compare(name, [(train, split.test)])


def by_other_scores(args):
    header("Test scores, in percent", "Data", "scoring", "Ours", "Peer's")
    for name in args.sets or ["covertype", "shuttle"]:
        for scoring in ("f1_macro", "balanced_accuracy"):
            scores = [
                [
                    get_scorer(scoring)(kind(scoring=scoring).fit(*train), *test)
                    for kind in (LinearClassifierCV, LogisticRegressionCV)
                ]
                for train, test in random_splits(name, args.data, args.seed)
            ]
            row(name, scoring, *(f"{x:.1f}" for x in 100 * np.mean(scores, 0)))


def main():
    parts = {
        "panel": on_panel,
        "tables": on_tables,
        "large": on_large,
        "scores": by_other_scores,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seed", type=int, default=40)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The peer stops at max_iter on many folds.

    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in (
            "ecoli",
            "churn",
            "colon",
            "srbct",
            "mpqa",
            "atis",
        ):  # They compile.
            LinearClassifierCV(cv=2).fit(*next(panel.splits(name, args.data, 0))[0])
        for part in args.only:
            if part != "scores":
                header(part.capitalize(), "Data", "Peer's accuracy", *COLUMNS)
            parts[part](args)


if __name__ == "__main__":
    main()
