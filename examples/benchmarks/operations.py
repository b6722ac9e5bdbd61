"""The paper's recipe, one pass, prediction, and the search over decays."""

from functools import partial
from statistics import geometric_mean

import numpy as np
import torch
from fits import training_sets
from objectives import row_losses
from real_data import load
from sklearn.model_selection import GridSearchCV
from timing import duration, header, row, side_by_side

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier, WeightDecayCV

_EPOCHS = 5
_DECAYS = [1e-3, 1e-2, 0.1, 1, 10, 100]


def adamw(args):
    header(f"{_EPOCHS} epochs of AdamW", "Data", "skspw", "autograd", "Speed-up")
    model = OvASharedPiecewiseClassifier("hinge", solver="adamw", max_iter=_EPOCHS)
    ratios = []
    for title, X, y in training_sets(args):
        X = X.astype(np.float32)
        ours, plain = side_by_side(partial(model.fit, X, y), partial(_autograd, X, y))
        row(title, duration(ours), duration(plain), f"{plain / ours:.1f}")
        ratios.append(plain / ours)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


def one_pass(args):
    # A pass has no public name, so this reaches into the package.
    from skspw._engines.fused import FusedEngine
    from skspw._input.dataset import make_dataset
    from skspw._rows.threads import Threads

    header("One pass over MNIST in float32", "Loss", "Pass", "Reading X", "Ratio")
    X, y = load("mnist", args.data, standardise=False, dtype=np.float32).train
    for model in SurrogateLinearClassifier(), OvASharedPiecewiseClassifier("hinge"):
        weights = torch.from_numpy(model.set_params(tol=1e-2).fit(X, y)._weights())
        call = model._make_loss().smoothed(0.1), weights.contiguous(), 0 * X[0]

        with Threads() as threads:
            rows = make_dataset(X, y, None, None).rows(10, threads)
            (ours,) = side_by_side(
                partial(rows.sum, FusedEngine().loss_and_gradient, *call)
            )
        (read,) = side_by_side(torch.from_numpy(X).sum)
        row(model.loss, duration(ours), duration(read), f"{ours / read:.1f}")


def predict(args):
    header("predict", "Data", "Rows", "skspw", "LogisticRegression", "Ratio")
    for title, X, y in training_sets(args):
        ours = OvASharedPiecewiseClassifier(tol=1e-2).fit(X, y)
        for n_rows in (1, 100_000):
            rows = X[np.arange(n_rows) % len(X)]
            models = ours, ours.to_linear_()
            a, b = side_by_side(*(partial(model.predict, rows) for model in models))
            row(title, f"{n_rows:,}", duration(a), duration(b), f"{a / b:.2f}")


def search(args):
    columns = "WeightDecayCV", "GridSearchCV", "Speed-up", "Best scores"
    header("Six decays on five folds", "Data", "Loss", *columns)
    for title, X, y in training_sets(args):
        if title == "MNIST":  # GridSearchCV would need many minutes.
            continue
        for model in SurrogateLinearClassifier(), OvASharedPiecewiseClassifier("hinge"):
            model.fit(X[:1000], y[:1000])  # Load the kernel.
            path = WeightDecayCV(model, _DECAYS)
            grid = GridSearchCV(model, {"weight_decay": _DECAYS})
            a, b = side_by_side(partial(path.fit, X, y), partial(grid.fit, X, y))
            scores = f"{path.best_score_:.4f}, {grid.best_score_:.4f}"
            row(title, model.loss, duration(a), duration(b), f"{b / a:.1f}", scores)


def _autograd(X, y):
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    layer = torch.nn.Linear(X.shape[1], int(y.max()) + 1)
    optimizer = torch.optim.AdamW(layer.parameters(), lr=0.01)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(y)).split(64):
            optimizer.zero_grad()
            row_losses("hinge", layer(X[batch]), y[batch]).mean().backward()
            optimizer.step()
