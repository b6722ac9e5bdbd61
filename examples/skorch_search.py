"""Let GridSearchCV choose a network's loss, through skorch."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNetClassifier

from skspw.nn import SurrogateLoss


class Network(torch.nn.Sequential):
    def __init__(self):
        super().__init__(
            torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10)
        )


torch.manual_seed(0)
X, y = load_digits(return_X_y=True)
net = NeuralNetClassifier(
    Network,
    criterion=SurrogateLoss,
    criterion__loss="ova_logistic",
    criterion__warmup_steps=50,
    optimizer=torch.optim.AdamW,
    batch_size=32,
    iterator_train__shuffle=True,
    train_split=None,
    verbose=0,
)
grid = {
    "criterion__loss": ["ova_logistic", "ova_hinge"],
    "criterion__shared_piecewise": [False, True],
}
search = GridSearchCV(net, grid, cv=2).fit((X / 16).astype(np.float32), y)
results = search.cv_results_
for params, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"{score:.4f}", params)
