"""Installs that lack torch or numba, imitated. test_installs.py makes real ones."""

import os
import pickle
import sys
import tomllib

import pytest
from models import blobs, make
from packaging.requirements import Requirement
from processes import ROOT, run_code
from serving import check_serving, stored_models
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skspw import WeightDecayCV

ONLY_FOR_FITTING = {"torch", "numba", "llvmlite"}


def path_without(names, folder):
    """A PYTHONPATH under which importing these fails as if they were absent."""
    for name in names:
        error = f'''ModuleNotFoundError("No module named '{name}'", name="{name}")'''
        (folder / f"{name}.py").write_text(f"raise {error}")
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_the_serving_requirements_are_the_packages_less_torch_and_numba():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    full = set(map(Requirement, project["dependencies"]))
    lines = (ROOT / "requirements-serve.txt").read_text().splitlines()
    serving = {Requirement(line) for line in lines if not line.startswith("#")}
    assert serving < full
    assert sorted(left.name for left in full - serving) == ["numba", "torch"]


def test_every_model_is_served_and_fit_says_what_is_missing(tmp_path):
    path = path_without(ONLY_FOR_FITTING, tmp_path)
    check_serving(sys.executable, stored_models(), tmp_path, PYTHONPATH=path)


def test_dask_arrays_are_served_and_refused_for_fitting(tmp_path):
    code = """
        import pickle, sys
        import dask.array as da
        import numpy as np

        model, X, y = pickle.loads(bytes.fromhex(sys.argv[1]))
        X, y = da.from_array(X, (50, -1)), da.from_array(y, 50)
        print(float(model.score(X, y)), model.predict_proba(X).compute().shape)
        try:
            model.fit(X, y)
        except ModuleNotFoundError as error:
            print(error.name, error)
    """
    X, y = blobs()
    model = make("multinomial").fit(X, y)
    path = path_without(ONLY_FOR_FITTING, tmp_path)
    output = run_code(code, pickle.dumps((model, X, y)).hex(), PYTHONPATH=path)
    assert output.startswith(f"{model.score(X, y)} (120, 3)\ntorch Fitting needs torch")


def test_a_search_names_a_broken_torch_before_it_preprocesses(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch.so is damaged')")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    pipeline = make_pipeline(FunctionTransformer(seen.append), make("hinge"))
    with pytest.raises(ImportError, match=r"needs torch.*libtorch.so is damaged"):
        WeightDecayCV(pipeline).fit(*blobs())
    assert seen == []


@pytest.mark.slow
def test_without_numba_everything_fits_on_torch_but_the_dual_solver(tmp_path):
    code = """
        import warnings
        from sklearn.datasets import load_iris
        from skspw import *

        X, y = load_iris(return_X_y=True)
        plain = SurrogateLinearClassifier()
        shared = OvASharedPiecewiseClassifier("hinge")
        with warnings.catch_warnings(record=True, action="always") as caught:
            for model in (
                plain,
                shared,
                WeightDecayCV(plain, [1], cv=2),
                LinearClassifierCV([plain, shared], [1], cv=2),
            ):
                assert model.fit(X, y).score(X, y) > 0.95
        print([str(w.message) for w in caught if w.category is RuntimeWarning])

        dual = SurrogateLinearClassifier(solver="dual")
        for model in dual, WeightDecayCV(dual), LinearClassifierCV([dual]):
            try:
                model.fit(X, y)
            except ValueError as error:
                print(error)
    """
    path = path_without(["numba", "llvmlite"], tmp_path)
    warned, *errors = run_code(code, PYTHONPATH=path).splitlines()
    assert warned.count("falls back to torch") == 1
    assert "No module named" in warned
    assert len(errors) == 3
    assert all(error.startswith("solver='dual' needs numba") for error in errors)
