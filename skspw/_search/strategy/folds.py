"""One split of the rows, which is prepared once and then fitted and scored often."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.base import clone

from ..._base import fitted_copy, may_skip_empty_columns, solver_steps
from ..._fit import (
    FitResult,
    TrainingData,
    check_training_data,
    fit_linear,
    loss_of,
    penalty_of,
)
from ..._options import SOLVERS, SolverOptions
from ..._utils.callbacks import Cancellation, has_callbacks, watched
from ..._utils.pipelines import (
    Preprocessed,
    final_step,
    fit_preprocessing,
    names_out,
    with_final_step,
)
from ..._validation.axes import Features, column_labels
from ..._validation.rules import refuse_hidden_labels, refuse_positions
from ..inputs import Inputs, Split, weights_for
from ..scoring import Scoring, on_scores


def shared_data(
    owner: Any, classifiers: Sequence[Any], X: Any, y: Any, classes: ndarray
) -> TrainingData:
    """Validate X once, without weights, in a form that all the `classifiers` can use.

    Error messages name the `owner`.
    """
    solvers = (SOLVERS[classifier.solver] for classifier in classifiers)
    data = check_training_data(
        clone(owner),
        X,
        y,
        None,
        solver=min(solvers, key=lambda each: (each.minimises, each.distributed)),
        class_weight=None,
        reset=True,
        classes=classes,
        may_drop_columns=lambda X: all(map(may_skip_empty_columns, classifiers)),
    )
    data.features.require_room(data.n_scores, data.dtype)
    for classifier in classifiers:
        data.pin(classifier.device)
    return data


class Fold:
    """One split, represented by its own sample weights on the shared `data`.

    Each coef here refers to the columns of that data; see `FeatureMap`.
    """

    def __init__(
        self,
        inputs: Inputs,
        data: TrainingData,
        split: Split,
        cancellation: Cancellation,
    ) -> None:
        self.inputs, self.data, self.split = inputs, data, split
        self.cancellation = cancellation
        self.fits: defaultdict[Hashable, dict[float, FitResult]] = defaultdict(dict)
        """The fits of each member, by decay."""
        self.features: dict[Hashable, Any] = {}
        """Each feature map, as fitted to the training rows."""
        self._owner: Hashable = None
        self._shared: dict[Hashable, Any] = {}
        self._subsets: dict[str, TrainingData] = {}
        self.y_test = inputs.y[split.test]
        self.score_params = inputs.of_rows(inputs.metadata.score, split.test)

    def training_data(self, classifier: Any) -> TrainingData:
        """Return the training rows, weighted as in the classifier's own `fit`."""
        minimises = SOLVERS[classifier.solver].minimises
        key = repr((classifier.class_weight, minimises, weights_for(classifier, 1)))
        if key not in self._subsets:
            rows, sample_weight = self._weighted_rows()
            self._subsets[key] = self.data.subset(
                rows,
                weights_for(classifier, sample_weight),
                classifier.class_weight,
                canonical=minimises,
            )
        return self._subsets[key]

    def shared(self, owner: Hashable, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Compute and cache a large object, until a different owner requests one.

        Members with the same owner, such as a feature map, are tuned one after another.
        """
        if owner != self._owner:
            self._owner, self._shared = owner, {}
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def fit(
        self, classifier: Any, data: TrainingData, start: FitResult | None, **more: Any
    ) -> FitResult:
        """Fit a classifier to training rows of this fold, and run its callbacks.

        `more` overrides some of its `SolverOptions`.
        """
        seen: tuple = ()
        if has_callbacks(classifier):
            classifier, seen = clone(classifier), self._callback_data()
        loss, options = (
            loss_of(classifier),
            replace(SolverOptions.of(classifier), **more),
        )
        penalty = penalty_of(classifier, data)
        with watched(classifier, "fit", options.n_iterations, *seen) as node:
            node = replace(node, cancellation=self.cancellation)
            steps = solver_steps(classifier, data, node)
            result = fit_linear(data, loss, penalty, options, start, steps)
            node.end(lambda: fitted_copy(classifier, result, data))
        return result

    def linear_scores(self, coef: ndarray) -> ndarray:
        """Compute the linear scores of the test rows."""
        data, positions = self._test_rows
        return data.scores(coef)[positions]

    def score(
        self, scoring: Scoring, classifier: Any, g: ndarray, model: Callable[[], Any]
    ) -> float | None:
        """Score a classifier whose linear scores on the test rows are g.

        `model` returns the fitted classifier, for a scorer that needs X. The result is
        None if the score is undefined because the test rows lack a class.
        """
        y, params = self.y_test, self.score_params
        try:
            if scoring.needs_features:
                X = self.inputs.features(self.split.test)
                score = scoring(self._on_raw_rows(model()), X, y, params)
            else:
                stand_in = on_scores(classifier, self.data.classes, g.shape[1])
                score = scoring.of_scores(stand_in, g, y, params)
        except (ValueError, ZeroDivisionError):
            if self._lacks_a_class():
                return None
            raise
        return None if np.isnan(score) and self._lacks_a_class() else score

    def _weighted_rows(self) -> tuple[ndarray | None, Any]:
        return self.split.train, self.inputs.sample_weight

    def _callback_data(self) -> tuple[Any, Any, Any]:
        """Return X, y and the weights. X is copied only if a callback asks for it."""
        inputs, rows = self.inputs, self.split.train
        weights = inputs.of_rows(inputs.metadata.fit, rows).get("sample_weight")
        return cache(partial(inputs.features, rows)), inputs.y[rows], weights

    def _on_raw_rows(self, model: Any) -> Any:
        return model

    def _lacks_a_class(self) -> bool:
        weights = self.score_params.get("sample_weight")
        y = self.y_test if weights is None else self.y_test[np.asarray(weights) > 0]
        return len(np.unique(y)) < len(self.inputs.classes)

    @cached_property
    def _test_rows(self) -> tuple[TrainingData, ndarray]:
        rows, positions = np.unique(self.split.test, return_inverse=True)
        return self.data.unweighted_subset(rows), positions


class PipelineFold(Fold):
    """A fold with its own data: the training rows, as transformed by a pipeline.

    `whole_names` are the pipeline's output feature names when it is fitted on all rows.
    """

    def __init__(
        self,
        inputs: Inputs,
        pipeline: Any,
        whole_names: Sequence[str] | None,
        split: Split,
        cancellation: Cancellation,
    ) -> None:
        cancellation.check()
        params = inputs.of_rows(inputs.metadata.fit, split.train)
        own = fit_preprocessing(
            pipeline, inputs.features(split.train), inputs.y[split.train], params
        )
        self._classifier = last = final_step(pipeline)[1]
        data = shared_data(last, [last], own.X, own.y, inputs.classes)
        data = replace(data, features=replace(data.features, is_of_a_fold=True))
        if labels := column_labels(inputs.X):
            given = Features(len(labels), labels)
            refuse_hidden_labels(last, given, data.features.axis)
        if whole_names is not None:
            names = names_out(own.preprocessing, data.features)
            refuse_positions(last, data.features.axis, names, whole_names)
        super().__init__(inputs, data, split, cancellation)
        # `data` may hold its own copy of X, so keep this one only for callbacks.
        self._own: Preprocessed = own if has_callbacks(last) else own._replace(X=None)

    def linear_scores(self, coef: ndarray) -> ndarray:
        model = fitted_copy(self._classifier, FitResult(coef), self.data)
        return np.asarray(model._map_scores(self._test_features, np.asarray))

    def _weighted_rows(self) -> tuple[ndarray | None, Any]:
        return None, self._own.sample_weight

    def _callback_data(self) -> tuple[Any, Any, Any]:
        return self._own[1:]

    def _on_raw_rows(self, model: Any) -> Any:
        return with_final_step(self._own.preprocessing, model)

    @cached_property
    def _test_features(self) -> Any:
        return self._own.preprocessing.predict(self.inputs.features(self.split.test))
