"""Use stored models in an interpreter that lacks torch, and compare with this one.

As a script, this is that interpreter's side, so it imports only what serving has.
"""

import importlib
import os
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from skspw import AdditiveFeatures, LinearClassifierCV, WeightDecayCV, to_linear
from skspw import OvASharedPiecewiseClassifier as Shared
from skspw import SurrogateLinearClassifier as Linear

METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
METHODS += ["transform"]
X, y = load_iris(return_X_y=True)


def stored_models():
    """Pickles by name: the released ones, and every public estimator, fitted here."""
    lasso, scaler = Linear(l1_ratio=1), StandardScaler()
    models = {
        "shared": Shared("hinge"),
        "linear": Linear("ova_logistic", engine="torch"),
        "adamw": Shared(solver="adamw", max_iter=10, batch_size=8, random_state=0),
        "sparsified": lasso,
        "pipeline": make_pipeline(scaler, SelectFromModel(lasso), Shared()),
        "search": WeightDecayCV(
            make_pipeline(scaler, Linear()), [1], cv=2, scoring="neg_log_loss"
        ),
        "chosen": LinearClassifierCV([Shared("hinge"), Linear()], [1], cv=2),
        "sparsified chosen": LinearClassifierCV([lasso], [1], cv=2, scoring="f1_macro"),
    }
    stored = {}
    for name, model in models.items():
        model = clone(model).fit(X, y)
        stored[name] = pickle.dumps(model.sparsify() if "sparsified" in name else model)
    for path in Path(__file__).parent.glob("pickles/*/*.pickle"):
        stored[f"{path.parent.name}/{path.stem}"] = path.read_bytes()
    return stored


def rows_for(model):
    """Iris, repeated to the model's width, with the model's own labels."""
    columns = np.arange(model.n_features_in_) % X.shape[1]
    classes = getattr(model, "classes_", np.arange(3))
    return X[:, columns], classes[y % len(classes)]


def outputs(model):
    """All that a serving process may ask of a model."""
    rows, labels = rows_for(model)
    found = {m: getattr(model, m)(rows) for m in METHODS if hasattr(model, m)}
    if not re.search("StandardScaler|Additive|Kernel", repr(model)):
        found["sparse"] = model.decision_function(sparse.csr_array(rows))
    if is_classifier(model):
        found["score"] = model.score(rows, labels)
    if is_classifier(model) and "Kernel" not in repr(model):
        found["export"] = to_linear(model).decision_function(rows)
    return found | {
        "repr": repr(model),
        "clone": repr(clone(model)),
        "params": repr(model.get_params()),
        "html": type(model).__name__ in estimator_html_repr(model),
    }


def complaint(function, *args):
    """The message of its ImportError. A warning before that is a failure."""
    with warnings.catch_warnings(action="error"):
        try:
            function(*args)
        except ImportError as error:
            return str(error)
    return "no error"


def serve(stored):
    """Each model's outputs, whether it outlives failed fits, and their complaints."""
    served, is_whole, complaints = {}, {}, {}
    for name, data in stored.items():
        model = pickle.loads(data)
        served[name], state = outputs(model), pickle.dumps(model)
        if isinstance(model, AdditiveFeatures):  # It fits without torch.
            continue
        complaints[name, "fit"] = complaint(model.fit, *rows_for(model))
        complaints[name, "first fit"] = complaint(clone(model).fit, *rows_for(model))
        if hasattr(model, "partial_fit"):
            complaints[name, "step"] = complaint(model.partial_fit, *rows_for(model))
        if not hasattr(model, "steps"):  # A Pipeline refits its first steps in place.
            is_whole[name] = pickle.dumps(model) == state
    for name in "skspw.nn", "skspw.theory":
        complaints[name, "import"] = complaint(importlib.import_module, name)
    return served, is_whole, complaints


def check_serving(python, stored, folder, **environment):
    """`python` serves the models as this process does, and explains why none fits."""
    exchange = folder / "exchange.pickle"
    exchange.write_bytes(pickle.dumps(stored))
    command = [python, __file__, exchange]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=400)
    served, is_whole, complaints = pickle.loads(exchange.read_bytes())

    for name, data in stored.items():
        expected = outputs(pickle.loads(data))
        assert expected["html"]
        assert served[name].keys() == expected.keys()
        for key, value in expected.items():
            is_float = np.asarray(value).dtype.kind == "f"
            compare = assert_allclose if is_float else assert_array_equal
            compare(served[name][key], value, err_msg=f"{name}: {key}")
    assert [name for name in is_whole if not is_whole[name]] == []
    assert {"fit", "step", "import"} < {action for _, action in complaints}
    for (name, action), message in complaints.items():
        user = name if action == "import" else "Fitting"
        assert message.startswith(f"{user} needs torch"), (name, action, message)
        assert "pip install torch numba" in message


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(serve(pickle.loads(exchange.read_bytes()))))
