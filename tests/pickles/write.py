"""Write the fixtures that the present format lacks. None is ever rewritten."""

import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris

from skspw import (
    AdditiveClassifierCV,
    AdditiveFeatures,
    KernelClassifierCV,
    KernelFeatures,
    LinearClassifierCV,
    OvASharedPiecewiseClassifier,
    SurrogateLinearClassifier,
    WeightDecayCV,
)
from skspw._persistence import FORMAT_VERSION

X, y = load_iris(return_X_y=True)
y = np.array(["setosa", "versicolor", "virginica"])[y]
# The same values, among columns that are mostly empty.
wide = sparse.csr_array(X) @ sparse.eye_array(4, 1024, k=9, format="csr")
adamw = OvASharedPiecewiseClassifier(solver="adamw", random_state=0)
# A table with a category and with gaps, and labels that need a kernel.
coded, codes = np.c_[X[:, 0].round(), X[:, 1:]], {"categorical_features": [0]}
coded[::10, 1] = np.nan
is_in_the_ring = (X[:, 1] > 3) == (X[:, 2] > 4.3)
MODELS = {
    "shared": OvASharedPiecewiseClassifier("hinge").fit(X, y),
    "linear": SurrogateLinearClassifier(class_weight="balanced").fit(X, y),
    "binary": SurrogateLinearClassifier().fit(X[50:].astype(np.float32), y[50:]),
    "adamw": adamw.partial_fit(X, y, np.unique(y)),
    "search": WeightDecayCV(OvASharedPiecewiseClassifier(), [1e-3, 0.1, 10]).fit(X, y),
    "wide": SurrogateLinearClassifier().fit(wide, y),
    "dual": SurrogateLinearClassifier(solver="dual", weight_decay=30).fit(wide, y),
    "lazy": clone(adamw).partial_fit(wide, y, np.unique(y)),
    "lasso": SurrogateLinearClassifier(l1_ratio=1).fit(X, y).sparsify(),
    "chosen": LinearClassifierCV().fit(X, y),
    "additive": AdditiveClassifierCV(interactions=[(0, 1)], **codes).fit(coded, y),
    "kernel": KernelClassifierCV(n_components=40, **codes).fit(coded, is_in_the_ring),
    "additive_features": AdditiveFeatures(5, **codes).fit(coded),
    "kernel_features": KernelFeatures(20, **codes).fit(coded, y),
}

folder = Path(__file__).parent / f"format{FORMAT_VERSION}"
folder.mkdir(exist_ok=True)
for name, model in MODELS.items():
    if (folder / f"{name}.pickle").exists():
        continue
    methods = "predict", "decision_function", "predict_proba", "transform"
    rows = X[::5] if model.n_features_in_ == X.shape[1] else wide[::5].toarray()
    rows = coded[::5] if hasattr(model, "categorical_features") else rows
    outputs = {m: getattr(model, m)(rows) for m in methods if hasattr(model, m)}
    attributes = [name for name in vars(model) if not name.startswith("_")]
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    np.savez_compressed(
        folder / f"{name}.npz", X=rows, attributes=attributes, **outputs
    )
