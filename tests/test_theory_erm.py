from decimal import Decimal
from itertools import combinations

import numpy as np
import pytest

from skspw.theory import srm_penalty, vc_bound, zero_one_erm

E = Decimal(1).exp()


def noisy_sample(n_samples, n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    return X, X[:, 0] + rng.normal(size=n_samples) > 0


def mistakes(result, X, positive):
    return np.sum((X @ result.coef + result.intercept > 0) != positive)


def fewest_mistakes(X, positive):
    """Some best hyperplane touches d points, and can be tilted to get them right."""
    points = np.c_[X, np.ones(len(X))]
    fewest = len(X)
    for touched in map(list, combinations(range(len(X)), X.shape[1])):
        normal = np.linalg.svd(points[touched])[2][-1]
        wrong = np.delete((points @ normal > 0) != positive, touched)
        fewest = min(fewest, wrong.sum(), (~wrong).sum())
    return fewest


@pytest.mark.parametrize("n_features", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_erm_matches_brute_force(n_features, seed):
    X, y = noisy_sample(20, n_features, seed)
    result = zero_one_erm(X, y, time_limit=np.inf)
    assert result.optimal
    assert result.n_errors == mistakes(result, X, y) == fewest_mistakes(X, y)


def test_erm_ignores_units_constant_features_and_label_names():
    X, y = noisy_sample(20, 2, 0)
    moved = np.c_[X * [1e-8, 1e6] + [0, 1e12], np.full(20, 7)]
    result = zero_one_erm(moved, np.where(y, "yes", "no"))
    assert result.n_errors == mistakes(result, moved, y) == fewest_mistakes(X, y)
    assert result.coef[-1] == 0


def test_erm_cannot_split_equal_rows():
    result = zero_one_erm(np.ones((5, 1)), [1, -1, 1, -1, 1])
    assert (result.n_errors, result.optimal) == (2, True)


@pytest.mark.parametrize("time_limit", [1e-9, 0.2])
def test_erm_out_of_time_claims_no_proof(time_limit):
    X, _ = noisy_sample(200, 10, 0)
    y = np.arange(200) % 3 > 0
    result = zero_one_erm(X, y, time_limit=time_limit)
    assert result.optimal is False
    assert result.n_errors == mistakes(result, X, y) <= np.sum(~y)


@pytest.mark.parametrize(
    ("d", "m"), [(3, 130_000), (200, 7_000_000), (1000, 35 * 10**6)]
)
def test_bounds_match_decimal_arithmetic(d, m):
    # In the last two cases the power alone overflows a float.
    epsilon = float((32 * (d * (2 * E * m / d).ln() + 5) / m).sqrt())
    bound = 4 * (2 * E * m / d) ** d * (-m * Decimal(epsilon) ** 2 / 32).exp()
    assert vc_bound(d, m, epsilon) == pytest.approx(float(bound))
    penalty = ((8 * d * (2 * E * m).ln() + 4) / m).sqrt()
    assert srm_penalty(d, m, 4) == pytest.approx(float(penalty))


@pytest.mark.filterwarnings("error")
def test_bounds_at_the_extremes():
    assert vc_bound(10**6, [1, 10**7, 10**30], 0.1).tolist() == [1, 1, 0]
    assert 0 < srm_penalty(10**6, 1e308, 1) < 1e-100


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (zero_one_erm, noisy_sample(201, 1, 0), "at most 200 samples"),
        (zero_one_erm, noisy_sample(10, 21, 0), "20 features"),
        (zero_one_erm, [np.eye(3), [0, 1, 2]], "two classes; got 3"),
        (zero_one_erm, [np.eye(3), [1, 1, 1]], "two classes; got 1"),
        (zero_one_erm, [[[0], [np.nan]], [0, 1]], "NaN"),
        (lambda: zero_one_erm(np.eye(2), [0, 1], time_limit=0), [], "time_limit"),
        (vc_bound, [0, 10, 0.1], "vc_dim"),
        (vc_bound, [1, 10, -0.1], "epsilon"),
        (srm_penalty, [1, 0, 1], "n_samples"),
        (srm_penalty, [1, 10, 0], "index"),
    ],
)
def test_bad_input(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)
