"""`WeightDecayDisplay`, which plots the results of a search."""

import textwrap
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted

from .._utils.imports import pyplot
from .._utils.names import describe
from .._utils.pipelines import final_step, with_final_step
from .._validation.params import require
from .estimator import WeightDecayCV
from .linear_classifier import LinearClassifierCV

_N_NAMED, _MAX_LINES = 10, 300
"""The number of features drawn in colour (the palette has ten), and drawn in all."""
_WIDTH = 55
"""The maximum width of a legend label in characters, so that it fits the figure."""


class CoefPath(NamedTuple):
    """The coefficients of each feature along a regularisation path."""

    weight_decays: ndarray
    coefs: ndarray
    """Shape (n_decays, n_features): the coefficient, or its norm over the classes."""
    feature_names: ndarray
    is_signed: bool


class WeightDecayDisplay:
    """Plot of the cross-validated score against the weight decay, for each loss.

    Further panels can show the regularisation path and the weights of a blend. Create
    the display with `from_estimator`. It requires matplotlib.

    Parameters
    ----------
    names : ndarray of shape (n_models,)
        The label of the curve that each model belongs to.
    weight_decays : ndarray of shape (n_models,)
        The weight decay of each model.
    scores : ndarray of shape (n_models, n_folds)
        The test score of each model on each fold. NaN values are ignored.
    best_index : int
        The index of the best model.
    score_name : str, default="score"
        The name of the score, for the label of the y-axis.
    blend_weights : dict, default=None
        The weight of each member of a blend, by name, drawn in a separate panel.
    path : tuple, default=None
        A regularisation path, drawn in a separate panel. It holds the decays, the
        coefficients of shape (n_decays, n_features), the feature names, and a flag that
        is True for signed coefficients and False for norms over the classes.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    errorbars_ : dict of matplotlib ErrorbarContainer
        The mean scores and their standard errors over the folds, by curve label.
    winner_ : matplotlib Line2D
        The marker of the best single classifier.
    blend_ax_ : matplotlib Axes or None
        The panel below `ax_`, with a bar for each member of the blend.
    path_ax_ : matplotlib Axes or None
        The panel below `ax_`, with a line for each feature.
    path_lines_ : dict of matplotlib Line2D
        The lines of the ten features with the largest coefficients, by name. The other
        features are drawn in grey.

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
        path: CoefPath | None = None,
    ) -> None:
        self.names = names
        self.weight_decays = weight_decays
        self.scores = scores
        self.best_index = best_index
        self.score_name = score_name
        self.blend_weights = blend_weights
        self.path = path

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        ax: Any = None,
        errorbar_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Plot a fitted search's scores and, given its data, the coefficient path.

        Parameters
        ----------
        estimator : estimator
            A fitted `LinearClassifierCV` or `WeightDecayCV`, or a Pipeline that ends
            in one.
        X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
            The training data of `estimator`. If X and y are given, the best classifier
            is refitted at each decay that it was tried with, to draw the regularisation
            path. Otherwise nothing is fitted.
        y : array-like of shape (n_samples,), default=None
        sample_weight : array-like of shape (n_samples,), default=None
        ax : matplotlib Axes, default=None
            The axes to plot on. If None, a new figure is created.
        errorbar_kw : dict, default=None
            Keyword arguments for `Axes.errorbar`.

        Returns
        -------
        display : WeightDecayDisplay
        """
        search = final_step(estimator)[1]
        expected = "LinearClassifierCV, WeightDecayCV, or a Pipeline that ends in one"
        require(
            isinstance(search, LinearClassifierCV | WeightDecayCV),
            "estimator",
            estimator,
            expected,
        )
        check_is_fitted(search)

        results = search.cv_results_
        [decays] = (results[key] for key in results if key.endswith("weight_decay"))
        if hasattr(search, "candidates_"):
            candidates = [search.candidates_[at] for at in results["param_candidate"]]
        else:
            candidates = [final_step(search.best_estimator_)[1]] * len(decays)
        folds = [results[f"split{i}_test_score"] for i in range(search.n_splits_)]
        scoring = "accuracy" if search.scoring is None else search.scoring
        path = None
        if X is not None or y is not None:
            require(X is not None, "X", X, "given with y")
            from .strategy import fit_path

            winner = candidates[search.best_index_]
            own = decays[[candidate is winner for candidate in candidates]]
            model = with_final_step(estimator, search.best_estimator_)
            path = CoefPath(*fit_path(model, own, X, y, sample_weight))
        display = cls(
            names=np.array(list(map(describe, candidates))),
            weight_decays=decays,
            scores=np.transpose(folds),
            best_index=search.best_index_,
            score_name=scoring if isinstance(scoring, str) else "score",
            blend_weights=_blend_of(search),
            path=path,
        )
        return display.plot(ax, errorbar_kw=errorbar_kw)

    def plot(
        self, ax: Any = None, *, errorbar_kw: Mapping[str, Any] | None = None
    ) -> Self:
        """Plot the display. `ax` and `errorbar_kw` are as in `from_estimator`."""
        n_panels = bool(self.blend_weights) + (self.path is not None)
        if ax is None:
            plt, size = pyplot("WeightDecayDisplay"), (6.4, 4.8 + 2.2 * n_panels)
            ax = plt.subplots(figsize=size, layout="tight")[1]
        names, decays = np.asarray(self.names), np.asarray(self.weight_decays, float)
        scores = np.ma.masked_invalid(self.scores)
        means = scores.mean(1).filled(np.nan)
        errors = (scores.std(1) / np.ma.sqrt(scores.count(1) - 1)).filled(0)

        self.errorbars_, order = {}, np.argsort(decays)
        for name in dict.fromkeys(names.tolist()):
            at = order[names[order] == name]
            style = {"marker": "o", "capsize": 3, "label": textwrap.fill(name, _WIDTH)}
            style |= errorbar_kw or {}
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
        self.path_ax_, self.path_lines_ = None, dict[str, Any]()
        panels = _panels_below(ax)
        if self.path is not None:
            self.path_ax_ = panels(size="120%", pad=0.6, sharex=ax)
            chosen = decays[self.best_index]
            self.path_lines_ = _draw_path(self.path_ax_, CoefPath(*self.path), chosen)
        if self.blend_weights:
            self.blend_ax_ = panels(size="45%", pad=0.9)
            _draw_blend(self.blend_ax_, self.blend_weights)
        return self


def _blend_of(search: Any) -> Mapping[str, float] | None:
    """Return `blend_weights_`, or None if the model is just the best classifier."""
    weights = getattr(search, "blend_weights_", {})
    alone = {describe(final_step(search.best_estimator_)[1])}
    return None if weights.keys() <= alone else weights


def _panels_below(ax: Any) -> Callable[..., Any]:
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    divider = cache(partial(make_axes_locatable, ax))
    return lambda **style: divider().append_axes("bottom", **style)


def _draw_path(panel: Any, path: CoefPath, chosen: float) -> dict[str, Any]:
    decays, coefs = np.asarray(path.weight_decays), np.asarray(path.coefs)
    sizes = abs(coefs[abs(decays - chosen).argmin()]), abs(coefs).max(0)
    largest = np.lexsort(sizes[::-1])[::-1][
        : min(_MAX_LINES, np.count_nonzero(sizes[1]))
    ]
    panel.plot(decays, coefs[:, largest[_N_NAMED:]], color="lightgrey", linewidth=0.8)
    named = {str(path.feature_names[j]): coefs[:, j] for j in largest[:_N_NAMED]}
    lines = {
        name: panel.plot(decays, line, label=name)[0] for name, line in named.items()
    }
    panel.axvline(chosen, color="black", linestyle=":")
    size = "coefficient" if path.is_signed else "norm of the coefficients"
    panel.set(xlabel="weight_decay", ylabel=size)
    if lines:
        # The names are set afterwards, as matplotlib may drop those that start with _.
        blanks = [" "] * len(lines)
        legend = panel.legend(lines.values(), blanks, fontsize="x-small", ncols=2)
        for text, name in zip(legend.texts, lines, strict=True):
            text.set_text(name)
    return lines


def _draw_blend(panel: Any, weights: Mapping[str, float]) -> None:
    names = sorted(weights, key=weights.__getitem__)
    panel.barh(range(len(names)), [weights[name] for name in names], color="lightgrey")
    for row, name in enumerate(names):
        panel.text(0, row, f"  {weights[name]:.2f}  {name}", va="center")
    panel.set(title="weights in the blend", xticks=[], yticks=[])
