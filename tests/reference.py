"""The losses as the literature defines them, with no code from the package."""

import numpy as np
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
