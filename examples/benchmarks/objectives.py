"""The objectives from their definitions, with no code from skspw."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy, one_hot, softplus


def row_losses(name, g, y):
    """The loss of each row of the scores g, in plain torch."""
    if g.shape[1] == 1:
        z = (2 * y - 1) * g[:, 0]
        return softplus(-z) if name == "multinomial" else (1 - z).relu()
    if name == "multinomial":
        return cross_entropy(g, y, reduction="none")
    is_true = one_hot(y, g.shape[1]).bool()
    if name == "crammer_singer":
        return (g + ~is_true).amax(1) - g[is_true]
    if name == "weston_watkins":
        return ((1 + g - g[is_true][:, None]).relu() * ~is_true).sum(1)
    if not name.startswith("ova_"):
        top = g.topk(2).values
        g = g - torch.where(g == top[:, :1], top[:, 1:], top[:, :1])
    z = torch.where(is_true, g, -g)
    if name.endswith("squared_hinge"):
        return (1 - z).relu().square().sum(1)
    return ((1 - z).relu() if name.endswith("hinge") else softplus(-z)).sum(1)


def objective(name, model, X, y, weight_decay, l1_ratio=0):
    """Of any fitted linear model, in float64."""
    coef = np.atleast_2d(np.asarray(model.coef_, np.float64))
    if coef.shape[1] != X.shape[1]:  # cyanure has a row per feature.
        coef = coef.T
    g = X @ coef.T + np.ravel(getattr(model, "intercept_", 0))
    loss = row_losses(name, torch.from_numpy(g), torch.from_numpy(y)).sum()
    penalty = (1 - l1_ratio) / 2 * np.einsum("ij,ij", coef, coef)
    return float(loss) + weight_decay * (penalty + l1_ratio * abs(coef).sum())
