"""Fill the kernel cache, so that no later process has to compile.

    python -m skspw.precompile [--losses NAME ...] [--dtypes ...] [--formats ...]

It fits a small problem for each combination. The compiled kernels are specific to the
type of CPU on which the command runs.
"""

import argparse
import warnings
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from ._losses import make_loss

__all__: list[str] = []

_CLASSIFIERS = {
    loss: kind
    for kind in (OvASharedPiecewiseClassifier, SurrogateLinearClassifier)
    for loss in kind._LOSSES
}
_WIDE, _TALL = (60, 3000, 0.03), (3000, 200, 0.5)
"""The rows, columns and density of the two problems. The dual solver's working-set
kernel runs only on a tall problem with many classes."""


def main(argv: list[str] | None = None) -> None:
    """Compile the kernels that the command line names, or by default all."""
    choices: dict[str, Any] = {
        "losses": list(_CLASSIFIERS),
        "dtypes": ["float64", "float32"],
        "formats": ["dense", "sparse"],
    }
    parser = argparse.ArgumentParser("python -m skspw.precompile", description=__doc__)
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values)
    args = parser.parse_args(argv)
    warnings.filterwarnings("error", "numba cannot run")  # A build should then fail.
    warnings.filterwarnings("ignore", "The model has abandoned")
    warnings.simplefilter("ignore", ConvergenceWarning)
    for loss, dtype, form in product(args.losses, args.dtypes, args.formats):
        print(f"{loss}, {dtype}, {form}", flush=True)
        _fit_each_way(loss, dtype, form)


def _fit_each_way(loss: str, dtype: str, form: str) -> None:
    problems = [*product([_WIDE], (2, 3), ("lbfgs", "dual"))]
    if make_loss(loss).margin.vanishes:
        problems.append((_TALL, 12, "dual"))
    # A tight tol or strong regularisation makes the solver switch to float64.
    ways = [(1e-3, 1.0), (1e-12, 1.0), (1e-3, 1e6)]
    for ((*shape, density), n_classes, solver), (tol, decay) in product(problems, ways):
        X: Any = np.random.default_rng(0).random(shape) < density
        X = sparse.csr_array(X, dtype=dtype) if form == "sparse" else X.astype(dtype)
        model = _CLASSIFIERS[loss](loss, solver=solver, tol=tol, max_iter=30)
        model.set_params(weight_decay=decay).fit(X, np.arange(shape[0]) % n_classes)


if __name__ == "__main__":
    main()
