"""Which decays to try, and whether they reached far enough."""

import warnings
from typing import Any

import numpy as np
from numpy import ndarray

from .._input.parameters import is_nonnegative, require
from .._training import Training


def check_grid(weight_decays: Any) -> ndarray:
    decays = np.asarray(weight_decays, dtype=object)
    is_valid = decays.ndim == 1 and len(decays) and all(map(is_nonnegative, decays))
    require(is_valid, "weight_decays", weight_decays, "a list of finite numbers >= 0")
    return decays.astype(np.float64)


def default_grid(training: Training) -> ndarray:
    """Decays that keep their meaning when X or the weights are rescaled."""
    variances = training.column_variances()
    variances = variances[variances > 0] if variances.any() else np.ones(1)
    if not training.solver.minimises:
        # Its weights settle below 1 / decay, and swing if decay × rate passes 1.
        rate = training.params["learning_rate"]
        strongest = min(10 * np.sqrt(variances.mean()), 0.5 / rate)
        grid = np.geomspace(strongest, 1e-5 * strongest, 6)
    else:
        # The decay competes with the Gram matrix. A few wide columns set the mean
        # variance, so the weak end follows the geometric mean.
        typical = np.exp(np.log(variances).mean())
        ends = 1e-2 * variances.mean(), 1e-7 * typical
        grid = training.data.total_weight * len(variances) * np.geomspace(*ends, 11)
    return np.array([float(f"{decay:.2g}") for decay in grid])


def warn_if_still_rising(path: ndarray, scores: ndarray, best: int) -> None:
    """`path` falls from strong to weak, and `scores` has a row for each fold."""
    if len(path) < 2 or 0 < best < len(path) - 1 or path[best] == 0:
        return
    gains = scores[:, best] - scores[:, 1 if best == 0 else -2]
    if gains.mean() > gains.std() / np.sqrt(max(1, len(gains) - 1)):
        end, more = ("largest", "larger") if best == 0 else ("smallest", "smaller")
        warnings.warn(
            f"The best weight decay, {path[best]:g}, is the {end} of the grid, and the "
            f"score is still rising there. Add {more} values to weight_decays.",
            stacklevel=3,
        )
