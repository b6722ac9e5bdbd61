"""Factors, bounds and groups: beside glum and adelie, and beside a plain fit."""

import time
from functools import partial

import numpy as np
from peers import TOLERANCES
from real_data import TITLES, load
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from timing import duration, header, row, side_by_side

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

_EQUAL, _N_DECAYS = 1e-5, 20
_TWO_CLASSES = {"phoneme": 10, "magic": 100, "covertype": 100, "usps": 30, "mnist": 100}
_PATHS = "vehicle", "satimage", "letter", "covertype", "usps"
_PLAIN = "magic", "satimage", "covertype", "usps", "news20"
_COLUMNS = "skspw", "Its excess", "The peer's tolerance", "Its time", "Speed-up"


def glum(args):
    from glum import GeneralizedLinearRegressor

    header("A two-class elastic net with factors and bounds", "Data", *_COLUMNS)
    for name, decay in _TWO_CLASSES.items():
        X, y = _training_rows(name, args)
        y, rules = y % 2, _free(X) | _signs(X)
        factors = rules["penalty_factor"]
        model = SurrogateLinearClassifier(weight_decay=decay, l1_ratio=0.5, **rules)
        peer = GeneralizedLinearRegressor(
            family="binomial",
            alpha=decay / len(y),
            l1_ratio=0.5,
            P1=factors,
            P2=factors,
            lower_bounds=rules["lower_bounds"],
            upper_bounds=rules["upper_bounds"],
        )
        own = sparse.csc_array(X) if sparse.issparse(X) else np.asfortranarray(X)

        def ours(tol=model.tol, model=model, X=X, y=y):
            fitted = clone(model).set_params(tol=tol).fit(X, y)
            return [(fitted.coef_.T, fitted.intercept_)]

        def theirs(tol, peer=peer, X=own, y=y):
            fitted = clone(peer).set_params(gradient_tol=tol).fit(X, y)
            return [(fitted.coef_[:, None], fitted.intercept_)]

        value = partial(_objectives, X, y, [decay], 0.5, factors)
        row(TITLES[name], *_race(ours, theirs, value, TOLERANCES[4:], args.cap))


def adelie(args):
    import adelie

    header(f"A multinomial group lasso at {_N_DECAYS} decays", "Data", *_COLUMNS)
    for name in _PATHS:
        X, y = _training_rows(name, args)
        is_true, columns = np.eye(y.max() + 1)[y], np.asfortranarray(X)
        highest = np.linalg.norm(X.T @ (is_true - is_true.mean(0)), axis=1).max()
        decays = highest * np.geomspace(1, 0.01, _N_DECAYS)

        def ours(tol=1e-5, X=X, y=y, decays=decays):
            # As a search walks it. A path has no public name.
            model = SurrogateLinearClassifier(l1_ratio=1, group_lasso=True, tol=tol)
            data, fit, path = model._training_data(X, y, None), None, []
            for model.weight_decay in decays:
                fit = model._solve(data, fit)
                path.append((fit.coef[:-1], fit.coef[-1]))
            return path

        def theirs(tol, X=columns, is_true=is_true, decays=decays):
            # Its loss is a mean over the rows and the classes.
            state = adelie.grpnet(
                X,
                adelie.glm.multinomial(is_true),
                penalty=np.ones(X.shape[1]),
                lmda_path=decays / is_true.size,
                tol=tol,
                irls_tol=tol,
                early_exit=False,
                progress_bar=False,
            )
            coefs = state.betas.toarray().reshape(len(decays), X.shape[1], -1)
            return list(zip(coefs, state.intercepts, strict=True))

        value = partial(_objectives, X, y, decays, 1, np.ones(X.shape[1]))
        row(TITLES[name], *_race(ours, theirs, value, TOLERANCES[13::2], args.cap))


def over_a_plain_fit(args):
    kinds = {"Factors": _factors, "With two of 0": _free, "Signs": _signs}
    models = {
        "multinomial": SurrogateLinearClassifier(),
        "elastic net": SurrogateLinearClassifier(weight_decay=10, l1_ratio=0.5),
        "shared hinge": OvASharedPiecewiseClassifier("hinge"),
    }
    header("The time over that of a plain fit", "Data", "Model", "Plain", *kinds)
    for name in _PLAIN:
        X, y = _training_rows(name, args)
        for title, model in models.items():
            others = (clone(model).set_params(**rules(X)) for rules in kinds.values())
            fits = (partial(each.fit, X, y) for each in (model, *others))
            model.fit(X, y)  # It compiles.
            plain, *times = side_by_side(*fits, rounds=2, budget=3)
            row(
                TITLES[name],
                title,
                duration(plain),
                *(f"{t / plain:.1f}" for t in times),
            )


def _training_rows(name, args):
    return load(
        name, args.data, standardise=name not in ("usps", "mnist", "news20")
    ).train


def _factors(X):
    return {"penalty_factor": 2 ** np.random.default_rng(0).uniform(-1, 1, X.shape[1])}


def _free(X):
    """The two most varied columns have no penalty. Rare ones may have no optimum."""
    factors = _factors(X)["penalty_factor"]
    if sparse.issparse(X):
        n_values = np.ravel((X != 0).sum(0))
    else:
        n_values = [len(np.unique(column)) for column in X[:2000].T]
    factors[np.argsort(n_values, kind="stable")[-2:]] = 0
    return {"penalty_factor": factors}


def _signs(X):
    """A tenth of the features may not be negative, and a tenth not positive."""
    places = np.arange(X.shape[1]) % 10
    return {
        "lower_bounds": np.where(places == 0, 0, -np.inf),
        "upper_bounds": np.where(places == 1, 0, np.inf),
    }


def _objectives(X, y, decays, l1_ratio, factors, path):
    values = []
    for decay, (W, intercept) in zip(decays, path, strict=True):
        g = X @ W + intercept
        g = np.hstack([0 * g, g]) if g.shape[1] == 1 else g
        norms = np.linalg.norm(W, axis=1)
        penalty = factors @ (l1_ratio * norms + (1 - l1_ratio) / 2 * norms**2)
        values.append(
            (logsumexp(g, axis=1) - g[np.arange(len(y)), y]).sum() + decay * penalty
        )
    return np.array(values)


def _race(ours, theirs, value, tolerances, cap):
    """The peer gets its loosest tolerance that does as well, at every decay."""
    with threadpool_limits(1):
        best, start, bound = value(ours(1e-9)), time.perf_counter(), ""
        goal = value(ours())
        for tol in tolerances:
            if (value(theirs(tol)) <= (1 + _EQUAL) * goal).all():
                break
            if time.perf_counter() - start > cap:
                bound = "> "
                break
        a, b = side_by_side(ours, partial(theirs, tol), rounds=3, budget=3)
    excess = f"{(goal / best).max() - 1:.3%}"
    return duration(a), excess, f"{tol:g}", bound + duration(b), f"{bound}{b / a:.2f}"
