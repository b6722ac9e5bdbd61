"""The losses as the literature defines them, with no code from the package."""

import numpy as np
import pytest
import torch
from models import SHARED
from scipy.optimize import minimize

PHIS = {
    "logistic": lambda z: torch.logaddexp(torch.zeros_like(z), -z),
    "hinge": lambda z: (1 - z).clamp(min=0),
    "squared_hinge": lambda z: (1 - z).clamp(min=0) ** 2,
    "exponential": lambda z: torch.exp(-z),
    "squared": lambda z: (1 - z) ** 2,
}


def pairwise_definition(g):
    """f_y = min over j ≠ y of g_y - g_j, from all n × n differences."""
    differences = g[..., :, None] - g[..., None, :]
    return differences.masked_fill(torch.eye(g.shape[-1]).bool(), torch.inf).amin(-1)


def losses(name, g, y, q=0.7):
    is_true = torch.nn.functional.one_hot(y, g.shape[1]).bool()
    if name in SHARED or name.startswith("ova_"):
        u = pairwise_definition(g) if name in SHARED else g
        return PHIS[name.removeprefix("ova_")](torch.where(is_true, u, -u)).sum(1)
    log_p = g.log_softmax(1)[is_true]
    violations = (1 - g[is_true][:, None] + g).clamp(min=0) * ~is_true
    return {
        "multinomial": -log_p,
        "generalized_cross_entropy": (1 - torch.exp(q * log_p)) / q,
        "crammer_singer": violations.amax(1),
        "weston_watkins": violations.sum(1),
    }[name]


def objective(model, X, y, sample_weight=1.0):
    """Of a fitted model of three or more classes, in float64."""
    coef = model.coef_.astype(float)
    g = torch.tensor(np.asarray(X, float) @ coef.T + model.intercept_)
    labels = torch.tensor(np.searchsorted(model.classes_, y))
    total = (sample_weight * losses(model.loss, g, labels).numpy()).sum()
    norms = np.linalg.norm(coef, axis=0) if model.group_lasso else abs(coef)
    penalty = (1 - model.l1_ratio) / 2 * (coef**2).sum() + model.l1_ratio * norms.sum()
    return total + model.weight_decay_ * penalty


def minimum(name, X, y, weight_decay=1.0, sample_weight=1.0):
    """SciPy's BFGS on autograd gradients, with the columns standardised."""
    scale = X.std(0)
    Z, labels = torch.tensor((X - X.mean(0)) / scale), torch.tensor(y)
    shape = (X.shape[1] + 1, y.max() + 1)

    def value_and_gradient(flat):
        point = torch.tensor(flat.reshape(shape), requires_grad=True)
        terms = losses(name, Z @ point[:-1] + point[-1], labels)
        penalty = (point[:-1] / torch.tensor(scale)[:, None]).square().sum()
        value = (
            torch.as_tensor(sample_weight) * terms
        ).sum() + weight_decay / 2 * penalty
        value.backward()
        return value.item(), point.grad.numpy().ravel()

    start = 0.01 * np.random.default_rng(0).standard_normal(np.prod(shape))
    return minimize(value_and_gradient, start, jac=True, method="BFGS").fun


def by_cvxpy(loss, X, y, weight_decay, l1_ratio, group_lasso=False, **rules):
    """The least objective, and its weights."""
    cp = pytest.importorskip("cvxpy")
    is_true = np.eye(y.max() + 1)[y]
    W, b = cp.Variable((X.shape[1], y.max() + 1)), cp.Variable((1, y.max() + 1))
    g = (X - X.mean(0)) @ W + np.ones((len(y), 1)) @ b
    z = cp.multiply(2 * is_true - 1, g)
    own = cp.sum(cp.multiply(is_true, g), axis=1, keepdims=True)
    violations = g + (1 - is_true) - own @ np.ones(b.shape)
    terms = {
        "multinomial": cp.log_sum_exp(g, axis=1, keepdims=True) - own,
        "crammer_singer": cp.max(violations, axis=1),
        "weston_watkins": cp.pos(violations),
        "ova_logistic": cp.logistic(-z),
        "ova_hinge": cp.pos(1 - z),
        "ova_squared_hinge": cp.square(cp.pos(1 - z)),
        "ova_exponential": cp.exp(-z),
        "ova_squared": cp.square(1 - z),
    }[loss]
    factors = np.array(rules.get("penalty_factor", np.ones(X.shape[1])))
    labels = np.array(rules.get("feature_groups", range(X.shape[1])))
    penalty = (1 - l1_ratio) / 2 * cp.sum(factors @ cp.square(W))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        norm = cp.norm(W[rows], "fro") if group_lasso else cp.sum(cp.abs(W[rows]))
        penalty += l1_ratio * factors[rows[0]] * np.sqrt(len(rows)) * norm
    limits = []
    for name, sign in ("lower_bounds", 1), ("upper_bounds", -1):
        for j, bound in enumerate(np.broadcast_to(rules.get(name, np.inf), X.shape[1])):
            limits += [sign * W[j] >= sign * bound] if np.isfinite(bound) else []
    problem = cp.Problem(cp.Minimize(cp.sum(terms) + weight_decay * penalty), limits)
    return problem.solve("CLARABEL", canon_backend="SCIPY"), W.value.T
