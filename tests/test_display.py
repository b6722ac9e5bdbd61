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


def test_refuses_what_is_no_fitted_search():
    with pytest.raises(NotFittedError):
        draw(LinearClassifierCV())
    with pytest.raises(ValueError, match="must be LinearClassifierCV, WeightDecayCV"):
        draw(make("hinge").fit(*blobs()))
