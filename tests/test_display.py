"""`WeightDecayDisplay` draws what the search found."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from models import blobs, make
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skspw import LinearClassifierCV, WeightDecayCV, WeightDecayDisplay

pytestmark = pytest.mark.filterwarnings("ignore:The best weight decay")


def draw(estimator):
    return WeightDecayDisplay.from_estimator(estimator, ax=Figure().subplots())


def test_a_curve_for_each_loss_and_a_mark_on_the_winner():
    search = LinearClassifierCV(weight_decays=[1, 100, 10], blend=False)
    display = draw(make_pipeline(StandardScaler(), search).fit(*blobs(spread=0.7)))
    assert [text.get_text() for text in display.ax_.get_legend().texts] == [
        "multinomial",
        "generalized_cross_entropy, q=0.4",
        "generalized_cross_entropy, q=0.9",
        "shared hinge",
        "chosen",
    ]
    table = pd.DataFrame(search.cv_results_).sort_values("param_weight_decay")
    for at, (line, _, [bars]) in enumerate(display.errorbars_.values()):
        own = table[table.param_candidate == at]
        assert_allclose(line.get_xydata(), np.c_[[1, 10, 100], own.mean_test_score])
        heights = [np.ptp(bar[:, 1]) for bar in bars.get_segments()]
        assert_allclose(heights, 2 * own.filter(like="split").sem(axis=1))
    winner = [[search.weight_decay_, search.best_score_]]
    assert_allclose(display.winner_.get_xydata(), winner)
    assert display.ax_.get_xscale() == "log"
    assert display.blend_ax_ is None


def test_a_bar_for_each_member_of_a_blend():
    search = LinearClassifierCV(cv=2).fit(*blobs(200, 20, spread=0.5))
    panel = draw(search).blend_ax_
    names = [label.get_text().split(maxsplit=1)[1] for label in panel.texts]
    widths = [bar.get_width() for bar in panel.patches]
    assert len(names) > 1
    assert dict(zip(names, widths, strict=True)) == search.blend_weights_


def test_weight_decay_cv_with_no_decay_and_one_split():
    pipeline = make_pipeline(StandardScaler(), make("logistic", random_state=None))
    cv = [(np.arange(80), np.arange(80, 120))]
    search = WeightDecayCV(pipeline, [0, 5], cv=cv, scoring="f1_macro").fit(*blobs())
    display = draw(search)
    assert list(display.errorbars_) == ["shared logistic"]
    assert display.ax_.get_xscale() == "symlog"
    assert display.ax_.get_ylabel() == "cross-validated f1_macro"


@pytest.mark.parametrize("as_frame", [True, False])
def test_the_path_holds_plain_fits_under_the_names_of_the_pipeline(as_frame):
    X, y = blobs(n_classes=2)
    X, weights = (
        pd.DataFrame(X, columns=["_a", "b", "c", "d"]),
        1 + np.arange(len(y)) % 3,
    )
    scaler = StandardScaler().set_output(transform="pandas" if as_frame else "default")
    lasso = make("multinomial", l1_ratio=1, tol=1e-10, penalty_factor={3: 1e3})
    search = WeightDecayCV(make_pipeline(scaler, lasso), [3, 30, 1e3]).fit(
        X, y, weights
    )
    display = WeightDecayDisplay.from_estimator(
        search, X, y, sample_weight=weights, ax=Figure().subplots()
    )
    rows = StandardScaler().fit_transform(X, sample_weight=weights)
    fits = (
        lasso.set_params(weight_decay=d).fit(rows, y, weights) for d in (1e3, 30, 3)
    )
    expected = pd.DataFrame([fit.coef_[0] for fit in fits], columns=X.columns)
    legend = {text.get_text() for text in display.path_ax_.get_legend().texts}
    assert legend == display.path_lines_.keys() == {"_a", "b", "c"}
    for name, line in display.path_lines_.items():
        assert_allclose(
            line.get_xydata(), np.c_[[1e3, 30, 3], expected[name]], atol=1e-3
        )


def test_the_path_of_a_blend_is_that_of_its_best_candidate_by_norms():
    X, y = blobs(200, 20, spread=0.5)
    model = make_pipeline(StandardScaler(), LinearClassifierCV(cv=2)).fit(X, y)
    display = WeightDecayDisplay.from_estimator(model, X, y, ax=Figure().subplots())
    norms = np.linalg.norm(model[-1].best_estimator_.coef_, axis=0)
    decays, sizes = display.path_lines_[f"x{norms.argmax()}"].get_data()
    assert_allclose(sizes[decays == model[-1].weight_decay_], norms.max(), rtol=0.01)
    assert len(display.path_lines_) == 10
    assert display.blend_ax_.patches


def test_refuses_what_is_no_fitted_search():
    with pytest.raises(NotFittedError):
        draw(LinearClassifierCV())
    with pytest.raises(ValueError, match="must be LinearClassifierCV, WeightDecayCV"):
        draw(make("hinge").fit(*blobs()))
