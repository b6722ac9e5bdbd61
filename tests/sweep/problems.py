"""One problem for each seed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from models import CONVEX_HINGES, LOSSES, SHARED, SMOOTH_CONVEX
from scipy import sparse

from . import faint, families
from .families import log_uniform

ILL_CONDITIONED = {
    "heavy_tails": families.heavy_tails,
    "nearly_equal_columns": families.nearly_equal_columns,
    "one_hot_and_numbers": families.one_hot_and_numbers,
    "tfidf_and_numbers": families.tfidf_and_numbers,
    "plain_tfidf": families.plain_tfidf,
    "more_features_than_rows": families.more_features_than_rows,
    "over_1024_features": families.over_1024_features,
    "separable": families.separable,
    "many_small_classes": families.many_small_classes,
    "imbalance": families.imbalance,
    "many_rows": families.many_rows,
    "skewed_weights": families.ordinary_table,
    "warm_start": families.ordinary_table,
}
FAINT = {
    "strong_decay": faint.strong_decay,
    "weak_signal": faint.weak_signal,
    "balanced_weights": faint.balanced_weights,
    "weights_that_sum_to_1": faint.weights_that_sum_to_1,
    "tiny_units": faint.tiny_units,
    "rows_of_l1_norm_1": faint.rows_of_l1_norm_1,
}
FAMILIES = [*ILL_CONDITIONED, *FAINT]
# Lower seeds draw no faint family, which keeps the problems that tests have pinned.
FIRST_OF_ALL_FAMILIES = 100_000
RULES = "penalty_factor", "lower_bounds", "upper_bounds", "feature_groups"
CONVEX = SMOOTH_CONVEX + CONVEX_HINGES
NOT_CONVEX = [loss for loss in LOSSES if loss not in CONVEX]
# A local descent takes several convex solves, too slow with more unknowns than this.
LARGEST_DESCENT = 2000
# An L1 part ties the reference to the columns as they are, with a Hessian of this size.
LARGEST_BARRIER = 1200


@dataclass(frozen=True)
class WarmStart:
    """The fit that comes before the one under test."""

    X: np.ndarray | sparse.csr_array
    y: np.ndarray
    weight_decay: float


@dataclass(frozen=True)
class Problem:
    """The labels are 0, 1, ..., and `params` are the estimator's other parameters."""

    family: str
    X: np.ndarray | sparse.csr_array
    y: np.ndarray
    sample_weight: np.ndarray | None
    loss: str
    weight_decay: float
    params: dict
    warm_start: WarmStart | None = None
    unseen: np.ndarray | sparse.csr_array | None = None
    unseen_y: np.ndarray | None = None

    @property
    def n_classes(self):
        return int(self.y.max()) + 1

    @property
    def fit_intercept(self):
        return self.params.get("fit_intercept", True)

    @property
    def q(self):
        return self.params.get("q", 0.7)

    @property
    def l1_ratio(self):
        return self.params.get("l1_ratio", 0)

    @property
    def group_lasso(self):
        return self.params.get("group_lasso", False)

    @property
    def has_rules(self):
        return any(self.params.get(name) is not None for name in RULES)

    @property
    def needs_barrier(self):
        """Whether the penalty has a kink, or keeps its form only on X's own columns."""
        return bool(self.l1_ratio or self.has_rules)

    @property
    def coef_shape(self):
        return self.n_classes if self.n_classes > 2 else 1, self.X.shape[1]

    @property
    def factors(self):
        return self._spread("penalty_factor", 1)[0]

    @property
    def bounds(self):
        return self._spread("lower_bounds", -np.inf), self._spread(
            "upper_bounds", np.inf
        )

    @cached_property
    def l1_groups(self):
        """The group of each entry of coef_, and the factor on each group's norm."""
        n_scores, width = self.coef_shape
        labels = np.arange(n_scores * width).reshape(n_scores, width)
        if self.group_lasso:
            given = self.params.get("feature_groups")
            labels[:] = np.unique(
                labels[0] if given is None else given, return_inverse=True
            )[1]
        sizes = np.bincount(labels.ravel()) / (n_scores if self.group_lasso else 1)
        factors = np.zeros(len(sizes))
        factors[labels] = self.factors
        return labels, factors * np.sqrt(sizes)

    def _spread(self, name, default):
        value = self.params.get(name)
        return np.broadcast_to(default if value is None else value, self.coef_shape)

    @property
    def is_convex(self):
        return self.loss in CONVEX or (self.loss in SHARED and self.n_classes == 2)

    @cached_property
    def dense_X(self):
        """The values that X holds, in float64."""
        return (self.X.toarray() if sparse.issparse(self.X) else self.X).astype(float)

    @property
    def row_weights(self):
        """The sample weights times the class weights."""
        weights = self.sample_weight
        if weights is None:
            weights = np.ones(len(self.y))
        if self.params.get("class_weight") == "balanced":
            totals = np.bincount(self.y, weights)
            return weights * (totals.mean() / totals)[self.y]
        return weights


def family_of(seed):
    names = FAMILIES if seed >= FIRST_OF_ALL_FAMILIES else list(ILL_CONDITIONED)
    return names[seed % len(names)]


def draw(seed, l1=False, rules=False):
    """`l1` adds an L1 part to the penalty, and `rules` factors, bounds or groups."""
    random, family = np.random.default_rng(seed), family_of(seed)
    how = draw_faint if family in FAINT else draw_ill_conditioned
    problem = how(random, family, l1 or rules)
    return with_rules(random, problem, l1) if rules else problem


def with_rules(random, problem, l1):
    params, (n_scores, width) = dict(problem.params), problem.coef_shape
    params["l1_ratio"] *= l1 or random.random() < 0.5
    groups = np.arange(width)
    if params["l1_ratio"] and params["group_lasso"]:
        groups = params["feature_groups"] = random.integers(1 + width // 3, size=width)
    kinds = random.permutation(["factors", "signs", "box"])[: random.integers(1, 3)]
    if "factors" in kinds:
        factors = log_uniform(random, 1e-2, 1e2, width)
        # Many free features would separate the rows, and leave no optimum.
        free = random.choice(groups, random.integers(3))
        factors[free] *= 8 * np.isin(groups, free).sum() > len(problem.y) / n_scores
        params["penalty_factor"] = factors[groups]
    shape = (n_scores if random.random() < 0.5 else 1, width)
    sides = np.full((2, *shape), np.inf)
    if "signs" in kinds:
        sides[random.integers(6, size=shape) == np.arange(2)[:, None, None]] = 0
    if "box" in kinds:  # Of weights that move a score by about 1. A few exclude zero.
        X = problem.dense_X
        units = 1 / (
            abs(X - X.mean(0) * problem.fit_intercept).max(0) + ~X.std(0).astype(bool)
        )
        is_boxed = random.random(shape) < 0.3
        ends = random.uniform(0.1, 3, sides.shape)
        ends[0] *= np.where(random.random(shape) < 2 / width, -ends[1] / 4, 1)
        sides[:, is_boxed] = (units * ends)[:, is_boxed]
    lower, upper = np.broadcast_to(sides, (2, n_scores, width))
    if np.isfinite(sides).any():
        params |= {"lower_bounds": -lower, "upper_bounds": upper}
    return replace(problem, params=params)


def draw_ill_conditioned(random, family, l1):
    X, y = ILL_CONDITIONED[family](random)
    if l1:
        X, y = within_reach_of_the_barrier(X, y)

    is_small = min(X.shape) * y.max() <= LARGEST_DESCENT
    loss = str(
        random.choice(NOT_CONVEX if random.random() < 0.35 * is_small else CONVEX)
    )
    weight_decay = float(log_uniform(random, 1e-4, 1e3))
    params = {}
    if random.random() < 0.15:
        params["fit_intercept"] = False
    if loss == "generalized_cross_entropy":
        params["q"] = float(random.choice([0.3, 0.7, 0.7, 1.0]))
    if family in ("imbalance", "skewed_weights") and random.random() < 0.3:
        params["class_weight"] = "balanced"

    X = in_any_format(random, X)
    weights = skewed_weights(random, y) if family == "skewed_weights" else None
    start = warm_start(random, X, y, weight_decay) if family == "warm_start" else None
    if l1:
        params |= l1_part(random)
    return Problem(family, X, y, weights, loss, weight_decay, params, start)


def draw_faint(random, family, l1):
    X, labels, weight_decay, weights, is_balanced = FAINT[family](random)
    y, unseen_y = np.split(labels, [-faint.N_UNSEEN])
    loss = str(random.choice(CONVEX))
    params = {"class_weight": "balanced"} if is_balanced else {}
    if random.random() < 0.15:
        params["fit_intercept"] = False
    if l1:
        X, _ = within_reach_of_the_barrier(X, y)
        params |= l1_part(random)
    X = in_any_format(random, X)
    seen, unseen = X[: len(y)], X[len(y) :]
    problem = Problem(family, seen, y, weights, loss, float(weight_decay), params)
    if l1:  # The family's own decay would leave no weights at all.
        decay = random.uniform(0.2, 1) * steepest_slope(problem) / problem.l1_ratio
        problem = replace(problem, weight_decay=float(decay))
    return replace(problem, unseen=unseen, unseen_y=unseen_y)


def in_any_format(random, X):
    X = X.astype(np.float32 if random.random() < 0.35 else np.float64)
    is_mostly_zero = np.mean(X == 0) > 0.5
    is_sparse = random.random() < (0.7 if is_mostly_zero else 0.3)
    return sparse.csr_array(X) if is_sparse else X


def l1_part(random):
    return {
        "l1_ratio": float(random.choice([0.05, 0.5, 0.9, 1, 1, 1])),
        "group_lasso": bool(random.random() < 0.4),
    }


def steepest_slope(problem):
    """Of the multinomial loss in any weight, at zero, if the classes weigh the same."""
    residuals = np.eye(problem.n_classes)[problem.y] - 1 / problem.n_classes
    return abs((problem.dense_X.T * problem.row_weights) @ residuals).max()


def within_reach_of_the_barrier(X, y):
    """Two classes if there are many rows and columns, or else the fullest columns."""
    if len(y) > 1000 and X.shape[1] > 1000:
        return X, np.minimum(y, 1)
    n_scores = y.max() + 1 if y.max() > 1 else 1
    by_fullness = np.argsort(np.count_nonzero(X, axis=0), kind="stable")
    return X[:, np.sort(by_fullness[-LARGEST_BARRIER // n_scores :])], y


def skewed_weights(random, y):
    match random.choice(["lognormal", "one row", "one class", "mostly zero"]):
        case "lognormal":
            return random.lognormal(0, random.uniform(1, 4), len(y))
        case "one row":
            is_heavy = np.arange(len(y)) == random.integers(len(y))
            return np.where(is_heavy, log_uniform(random, 1e3, 1e6), 1.0)
        case "one class":
            return np.where(y == 0, log_uniform(random, 1e2, 1e6), 1.0)
        case "mostly zero":
            weights = np.zeros(len(y))
            rows = some_rows(random, y, len(y) // 4)
            weights[rows] = np.ceil(random.pareto(1, len(rows)))
            return weights


def warm_start(random, X, y, weight_decay):
    match random.choice(["another decay", "a few rows", "other data"]):
        case "another decay":
            return WarmStart(X, y, float(log_uniform(random, 1e-4, 1e3)))
        case "a few rows":
            rows = some_rows(random, y, 8)
            return WarmStart(X[rows], y[rows], weight_decay)
        case "other data":
            columns = random.permutation(X.shape[1])
            return WarmStart(X[:, columns], (y + 1) % (y.max() + 1), weight_decay)


def some_rows(random, y, n_rows):
    """Random rows, and the first of each class so that none is missing."""
    firsts = np.unique(y, return_index=True)[1]
    return np.union1d(firsts, random.choice(len(y), n_rows, replace=False))
