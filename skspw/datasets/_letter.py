"""The Letter Recognition data, which ship with the package."""

from importlib.resources import files
from string import ascii_uppercase
from typing import Any

import numpy as np
from sklearn.utils import Bunch

_FEATURE_NAMES = (
    *("x-box", "y-box", "width", "high", "onpix", "x-bar", "y-bar", "x2bar"),
    *("y2bar", "xybar", "x2ybr", "xy2br", "x-ege", "xegvy", "y-ege", "yegvx"),
)
_DESCRIPTION = """Letter Recognition: 20,000 distorted capital letters, each described
by 16 statistics of its pixels on a scale from 0 to 15. The rows are in their original
order.

By David J. Slate, UCI Machine Learning Repository, https://doi.org/10.24432/C5ZP40.
Licensed under CC BY 4.0. The letters A to Z are coded here as 0 to 25."""


def load_letter(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load Letter Recognition: 20,000 rows, 16 features and 26 classes.

    The data are by David J. Slate (UCI Machine Learning Repository,
    doi 10.24432/C5ZP40), under CC BY 4.0.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return `(data, target)` in place of a Bunch.
    as_frame : bool, default=False
        Whether `data` and `target` are pandas objects.

    Returns
    -------
    letter : Bunch
        With the attributes `data` (float64), `target` (0 for A, up to 25 for Z),
        `feature_names`, `target_names` and `DESCR`.

    Examples
    --------
    >>> X, y = load_letter(return_X_y=True)
    >>> X.shape, int(y.max())
    ((20000, 16), 25)
    """
    with (
        (files(__package__) / "letter.npz").open("rb") as file,
        np.load(file) as stored,
    ):
        X, y = stored["X"].astype(np.float64), stored["y"].astype(np.int64)
    if as_frame:
        import pandas as pd

        X, y = pd.DataFrame(X, columns=_FEATURE_NAMES), pd.Series(y, name="letter")
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        feature_names=list(_FEATURE_NAMES),
        target_names=np.array(list(ascii_uppercase)),
        DESCR=_DESCRIPTION,
    )
