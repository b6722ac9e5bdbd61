"""The real data sets of the tables and benchmarks, from a folder or their sources.

A folder holds NAME.npz with X_train, y_train, X_val, y_val, X_test and y_test,
unscaled. 20 Newsgroups is news20_counts.npz: the CSR arrays data, indices, indptr and
shape of its word counts, the labels y, and n_train, the number of training rows.

Without a folder, the sets are downloaded into scikit-learn's data home. Reading those
of OpenML takes pandas, which is in the `examples` extra.
"""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import fetch_20newsgroups, fetch_covtype, fetch_file, fetch_openml
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from skspw.datasets import load_letter

SENSORLESS_URL = (
    "https://archive.ics.uci.edu/static/public/325/"
    "dataset+for+sensorless+drive+diagnosis.zip"
)


def _openml(name: str, version: int) -> Callable[[], Any]:
    """A name alone stands for the oldest active version, and so can change."""
    return lambda: fetch_openml(name, version=version, return_X_y=True, as_frame=False)


def _sensorless() -> tuple[np.ndarray, np.ndarray]:
    """UCI's file has no header. A line is the features and the class, with spaces."""
    path = fetch_file(SENSORLESS_URL)
    try:
        with zipfile.ZipFile(path) as archive:
            table = np.loadtxt(archive.open("Sensorless_drive_diagnosis.txt"), ndmin=2)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path} is not UCI's archive ({error}). Delete it") from error
    return table[:, :-1], table[:, -1]


class Source(NamedTuple):
    title: str
    fetch: Callable[[], Any]
    """Gives X and y."""
    shape: tuple[int, int]
    sizes: tuple[int, int, int]
    official_test: bool
    """Whether the last rows are the test part. If not, it is drawn at random."""


SOURCES = {
    "covertype": Source(
        "Covertype",
        lambda: fetch_covtype(return_X_y=True),
        (581012, 54),
        (30000, 10000, 10000),
        False,
    ),
    "pendigits": Source(
        "Digits", _openml("pendigits", 1), (10992, 16), (5620, 1874, 3498), True
    ),
    "usps": Source("USPS", _openml("usps", 2), (9298, 256), (5468, 1823, 2007), True),
    "mnist": Source(
        "MNIST", _openml("mnist_784", 1), (70000, 784), (45000, 15000, 10000), True
    ),
    "cifar10": Source(
        "CIFAR-10", _openml("CIFAR_10", 1), (60000, 3072), (37500, 12500, 10000), True
    ),
    "sensorless": Source(
        "Sensorless", _sensorless, (58509, 48), (35105, 11702, 11702), False
    ),
    "letter": Source(
        "Letter",
        lambda: load_letter(return_X_y=True),
        (20000, 16),
        (10500, 4500, 5000),
        True,
    ),
    "satimage": Source(
        "satimage", _openml("satimage", 1), (6430, 36), (3322, 1108, 2000), False
    ),
    "shuttle": Source(
        "shuttle", _openml("shuttle", 1), (58000, 9), (32625, 10875, 14500), True
    ),
    "vehicle": Source(
        "vehicle", _openml("vehicle", 1), (846, 18), (507, 169, 170), False
    ),
}
TITLES = {name: source.title for name, source in SOURCES.items()} | {
    "news20": "20 Newsgroups",
    "letter_noisy": "Letter, 20% noise",
    "banking77_minilm": "Banking77's embeddings",
    **{name: name for name in ("vowel", "marketing", "magic", "phoneme")},
}
IMAGE_SCALES = {"usps": 1, "mnist": 255, "cifar10": 255}


class Part(NamedTuple):
    X: Any
    y: np.ndarray


class Split(NamedTuple):
    train: Part
    val: Part
    test: Part


class MissingData(Exception):
    """The set cannot be had. Nothing stands in for it."""


def load(
    name: str, folder: Path | None, *, standardise: bool, dtype=np.float64
) -> Split:
    """Pixels come in a unit range and text as tf-idf. `standardise` is for the rest."""
    if name == "letter_noisy":
        split = load("letter", folder, standardise=standardise, dtype=dtype)
        random, y = np.random.default_rng(0), split.train.y
        noisy = random.choice(len(y), len(y) // 5, replace=False)
        y[noisy] = random.integers(26, size=len(noisy))
        return split
    try:
        parts = _read(name, folder) if folder else _download(name)
    except (OSError, ValueError) as error:
        raise MissingData(f"{TITLES[name]} is missing: {error}") from error

    parts = [Part(X.astype(dtype), y.astype(int)) for X, y in parts]
    if name in IMAGE_SCALES:
        for X, _ in parts:
            X /= IMAGE_SCALES[name]
    elif name == "news20" or standardise:
        scaler = TfidfTransformer() if name == "news20" else StandardScaler()
        scaler.fit(parts[0].X)
        parts = [Part(scaler.transform(X), y) for X, y in parts]
    return Split(*parts)


def load_sentences(folder: Path | None, name: str = "banking77") -> Split:
    """Banking77 or CLINC150, from a folder only. X holds the sentences."""
    if not (folder and (folder / f"{name}_text.npz").exists()):
        raise MissingData(f"{name} is missing: the folder needs {name}_text.npz")
    return Split(*(Part(X, y.astype(int)) for X, y in _read(f"{name}_text", folder)))


def _read(name: str, folder: Path) -> list[Part]:
    if name == "news20":
        with np.load(folder / "news20_counts.npz") as file:
            arrays = file["data"], file["indices"], file["indptr"]
            counts = sparse.csr_matrix(arrays, tuple(file["shape"]))
            return _split_text(counts, file["y"], int(file["n_train"]))
    with np.load(folder / f"{name}.npz") as file:
        return [Part(file[f"X_{part}"], file[f"y_{part}"]) for part in Split._fields]


def _download(name: str) -> list[Part]:
    if name == "news20":
        train, test = (fetch_20newsgroups(subset=part) for part in ("train", "test"))
        counts = CountVectorizer().fit(train.data).transform(train.data + test.data)
        return _split_text(counts, np.r_[train.target, test.target], len(train.target))
    if name not in SOURCES:
        raise ValueError("it can only be read from a folder")
    source = SOURCES[name]
    X, y = source.fetch()
    if X.shape != source.shape:
        raise ValueError(f"the download has shape {X.shape}, not {source.shape}")
    X = X.toarray() if sparse.issparse(X) else X
    return _split(
        X, np.unique(y, return_inverse=True)[1], source.sizes, source.official_test
    )


def _split_text(counts: Any, y: np.ndarray, n_known: int) -> list[Part]:
    n_val = n_known // 4
    return _split(counts, y, (n_known - n_val, n_val, len(y) - n_known), True)


def _split(
    X: Any, y: np.ndarray, sizes: tuple[int, ...], official_test: bool
) -> list[Part]:
    order = np.arange(len(y))
    np.random.default_rng(0).shuffle(order[: -sizes[-1]] if official_test else order)
    return [Part(X[rows], y[rows]) for rows in np.split(order, np.cumsum(sizes))[:3]]
