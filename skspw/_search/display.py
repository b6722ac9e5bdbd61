"""`WeightDecayDisplay`, which draws what a search has tried."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted

from .._utils.pipelines import final_step
from .._validation.params import require
from .base import BaseSearch
from .candidates import describe


class WeightDecayDisplay:
    """Each loss's cross-validated score against the weight decay, and any blend.

    Make one with `from_estimator`. It needs matplotlib.

    Parameters
    ----------
    names : ndarray of shape (n_models,)
        The curve that each model belongs to.
    weight_decays : ndarray of shape (n_models,)
        The decay of each.
    scores : ndarray of shape (n_models, n_folds)
        A NaN is left out.
    best_index : int
        The position of the winner.
    score_name : str, default="score"
        For the vertical axis.
    blend_weights : dict, default=None
        The weight of each member of a blend, by name. They get a panel of their own.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    errorbars_ : dict of matplotlib ErrorbarContainer
        By name: the mean scores, with their standard errors over the folds.
    winner_ : matplotlib Line2D
        The mark on the best single classifier.
    blend_ax_ : matplotlib Axes or None
        The panel below `ax_`, with a bar for each member of the blend.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skspw import LinearClassifierCV
    >>> search = LinearClassifierCV().fit(*load_iris(return_X_y=True))
    >>> WeightDecayDisplay.from_estimator(search).ax_.get_xlabel()
    'weight_decay'
    """

    def __init__(
        self,
        *,
        names: ndarray,
        weight_decays: ndarray,
        scores: ndarray,
        best_index: int,
        score_name: str = "score",
        blend_weights: Mapping[str, float] | None = None,
    ) -> None:
        self.names = names
        self.weight_decays = weight_decays
        self.scores = scores
        self.best_index = best_index
        self.score_name = score_name
        self.blend_weights = blend_weights

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        ax: Any = None,
        errorbar_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw what a search has tried. Nothing is fitted.

        Parameters
        ----------
        estimator : estimator
            A fitted `LinearClassifierCV` or `WeightDecayCV`, or a Pipeline that ends
            in one.
        ax : matplotlib Axes, default=None
            None means those of a new figure.
        errorbar_kw : dict, default=None
            For `Axes.errorbar`.

        Returns
        -------
        display : WeightDecayDisplay
        """
        search = final_step(estimator)[1]
        expected = "LinearClassifierCV, WeightDecayCV, or a Pipeline that ends in one"
        require(isinstance(search, BaseSearch), "estimator", estimator, expected)
        check_is_fitted(search)

        results = search.cv_results_
        [decays] = (results[key] for key in results if key.endswith("weight_decay"))
        if hasattr(search, "candidates_"):
            candidates = [search.candidates_[at] for at in results["param_candidate"]]
        else:
            candidates = [final_step(search.best_estimator_)[1]] * len(decays)
        folds = [results[f"split{i}_test_score"] for i in range(search.n_splits_)]
        scoring = "accuracy" if search.scoring is None else search.scoring
        display = cls(
            names=np.array(list(map(describe, candidates))),
            weight_decays=decays,
            scores=np.transpose(folds),
            best_index=search.best_index_,
            score_name=scoring if isinstance(scoring, str) else "score",
            blend_weights=_blend_of(search),
        )
        return display.plot(ax, errorbar_kw=errorbar_kw)

    def plot(
        self, ax: Any = None, *, errorbar_kw: Mapping[str, Any] | None = None
    ) -> Self:
        """Draw it again. `ax` and `errorbar_kw` are as in `from_estimator`."""
        ax = _new_axes((6.4, 7) if self.blend_weights else None) if ax is None else ax
        names, decays = np.asarray(self.names), np.asarray(self.weight_decays, float)
        scores = np.ma.masked_invalid(self.scores)
        means = scores.mean(1).filled(np.nan)
        errors = (scores.std(1) / np.ma.sqrt(scores.count(1) - 1)).filled(0)

        self.errorbars_, order = {}, np.argsort(decays)
        for name in dict.fromkeys(names.tolist()):
            at = order[names[order] == name]
            style = {"marker": "o", "capsize": 3, "label": name, **(errorbar_kw or {})}
            self.errorbars_[name] = ax.errorbar(
                decays[at], means[at], errors[at], **style
            )
        best, label = (
            [self.best_index],
            "best alone" if self.blend_weights else "chosen",
        )
        [self.winner_] = ax.plot(
            decays[best], means[best], "k*", markersize=15, zorder=3, label=label
        )

        if decays.all():
            ax.set_xscale("log")
        elif decays.any():  # Zero has no logarithm.
            ax.set_xscale("symlog", linthresh=decays[decays > 0].min())
        ax.set(xlabel="weight_decay", ylabel=f"cross-validated {self.score_name}")
        ax.legend(handles=[*self.errorbars_.values(), self.winner_])
        self.ax_, self.figure_, self.blend_ax_ = ax, ax.figure, None
        if self.blend_weights:
            self.blend_ax_ = _draw_blend(ax, self.blend_weights)
        return self


def _blend_of(search: Any) -> Mapping[str, float] | None:
    """Give a search's `blend_weights_`, unless its model is its best classifier."""
    weights = getattr(search, "blend_weights_", {})
    alone = {describe(final_step(search.best_estimator_)[1])}
    return None if weights.keys() <= alone else weights


def _draw_blend(ax: Any, weights: Mapping[str, float]) -> Any:
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    panel = make_axes_locatable(ax).append_axes("bottom", size="45%", pad=0.9)
    names = sorted(weights, key=weights.__getitem__)
    panel.barh(range(len(names)), [weights[name] for name in names], color="lightgrey")
    for row, name in enumerate(names):
        panel.text(0, row, f"  {weights[name]:.2f}  {name}", va="center")
    panel.set(title="weights in the blend", xticks=[], yticks=[])
    return panel


def _new_axes(size: tuple[float, float] | None) -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "WeightDecayDisplay needs matplotlib: pip install matplotlib"
        ) from error
    return plt.subplots(figsize=size, layout="constrained")[1]
