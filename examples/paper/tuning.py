"""Pick a weight decay on the validation part. Only the winner sees the test part."""

import warnings

import numpy as np
from capped import fit_within
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

PAPER_GRID = [100, 10, 1, 0.1, 0.01, 0.001]
FINE_GRID = [1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.001, 0.0001]
LARGE = 700_000
"""On more stored values than this, a search stops once validation accuracy falls."""


def tune_recipe(model, split, batch_size):
    """The paper's protocol."""
    model = clone(model).set_params(
        solver="adamw", batch_size=batch_size, random_state=0
    )
    fits = (
        (decay, clone(model).set_params(weight_decay=decay).fit(*split.train), True)
        for decay in PAPER_GRID
    )
    return _choose(fits, split, patience=np.inf)


def tune_converged(model, split, cap):
    """skspw's default solver, or a scikit-learn model with `cap` seconds a fit."""
    X, y = split.train

    def fits():
        for decay in FINE_GRID:
            if "weight_decay" in model.get_params():
                fitted = clone(model).set_params(weight_decay=decay)
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", ConvergenceWarning)
                    fitted.fit(X, y)
                yield (
                    decay,
                    fitted,
                    ConvergenceWarning not in {w.category for w in caught},
                )
            elif result := fit_within(cap, clone(model).set_params(C=1 / decay), X, y):
                yield decay, result[0], np.max(result[0].n_iter_) < model.max_iter
            else:
                yield decay, None, False

    return _choose(fits(), split, patience=2 if X.size > LARGE else np.inf)


def _choose(fits, split, patience):
    best, worse, capped = None, 0, False
    for decay, model, converged in fits:
        if capped := model is None:
            break
        predictions = model.predict(split.val.X)
        accuracy = np.mean(predictions == split.val.y)
        if best is None or accuracy > best[0]:
            best, worse = (accuracy, decay, model, converged), 0
        # Under a strong decay, accuracy can dip until every class is predicted.
        elif len(set(predictions)) == len(model.classes_):
            worse += 1
        if worse >= patience:
            break
    if best is None:
        return {"capped": True}
    accuracy, decay, model, converged = best
    return {
        "val": float(accuracy),
        "test": float(model.score(*split.test)),
        "n_test": len(split.test.y),
        "decay": decay,
        "converged": bool(converged),
        "capped": capped,
    }
