"""Whole fits on text, and on its embeddings."""

import numpy as np
import peers
from races import COLUMNS, fit_times, ours, print_means, race, race_liblinear
from real_data import load, load_sentences
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import StandardScaler
from timing import duration, header, row

from skspw import OvASharedPiecewiseClassifier, WeightDecayCV

_EMBEDDINGS = "banking77_minilm"
_PEERS = "sag", "saga", "newton-cg", "lbfgs"


def multinomial(args):
    header("Multinomial on text, at decay 0.1", "Data", *COLUMNS)
    ratios = []
    for title, X, y in _texts(args):
        rivals = peers.scikit_learn(0.1, _PEERS)
        ratio, cells, _ = race(ours("multinomial", 0.1), rivals, X, y, args.cap)
        row(title, *cells)
        ratios.append(ratio)
    print_means(ratios)


def hinges(args):
    columns = *COLUMNS, "Intercept", "Shared hinge over the peer's time"
    for loss in "crammer_singer", "ova_squared_hinge":
        header(f"{loss} on text", "Data", *columns[: 6 + (loss == "crammer_singer")])
        ratios = []
        for title, X, y in _texts(args):
            ratio, cells, rival = race_liblinear(loss, X, y, args.cap)
            ratios.append([ratio])
            if loss == "crammer_singer" and rival is not None:
                shared = OvASharedPiecewiseClassifier("hinge")
                ratios[-1].append(np.divide(*fit_times(X, y, shared, rival, rounds=2)))
                cells.append(f"{ratios[-1][-1]:.2f}")
            row(title, *cells)
        print_means(*zip(*ratios, strict=False))


def non_convex(args):
    columns = "Shared logistic", "Generalised cross-entropy"
    header("Time over the multinomial loss's, at decay 0.1", "Data", *columns)
    models = [ours("multinomial", 0.1), OvASharedPiecewiseClassifier(weight_decay=0.1)]
    models.append(ours("generalized_cross_entropy", 0.1))
    ratios = []
    for title, X, y in _texts(args):
        convex, *others = fit_times(X, y, *models, rounds=3)
        ratios.append(np.divide(others, convex))
        row(title, *(f"{ratio:.2f}" for ratio in ratios[-1]))
    print_means(*zip(*ratios, strict=True))


def embeddings(args):
    X, y = _embeddings(args)
    header("Banking77's embeddings", "Loss", *COLUMNS, "Intercept")
    rivals = peers.scikit_learn(0.1, ("lbfgs", "newton-cg", "sag"))
    rivals |= peers.cyanure(0.1, y)
    result = race(ours("multinomial", 0.1), rivals, X, y, args.cap)
    row("multinomial at 0.1", *result.cells, "yes")
    row("Crammer-Singer", *race_liblinear("crammer_singer", X, y, args.cap).cells)

    header("The shared hinge on them", "Rows", "Its time", "Other", "Its time", "Ratio")
    few_X, few_y = _ten_a_class(X, y)
    standardised = StandardScaler().fit_transform(few_X), few_y
    for title, data, name, other in (
        ("all", (X, y), "Crammer-Singer", ours("crammer_singer")),
        (
            "10 a class, standardised",
            standardised,
            "LogisticRegression",
            LogisticRegression(),
        ),
    ):
        a, b = fit_times(*data, OvASharedPiecewiseClassifier("hinge"), other)
        row(title, duration(a), name, duration(b), f"{a / b:.2f}")


def searches(args):
    columns = "WeightDecayCV", "LogisticRegressionCV", "Speed-up", "Test accuracies"
    header("Both searches at their defaults, on the embeddings", "Rows", *columns)
    train, _, test = load(_EMBEDDINGS, args.data, standardise=False, dtype=np.float32)
    models = WeightDecayCV(ours("multinomial")), LogisticRegressionCV()
    ours("multinomial").fit(*train)  # Load the kernels.
    for title, data in ("10 a class", _ten_a_class(*train)), ("all", train):
        a, b = fit_times(*data, *models, rounds=1)
        scores = ", ".join(f"{model.score(*test):.3f}" for model in models)
        row(title, duration(a), duration(b), f"{b / a:.2f}", scores)


def _texts(args):
    train, val, _ = load("news20", args.data, standardise=False)
    X, y = sparse.vstack([train.X, val.X], "csr"), np.r_[train.y, val.y]
    yield "20 Newsgroups", X, y
    train, val, _ = load_sentences(args.data)
    sentences, y = np.r_[train.X, val.X], np.r_[train.y, val.y]
    words = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(sentences)
    yield "Banking77, words", words, y
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5))
    both = sparse.hstack([words, pieces.fit_transform(sentences)], "csr")
    yield "Banking77, words and characters", both, y
    yield "Banking77, hashed", HashingVectorizer().transform(sentences), y


def _embeddings(args):
    return load(_EMBEDDINGS, args.data, standardise=False, dtype=np.float32).train


def _ten_a_class(X, y):
    rows = np.concatenate([np.flatnonzero(y == label)[:10] for label in np.unique(y)])
    return X[rows], y[rows]
