"""scikit-learn's own checks. Only those that AdamW's schedule cannot meet may fail."""

import pytest
from models import LOSSES, make
from sklearn.utils.estimator_checks import check_estimator

from skspw import (
    AdditiveClassifierCV,
    AdditiveFeatures,
    KernelClassifierCV,
    KernelFeatures,
    LinearClassifierCV,
    WeightDecayCV,
)

BEYOND_ADAMW = {
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
    "check_classifiers_train",
    "check_class_weight_classifiers",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 50
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def losses(*in_ci):
    """Every loss. The checks differ little between them, so most are left to `slow`."""
    marks = {loss: () if loss in in_ci else pytest.mark.slow for loss in LOSSES}
    cases = [pytest.param(loss, marks=marks[loss]) for loss in LOSSES]
    return pytest.mark.parametrize("loss", cases)


@losses("logistic", "hinge", "multinomial", "ova_squared")
def test_auto(loss):
    assert failures(make(loss)) == {}


@pytest.mark.parametrize(
    "penalty",
    [{"l1_ratio": 1}, {"l1_ratio": 0.5}, {"l1_ratio": 1, "group_lasso": True}],
    ids=["l1", "elastic net", "group lasso"],
)
@losses("multinomial")
def test_sparse_penalties(loss, penalty):
    assert failures(make(loss, **penalty)) == {}


@pytest.mark.parametrize(
    "rules",
    [
        {"penalty_factor": {0: 0}},
        {
            "penalty_factor": 2,
            "lower_bounds": -9,
            "upper_bounds": {0: 9},
            "feature_groups": {0: "a", 1: "a"},
            "l1_ratio": 0.5,
            "group_lasso": True,
        },
    ],
    ids=["free", "all"],
)
@losses("multinomial")
def test_factors_bounds_and_groups(loss, rules):
    assert failures(make(loss, **rules)) == {}


@pytest.mark.parametrize("loss", ["hinge", "multinomial"])
def test_dual(loss):
    assert failures(make(loss, solver="dual")) == {}


@losses("logistic")
def test_lbfgs_on_torch_alone(loss):
    assert failures(make(loss, engine="torch")) == {}


@pytest.mark.parametrize("loss", ["hinge", "multinomial"])
def test_adamw(loss):
    found = failures(make(loss, solver="adamw"))
    assert {name: found[name] for name in found.keys() - BEYOND_ADAMW} == {}


def test_weight_decay_cv():
    assert failures(WeightDecayCV(make("multinomial"), [3, 1], cv=2)) == {}


@pytest.mark.parametrize(
    "params",
    [
        {"candidates": [make("multinomial")], "cv": 2, "weight_decays": [1]},
        pytest.param({"cv": 2}, marks=pytest.mark.slow),
        pytest.param({}, marks=pytest.mark.slow),
    ],
    ids=["one candidate", "two folds", "defaults"],
)
def test_linear_classifier_cv(params):
    assert failures(LinearClassifierCV(**params)) == {}


@pytest.mark.parametrize(
    "kind", [AdditiveFeatures, KernelFeatures, AdditiveClassifierCV, KernelClassifierCV]
)
def test_the_estimators_for_tables(kind):
    assert failures(kind()) == {}
