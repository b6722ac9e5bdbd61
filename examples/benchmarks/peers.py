"""Find each peer's loosest tolerance that reaches a given objective."""

from importlib.util import find_spec

import joblib
import numpy as np
from capped import fit_within
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

TOLERANCES = [factor * 10.0**-k for k in range(-1, 10) for factor in (3, 1)]


def scikit_learn(weight_decay, solvers=("newton-cg", "newton-cholesky", "lbfgs")):
    return {
        solver: LogisticRegression(C=1 / weight_decay, solver=solver, max_iter=10**5)
        for solver in solvers
    }


def cyanure(weight_decay, y):
    if not find_spec("cyanure"):
        return {}
    from cyanure.estimators import Classifier

    return {
        f"cyanure {solver}": Classifier(
            loss="logistic" if y.max() == 1 else "multiclass-logistic",
            penalty="l2",
            lambda_1=weight_decay / len(y),
            solver=solver,
            duality_gap_interval=2,
            max_iter=10**4,
            n_threads=joblib.cpu_count(),
            verbose=False,
        )
        for solver in ("qning-miso", "catalyst-miso", "qning-ista")
    }


def liblinear(loss, fit_intercept, is_binary):
    """At a decay of 1."""
    model = LinearSVC(fit_intercept=fit_intercept, max_iter=10**6, random_state=0)
    if loss == "ova_squared_hinge":
        return {
            "liblinear": clone(model).set_params(dual=True),
            "liblinear's primal": model.set_params(dual=False),
        }
    params = {"loss": "hinge"} if is_binary else {"multi_class": "crammer_singer"}
    return {"liblinear": model.set_params(**params)}


def fastest(peers, X, y, objective, goal, cap):
    """The name and model of the first peer to reach `goal`, and the lowest objective.

    The model is None if none gets there in `cap` seconds.
    """
    winner, lowest = (next(iter(peers)), None), np.inf
    for name, peer in peers.items():
        for tol in TOLERANCES:
            model = clone(peer).set_params(tol=tol)
            if (result := fit_within(cap, model, X, y)) is None:
                break
            fitted, seconds = result
            lowest = min(lowest, value := objective(fitted))
            if value <= goal:
                winner, cap = (f"{name}, tol={tol:g}", model), seconds
                break
    return *winner, lowest
