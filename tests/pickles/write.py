"""Write the fixtures of a new format. Those of earlier formats are never rewritten."""

import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris

from skspw import (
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
}

folder = Path(__file__).parent / f"format{FORMAT_VERSION}"
folder.mkdir()
for name, model in MODELS.items():
    methods = ("predict", "decision_function", "predict_proba")
    rows = X[::5] if model.n_features_in_ == X.shape[1] else wide[::5].toarray()
    outputs = {m: getattr(model, m)(rows) for m in methods if hasattr(model, m)}
    attributes = [name for name in vars(model) if not name.startswith("_")]
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    np.savez_compressed(
        folder / f"{name}.npz", X=rows, attributes=attributes, **outputs
    )
