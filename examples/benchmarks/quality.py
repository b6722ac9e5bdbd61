"""How far the default `tol` ends from the best objective known, on unscaled data."""

import warnings

import torch
from objectives import objective, row_losses
from real_data import TITLES, load
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from timing import header, row

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

WEIGHT_DECAY = 10
LINEAR = "multinomial", "ova_logistic", "crammer_singer", "weston_watkins", "ova_hinge"
MODELS = {name: SurrogateLinearClassifier(name) for name in LINEAR} | {
    f"shared {name}": OvASharedPiecewiseClassifier(name)
    for name in ("logistic", "hinge")
}


def unscaled(args):
    header("Excess over a tol=1e-9 fit (and over an autograd run)", "Data", *MODELS)
    for name in (name for name in args.sets if name != "mnist"):
        X, y = load(name, args.data, standardise=False).train
        row(TITLES[name], *(_excess(model, X, y) for model in MODELS.values()))


def _excess(model, X, y):
    model = clone(model).set_params(weight_decay=WEIGHT_DECAY)
    with warnings.catch_warnings(action="error"):
        value = objective(model.loss, model.fit(X, y), X, y, WEIGHT_DECAY)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(tol=1e-9).fit(X, y)
    cell = f"{value / objective(model.loss, model, X, y, WEIGHT_DECAY) - 1:.2%}"
    if isinstance(model, OvASharedPiecewiseClassifier):
        cell += f" ({value / _autograd_minimum(model.loss, X, y) - 1:+.2%})"
    return cell


def _autograd_minimum(loss, X, y, n_steps=2000):
    """Full-batch Adam on the exact objective, from a random start in whitened axes."""
    X, y = torch.from_numpy(X - X.mean(0)), torch.from_numpy(y)
    variances, axes = torch.linalg.eigh(X.T @ X / len(X))
    whitening = axes / (variances + 20 * WEIGHT_DECAY / len(X)).sqrt()
    torch.manual_seed(0)
    layer, Z = torch.nn.Linear(X.shape[1], int(y.max()) + 1).double(), X @ whitening
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    lowest = torch.inf
    for step in range(n_steps):
        # From a random start the shared losses abandon classes.
        name = "multinomial" if step < n_steps // 20 else loss
        penalty = WEIGHT_DECAY / 2 * (layer.weight @ whitening.T).square().sum()
        value = row_losses(name, layer(Z), y).sum() + penalty
        lowest = min(lowest, value.item()) if name == loss else lowest
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        schedule.step()
    return lowest
