"""The raw tables on which the additive and kernel models are judged.

The small ones are the panel's 24 and eleven more, with at most 2,000 training rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from panel import kinds
from sklearn.model_selection import train_test_split

MORE = [
    "contraceptive",
    "covertype",
    "german",
    "letter",
    "magic",
    "marketing",
    "pendigits",
    "phoneme",
    "satimage",
    "vehicle",
    "vowel",
]
LARGE = "letter", "magic", "adult", "dry_bean", "online_shoppers", "covertype"


class Sample(NamedTuple):
    """A split of a table, as pandas frames whose categories have that dtype."""

    X: pd.DataFrame
    X_test: pd.DataFrame
    y: np.ndarray
    y_test: np.ndarray


def small_names(folder):
    return sorted(
        [name for name, kind in kinds(folder).items() if kind == "table"] + MORE
    )


def set_aside(folder):
    """Every third table had no part in choosing the defaults."""
    return small_names(folder)[1::3]


def read(name, folder):
    """Return a whole table and its labels."""
    if name in MORE:
        file = np.load(folder / f"{name}.npz")
        parts = "train", "val", "test"
        X, y = (np.concatenate([file[f"{v}_{p}"] for p in parts]) for v in "Xy")
        is_categorical = np.zeros(X.shape[1], bool)
    else:
        file = np.load(folder / "panel" / f"{name}.npz")
        X, y, is_categorical = file["X"], file["y"], file["categorical"]
    frame = pd.DataFrame(X.astype(float)).add_prefix("x")
    categories = dict.fromkeys(frame.columns[is_categorical], "category")
    return frame.astype(categories), np.unique(y, return_inverse=True)[1]


def samples(name, folder, seed, max_rows=2000, fraction=0.6):
    """Yield stratified splits. A smaller table gets more of them."""
    X, y = read(name, folder)
    n_train = int(fraction * len(y))
    sizes = {"train_size": min(n_train, max_rows), "test_size": len(y) - n_train}
    for offset in range(5 if len(y) < 400 else 2 if len(y) < 2500 else 1):
        yield Sample(
            *train_test_split(X, y, stratify=y, random_state=seed + offset, **sizes)
        )


def own_split(name, folder):
    """Return one of the paper's sets with its own test part, as float32 arrays."""
    file = np.load(folder / f"{name}.npz")
    X, y = (np.concatenate([file[f"{v}_train"], file[f"{v}_val"]]) for v in "Xy")
    return Sample(
        X.astype(np.float32), file["X_test"].astype(np.float32), y, file["y_test"]
    )
