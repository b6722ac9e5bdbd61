"""What `solver="auto"` picks, and where `solver="dual"` says that it cannot run."""

import warnings

import numpy as np
import pytest
from models import blobs, documents, fit_with, make
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sweep.check import excess

from skspw import WeightDecayCV


def mapped(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("loss", ["multinomial", "hinge"])
def test_text_and_embeddings_get_dual_steps_and_tables_do_not(loss):
    X, y = documents()
    assert make(loss).fit(X, y).solver_ == "dual"
    assert make(loss).fit(X.toarray(), y).solver_ == "dual"
    assert make(loss).fit(*blobs()).solver_ == "lbfgs"


@pytest.mark.parametrize("params", [{"engine": "torch"}, {"solver": "lbfgs"}])
def test_parameters_that_mean_lbfgs(params):
    assert make("multinomial", **params).fit(*documents()).solver_ == "lbfgs"


def test_data_that_mean_lbfgs(tmp_path):
    X, y = documents()
    prices = np.random.default_rng(0).lognormal(3, 1, (len(y), 1))
    for unsuited in sparse.hstack([X, prices]), mapped(X.toarray(), tmp_path):
        assert make("multinomial").fit(unsuited, y).solver_ == "lbfgs"


@pytest.mark.parametrize("weight_decay", [10, 0.1])
def test_raw_counts_get_dual_steps(weight_decay):
    random = np.random.default_rng(0)
    y = np.arange(200) % 4
    rates = 20 / np.arange(1, 2001) ** 0.9 * random.lognormal(0, 0.5, (4, 2000))
    X = sparse.csr_array(random.poisson(rates[y]).astype(float))
    model = make("ova_squared_hinge", weight_decay=weight_decay)
    assert fit_with(model, X, y)[1].methods == ("sdca",)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_dense_rows_that_can_be_separated_get_dual_steps_at_any_decay(loss):
    X, y = blobs(200, 150, 10, spread=0.5)
    model, result = fit_with(make(loss, weight_decay=1e-5), X, y)
    assert result.methods == ("sdca",)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer", "logistic"])
def test_equal_rows_with_different_labels_do_not_stall_dual_steps(loss):
    X, y = documents(2000, 4000)
    X, y = sparse.vstack([X, X[:8]], "csr"), np.r_[y, (y[:8] + 1) % 4]
    model, result = fit_with(make(loss, weight_decay=1e-3), X, y)
    assert result.methods == ("sdca",)
    expected = make(loss, weight_decay=1e-3, solver="lbfgs").fit(X, y).objective_
    assert model.objective_ == pytest.approx(expected, rel=0.01)


def test_rows_that_lie_near_a_few_directions_get_lbfgs():
    random = np.random.default_rng(0)
    spectra = random.normal(size=(150, 400)).cumsum(1).cumsum(1)
    model = make("logistic", weight_decay=1).fit(
        spectra / spectra.std(), np.arange(150) % 2
    )
    assert model.solver_ == "lbfgs"


def test_a_loop_of_short_warm_fits_converges():
    X, y = documents()
    model = make("multinomial", weight_decay=0.01, warm_start=True, max_iter=2)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for _ in range(30):
            model.fit(X, y)
    assert excess(model, X, y) < 1e-3


def test_a_path_may_change_its_solver():
    solvers = set()

    def scoring(model, X_test, y_test):
        solvers.add(model.solver_)
        return -abs(excess(model, X[:500], y[:500]))

    X, y = documents(n_rows=600, n_words=120)
    split = [(np.arange(500), np.arange(500, 600))]
    search = WeightDecayCV(
        make("multinomial"), [1, 0.1, 1e-4], cv=split, scoring=scoring
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        search.fit(X, y)
    assert solvers == {"dual", "lbfgs"}
    assert search.cv_results_["mean_test_score"].min() > -1e-3


@pytest.mark.parametrize(
    ("params", "cause"),
    [({"engine": "torch"}, "engine='auto'"), ({"weight_decay": 0}, "above 0")],
)
def test_dual_names_the_parameter_in_its_way(params, cause):
    X, y = blobs(spread=0.5)
    model = make("multinomial", solver="dual").fit(X, y)
    before = model.coef_
    with pytest.raises(ValueError, match=f"solver='dual' .*{cause}"):
        model.set_params(**params).fit(X, y)
    assert model.coef_ is before
    assert model.set_params(solver="auto").fit(X, y).solver_ == "lbfgs"


def test_dual_takes_a_memmap_that_it_need_not_convert(tmp_path):
    X, y = documents()
    model = make("multinomial", solver="dual")
    assert excess(model.fit(mapped(X.toarray(), tmp_path), y), X, y) < 1e-3
    with pytest.raises(
        ValueError, match="memmap must be float32 or float64 in C order"
    ):
        model.fit(mapped(X.toarray() > 0, tmp_path), y)


def test_dual_refuses_dask():
    da = pytest.importorskip("dask.array")
    X, y = blobs()
    with pytest.raises(ValueError, match="DataFrame needs fit with solver='auto'"):
        make("multinomial", solver="dual").fit(da.from_array(X, 60), y)
