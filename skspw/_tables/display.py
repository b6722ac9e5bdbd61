"""`AdditiveDisplay`, which draws the terms of an additive model."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray

from .._utils.imports import pyplot
from .._utils.pipelines import final_step
from .._validation.params import require
from .additive import AdditiveClassifierCV
from .encoding import Column
from .terms import MISSING, Term, labelled_slots

_MAX_TERMS, _MAX_BARS, _N_BINS = 12, 15, 30
_TAIL = 0.005
"""The fraction of the rows in each tail of a column that a plot may leave out."""


class AdditiveDisplay:
    """Plot of the terms of an `AdditiveClassifierCV`, one per panel.

    A numeric column is drawn as a curve over a histogram of the training data, a
    categorical column as bars, and an interaction as a heat map. Curves and bars share
    one log-odds scale, so their sizes can be compared. A tail that would fill most of a
    panel is cut off, with at most 0.5% of the rows, and the axis then gives the whole
    range. Create the display with `from_estimator`. It requires matplotlib.

    Parameters
    ----------
    terms : list
        The terms to draw, as `from_estimator` prepares them.
    classes : ndarray of shape (n_classes,)
        The labels of the classes.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : ndarray of matplotlib Axes, of shape (n_terms,)
        The panel of each term.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = AdditiveClassifierCV().fit(*load_iris(return_X_y=True, as_frame=True))
    >>> display = AdditiveDisplay.from_estimator(model, terms=["petal width (cm)"])
    >>> display.axes_[0].get_title()
    'petal width (cm)'
    """

    def __init__(self, *, terms: Sequence[Term], classes: ndarray) -> None:
        self.terms = terms
        self.classes = classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        terms: Sequence[str | int] | None = None,
        n_cols: int = 3,
        ax: Any = None,
    ) -> Self:
        """Draw the terms of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted `AdditiveClassifierCV`, or a Pipeline that ends in one.
        X : {DataFrame, array-like} of shape (n_samples, n_features), default=None
            The data for the histograms. If None, the training data is used.
        terms : list of str or int, default=None
            The terms to plot, as names or indices in `term_names_`. If None, up to 12
            of the most important terms are plotted.
        n_cols : int, default=3
            The number of panels in a row.
        ax : matplotlib Axes or list of them, default=None
            The axes to plot on, one for each term. If None, a new figure is created.

        Returns
        -------
        display : AdditiveDisplay
        """
        model = final_step(estimator)[1]
        expected = "an AdditiveClassifierCV, or a Pipeline that ends in one"
        require(
            isinstance(model, AdditiveClassifierCV), "estimator", estimator, expected
        )
        every = model._terms()
        if X is not None:
            is_last = model is estimator or len(estimator) == 1
            _, positions = model._positions(
                X if is_last else estimator[:-1].transform(X)
            )
            for j, row in enumerate(positions.T[: model.n_features_in_]):
                counts = every[j].columns[0].counted(row, np.ones(len(row))).counts
                every[j] = every[j]._replace(counts=counts)
        if terms is None:
            order = np.argsort(-model.term_importances_, kind="stable")[:_MAX_TERMS]
            terms = order[: max(1, np.count_nonzero(model.term_importances_))].tolist()
        by_key = dict(enumerate(every)) | {term.name: term for term in every}
        is_known = len(terms) and all(key in by_key for key in terms)
        require(is_known, "terms", terms, "a list of names or positions in term_names_")
        chosen = [by_key[key] for key in terms]
        return cls(terms=chosen, classes=model.classes_).plot(ax, n_cols=n_cols)

    def plot(self, ax: Any = None, *, n_cols: int = 3) -> Self:
        """Plot the display. `ax` and `n_cols` are as in `from_estimator`."""
        size = len(self.terms)
        if ax is None:
            shape = math.ceil(size / n_cols), min(size, n_cols)
            figsize = 3.8 * shape[1], 2.9 * shape[0]
            plt = pyplot("AdditiveDisplay")
            figure = plt.figure(figsize=figsize, layout="constrained")
            ax = [figure.add_subplot(*shape, 1 + at) for at in range(size)]
        self.axes_ = np.ravel(ax)
        require(len(self.axes_) == size, "ax", ax, f"{size} Axes, one for each term")
        self.figure_ = self.axes_[0].figure

        labels = [
            _literal(str(label))
            for label in self.classes[-self.terms[0].values.shape[-1] :]
        ]
        unit = f"log odds of {labels[0]}" if len(labels) == 1 else "log odds"
        single = []
        for term, panel in zip(self.terms, self.axes_, strict=True):
            panel.set_title(_literal(term.name))
            if len(term.columns) == 2:
                _draw_surface(panel, term, labels)
                continue
            is_curve = term.columns[0].n_points > 2 and term.columns[0].levels is None
            (_draw_curve if is_curve else _draw_bars)(panel, term, labels)
            panel.axhline(0, color="grey", linewidth=0.6)
            panel.set_ylabel(unit)
            single.append(panel)
        limits = np.array([panel.get_ylim() for panel in single])
        for panel in single:
            panel.set_ylim(limits.min(), limits.max())
        if single and len(labels) > 1:
            single[0].legend(fontsize="small", ncols=1 + len(labels) // 8)
        return self


def _draw_curve(panel: Any, term: Term, labels: Sequence[str]) -> None:
    [column], counts = term.columns, term.counts[:-2]
    x = knots = column.knots
    low = -_upper_end(-knots[::-1], column.weights[:-2][::-1])
    high = _upper_end(knots, column.weights[:-2])
    # A long tail would squeeze the rest of the curve into a corner.
    if 0 < 2 * (high - low) < np.ptp(knots):
        x = np.unique(knots.clip(low, high))
        panel.set_xlabel(f"whole range: {_rounded(knots[0])} to {_rounded(knots[-1])}")
    lines = [
        panel.plot(x, np.interp(x, knots, y[:-2]), label=label)[0]
        for y, label in zip(term.values.T, labels, strict=True)
    ]

    # The rows of each knot are spread over the values that are nearest to it.
    edges = np.concatenate([knots[:1], (knots[1:] + knots[:-1]) / 2, knots[-1:]])
    bins = np.unique(edges.clip(x[0], x[-1]))
    if len(x) > _N_BINS // 2:
        bins = np.linspace(x[0], x[-1], _N_BINS + 1)
    heights = np.diff(np.interp(bins, edges, np.append(0, counts.cumsum())))
    if not np.allclose(column.weights, column.counts):  # Some rows lie between knots.
        heights /= np.diff(bins)
    style = {"transform": panel.get_xaxis_transform(), "color": "0.88", "zorder": 0}
    panel.stairs(0.3 * heights / (heights.max() or 1.0), bins, fill=True, **style)
    if column.is_seen[-2]:
        at = x[-1] + 0.1 * np.ptp(x)
        for line, value in zip(lines, term.values[-2], strict=True):
            panel.plot(at, value, "o", color=line.get_color())
        where = {"transform": panel.get_xaxis_transform(), "ha": "center", "va": "top"}
        panel.text(at, 0.97, MISSING, rotation=90, fontsize="small", **where)


def _upper_end(knots: ndarray, weights: ndarray) -> float:
    """Return a value that at most the fraction `_TAIL` of the training rows exceed.

    A row at the fraction t of the way from one knot to the next gives t of its weight
    to the next. So Markov's inequality bounds the number of rows beyond any t.
    """
    above = 1 - weights.cumsum() / weights.sum()
    k = int(np.argmax(above <= _TAIL))
    return float(np.interp(k + above[k] / _TAIL, np.arange(len(knots)), knots))


def _draw_bars(panel: Any, term: Term, labels: Sequence[str]) -> None:
    slots, names = _ticks(term.columns[0], _MAX_BARS)
    order = np.arange(len(slots))
    if term.columns[0].levels is not None:
        order = np.argsort(term.values[slots, -1], kind="stable")
    x, width = np.arange(len(slots)), 0.8 / len(labels)
    for k, label in enumerate(labels):
        heights = term.values[slots[order], k]
        panel.bar(x - 0.4 + (k + 0.5) * width, heights, width, label=label)
    panel.set_xticks(x, names[order], **_tick_style(names))
    if (n_hidden := term.columns[0].n_points - _MAX_BARS) > 0:
        panel.set_xlabel(f"{n_hidden} rarer levels are not shown")


def _draw_surface(panel: Any, term: Term, labels: Sequence[str]) -> None:
    (rows, row_names), (columns, names) = map(_ticks, term.columns)
    values = term.values[np.ix_(rows, columns)]
    k = abs(values).sum((0, 1)).argmax()  # Show the most affected class.
    limit = abs(values[..., k]).max() or 1.0
    style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "aspect": "auto"}
    image = panel.imshow(values[..., k], origin="lower", **style)
    panel.set_yticks(range(len(rows)), row_names, fontsize="small")
    panel.set_xticks(range(len(columns)), names, **_tick_style(names))
    panel.set(ylabel=_literal(term.labels[0]), xlabel=_literal(term.labels[1]))
    panel.figure.colorbar(image, ax=panel, label=f"log odds of {labels[k]}")


def _ticks(column: Column, limit: float = math.inf) -> tuple[ndarray, ndarray]:
    """Return the slots to show and their names. Levels come most frequent first."""
    names = {
        slot: _rounded(point) if isinstance(point, float) else str(point)
        for slot, point in labelled_slots(column).items()
        if column.is_seen[slot] and not limit <= slot < column.n_points
    }
    short = [_literal(n if len(n) <= 18 else f"{n[:17]}…") for n in names.values()]
    return np.array(list(names), int), np.array(short, object)


def _literal(text: str) -> str:
    """Escape dollar signs, which matplotlib would read as the start of mathtext."""
    return text.replace("$", r"\$")


def _tick_style(names: ndarray) -> dict[str, Any]:
    is_crowded = len(names) * max(map(len, names), default=0) > 30
    tilted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    return {"fontsize": "small"} | (tilted if is_crowded else {})


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e9 else f"{number:.3g}"
