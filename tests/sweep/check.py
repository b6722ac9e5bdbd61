"""Fit one problem at the default settings, and judge the result."""

import time
import warnings
from dataclasses import dataclass

import numpy as np
from models import make
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .cache import cached_optimum
from .objective import objective, phi_of
from .optima import ACCURACY, local_optimum, optimum, refined_optimum, without_weights
from .predictions import (
    UNDECIDED,
    accuracy_deficit,
    best_classes,
    disagreement,
    unseen_rows,
)
from .problems import RULES, Problem, draw

OUTCOMES = ["ok", "warned", "silent miss", "error"]
MOST_DISAGREEMENT, ZERO = 0.01, 1e-13
# Below this gain a hinge's optimum has no weights. Any that the reference has are left
# over from its barrier, so its predictions are no standard.
LEAST_GAIN = 1e-6


@dataclass
class Record:
    """The excess, the gain and the gap are relative to the reference's objective."""

    seed: int
    family: str
    loss: str
    weight_decay: float
    params: dict
    shape: tuple
    n_classes: int
    dtype: str
    format: str
    allowed: float
    excess: float | None = None
    reference: float | None = None
    gap: float | None = None
    # For a convex loss: the shares of the unseen rows that the fit predicts otherwise
    # than the optimum, and on which the optimum ties.
    disagreement: float | None = None
    ties: float | None = None
    # For a convex hinge: what the optimum saves over the best model without weights.
    gain: float | None = None
    # And how far its held-out accuracy is below the optimum's.
    deficit: float | None = None
    warning: str | None = None
    n_iter: int | None = None
    seconds: float = 0.0
    error: str | None = None

    @property
    def outcome(self):
        if self.error is not None:
            return "error"
        if self.warning is not None:
            return "warned"
        is_right = self.excess <= self.allowed and self.predicts_well
        return "ok" if is_right else "silent miss"

    @property
    def predicts_well(self):
        """Whether it predicts as a convex optimum does.

        A hinge's minimiser need not be unique, so its held-out accuracy is judged.
        """
        if self.disagreement is None or self.disagreement <= MOST_DISAGREEMENT:
            return True
        if self.gain is None:
            return False
        return self.gain < LEAST_GAIN or self.deficit <= MOST_DISAGREEMENT

    @property
    def has_weak_reference(self):
        """Whether a convex optimum is unproven, or was beaten by the fit."""
        if self.gap is None:
            return False
        return self.gap > ACCURACY or self.excess < -ACCURACY

    def __str__(self):
        line = (
            f"{self.seed} {self.outcome}: {self.family}, {self.loss}, "
            f"decay {self.weight_decay:.2g}, {self.shape[0]} x {self.shape[1]} "
            f"{self.dtype} {self.format}, {self.n_classes} classes"
        )
        line += "".join(f", {name}={value}" for name, value in self.params.items())
        if self.error is not None:
            return f"{line}; {self.error}"
        line += (
            f"; {self.excess:+.3%} of {self.reference:.4g} after {self.n_iter} "
            f"iterations, {self.seconds:.1f} s"
        )
        if self.disagreement is not None:
            line += f"; {self.disagreement:.1%} of predictions differ"
        if self.gain is not None:
            line += f"; the excess is {self.excess:.1e}, the gain {self.gain:.1e}"
            line += f", the deficit in accuracy {self.deficit:.1%}"
        if self.has_weak_reference:
            line += f"; WEAK REFERENCE with a gap of {self.gap:.1e}"
        return line if self.warning is None else f"{line}; {self.warning}"


def check(seed, cache=None, solver="auto", l1=False, rules=False):
    """The `Record` of a seed. `cache` is a directory for the convex optima."""
    problem = draw(seed, l1, rules)
    record = blank_record(seed, problem)
    try:
        model = starting_model(problem, solver)
        start = time.perf_counter()
        record.warning = fit(model, problem.X, problem.y, problem.sample_weight)
        record.seconds = time.perf_counter() - start
        record.n_iter = int(np.max(model.n_iter_))
        np.asarray_chkfinite(np.c_[model.coef_, model.intercept_])
        assert (model.coef_ == model.coef_.clip(*problem.bounds)).all(), "Out of bounds"
    except Exception as error:
        record.error = f"{type(error).__name__}: {error}"
        return record
    return judge(record, problem, model, cache)


def judge(record, problem, model, cache=None):
    """The `record`, completed by comparing a fitted model with the optimum."""
    seed, coef, intercept = record.seed, model.coef_, model.intercept_
    if problem.is_convex:
        reference, rougher = (
            cached_optimum(problem, seed, cache) if cache else refined_optimum(problem)
        )
        X, y = unseen_rows(problem)
        best = best_classes(X, reference, rougher)
        record.disagreement = disagreement(model.predict(X), best)
        record.ties = float(np.mean(best == UNDECIDED))
        if phi_of(problem.loss) == "hinge":
            record.gain = max(0.0, without_weights(problem) / reference.value - 1)
            record.deficit = accuracy_deficit(model.predict(X), X, y, reference)
    else:
        reference = local_optimum(problem, coef, intercept)
    record.reference, record.gap = reference.value, reference.gap
    # Where free features separate the rows, the objective only tends to zero.
    least = max(reference.value, ZERO * problem.row_weights.mean())
    record.excess = (objective(problem, coef, intercept) - reference.value) / least
    return record


def blank_record(seed, problem):
    is_smooth = phi_of(problem.loss) != "hinge"
    return Record(
        seed=seed,
        family=problem.family,
        loss=problem.loss,
        weight_decay=problem.weight_decay,
        params={k: "..." if k in RULES else v for k, v in problem.params.items()},
        shape=problem.X.shape,
        n_classes=problem.n_classes,
        dtype=problem.X.dtype.name,
        format="csr" if sparse.issparse(problem.X) else "dense",
        allowed=1e-3 if problem.is_convex and is_smooth else 1e-2,
    )


def starting_model(problem, solver):
    """Ready for the fit under test: new, or fitted to the problem's warm start."""
    model = make(problem.loss, solver=solver, **problem.params)
    if start := problem.warm_start:
        model.set_params(weight_decay=start.weight_decay, warm_start=True)
        fit(model, start.X, start.y)
    return model.set_params(weight_decay=problem.weight_decay)


def fit(model, X, y, sample_weight=None):
    """Returns the text of its convergence warnings, if there are any."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, sample_weight=sample_weight)
    texts = [
        str(w.message) for w in caught if issubclass(w.category, ConvergenceWarning)
    ]
    return " ".join(texts) if texts else None


def excess(model, X, y, sample_weight=None):
    """Of any fitted model over the optimum, or over its local one. y is 0, 1, ..."""
    names = "fit_intercept", "class_weight", "l1_ratio", "group_lasso", *RULES
    params = {name: getattr(model, name) for name in names}
    params["q"] = getattr(model, "q", None)
    problem = Problem("", X, y, sample_weight, model.loss, model.weight_decay_, params)
    weights = model.coef_, model.intercept_
    best = optimum(problem) if problem.is_convex else local_optimum(problem, *weights)
    return objective(problem, *weights) / best.value - 1
