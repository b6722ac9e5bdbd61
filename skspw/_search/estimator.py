"""`WeightDecayCV`."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._base import BaseSurrogateClassifier
from .._export import to_linear
from .._input.parameters import require
from .._input.targets import check_labels, check_sample_weight
from .._persistence import VersionedEstimator
from .._pipelines import final_step, fit_preprocessing, with_final_step
from .._training import Training, checked_params
from .folds import score_fold
from .grid import check_grid, default_grid, warn_if_still_rising


def _wrapped_has(method: str) -> Callable[["WeightDecayCV"], Any]:
    return lambda self: getattr(
        getattr(self, "best_estimator_", self.estimator), method
    )


class WeightDecayCV(ClassifierMixin, MetaEstimatorMixin, VersionedEstimator):
    """Choose `weight_decay` by cross-validation, sharing work between the decays.

    Each fold fits its preprocessing and its Gram matrix once. A convex loss walks from
    the strongest decay to the weakest, each fit starting from the last. A non-convex
    loss starts afresh at each decay, as `adamw` does, since a class that it gives up
    never returns. So every model is as good as a plain fit, and the winner is one.

    Parameters
    ----------
    estimator : estimator
        An skspw classifier, or a Pipeline that ends in one.
    weight_decays : array-like, default=None
        The decays to try. None means a logarithmic grid suited to the solver, the
        sample weights and the scale of the preprocessed X.
    cv : int, splitter or iterable of splits, default=None
        As in `GridSearchCV`. None means five stratified folds.
    scoring : str or callable, default=None
        One score, as in `GridSearchCV`. None means accuracy.
    n_jobs : int, default=None
        The folds to run at once, through joblib.
    verbose : int, default=0
        1 shows a progress bar over the folds.

    Attributes
    ----------
    weight_decay_ : float
        The decay with the best mean score; of several, the strongest.
    best_params_ : dict
        That decay, under its name in `estimator.set_params`.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its position in `cv_results_`.
    best_estimator_ : estimator
        A copy of `estimator` with that decay, fitted on all the data.
    cv_results_ : dict
        Parameters and test scores in the order of `weight_decays`, under the keys of
        `GridSearchCV`. There are no times, as the decays share their work.
    n_splits_ : int
        The number of folds.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skspw import SurrogateLinearClassifier
    >>> search = WeightDecayCV(SurrogateLinearClassifier(), [1e-3, 0.1, 10])
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'weight_decay': 0.1}
    """

    def __init__(
        self,
        estimator: Any,
        weight_decays: Any = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.weight_decays = weight_decays
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Score every decay on every fold, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Or whatever the pipeline takes.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Used by the classifier, the scorer, and each earlier step that takes it.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`.

        Returns
        -------
        self
        """
        prefix, classifier = self._checked_classifier()
        grid = None if self.weight_decays is None else check_grid(self.weight_decays)
        X, y, groups = indexable(X, check_labels(y), groups)
        weights = (
            None
            if sample_weight is None
            else check_sample_weight(sample_weight, len(y))
        )
        with config_context(enable_metadata_routing=False):
            preprocessing, *prepared = fit_preprocessing(self.estimator, X, y, weights)
        # This checks the data, before any fold is fitted.
        training = Training(classifier, prepared[0], prepared[1], weights)
        grid = default_grid(training) if grid is None else grid

        path = np.unique(grid)[::-1]
        scores = self._score_folds(path, (X, y, weights), groups)
        best = int(np.nanargmax(scores.mean(0)))
        warn_if_still_rising(path, scores, best)

        fitted = training.fit(float(path[best]))
        fitted.warn()
        model = fitted.model

        scores = scores[:, np.searchsorted(-path, -grid)]
        self.cv_results_ = _results(f"{prefix}weight_decay", grid, scores)
        self.weight_decay_, self.n_splits_ = model.weight_decay_, len(scores)
        self.best_index_ = grid.tolist().index(self.weight_decay_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_estimator_ = with_final_step(preprocessing, model)
        return self

    def predict(self, X: Any) -> ndarray:
        """The predictions of `best_estimator_`."""
        return self._best().predict(X)

    def decision_function(self, X: Any) -> ndarray:
        """The scores of `best_estimator_`."""
        return self._best().decision_function(X)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> ndarray:
        """The probabilities of `best_estimator_`, if its loss has any."""
        return self._best().predict_proba(X)

    @available_if(_wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> ndarray:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_` under `scoring`."""
        best = self._best()
        weighting = {} if sample_weight is None else {"sample_weight": sample_weight}
        with config_context(enable_metadata_routing=False):
            return check_scoring(best, self.scoring)(best, X, y, **weighting)

    def to_linear_(self) -> Any:
        """`best_estimator_` as a plain scikit-learn model; see `to_linear`."""
        return to_linear(self._best())

    @property
    def classes_(self) -> ndarray:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> ndarray:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _checked_classifier(self) -> tuple[str, Any]:
        prefix, classifier = final_step(self.estimator)
        is_ours = isinstance(classifier, BaseSurrogateClassifier)
        expected = "an skspw classifier, or a Pipeline that ends in one"
        require(is_ours, "estimator", self.estimator, expected)
        checked_params(classifier)
        is_single = (
            self.scoring is None
            or isinstance(self.scoring, str)
            or callable(self.scoring)
        )
        require(is_single, "scoring", self.scoring, "None, a name or a callable")
        check_scoring(self.estimator, self.scoring)
        return prefix, clone(classifier)

    def _score_folds(self, path: ndarray, data: tuple, groups: Any) -> ndarray:
        """The scores, with a row for each fold and a column for each decay."""
        X, y, _ = data
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        require(splits, "cv", self.cv, "a source of at least one split")
        folds = Parallel(self.n_jobs, return_as="generator")(
            delayed(score_fold)(clone(self.estimator), path, self.scoring, data, split)
            for split in splits
        )
        if self.verbose:
            from tqdm.auto import tqdm

            folds = tqdm(folds, desc="folds", total=len(splits))
        scores, complaints = zip(*folds, strict=True)
        for complaint in sorted(set().union(*complaints)):
            warnings.warn(f"In a fold: {complaint}", ConvergenceWarning, stacklevel=3)
        if np.isnan(np.mean(scores, 0)).all():
            raise ValueError(
                "Every weight decay scored NaN on some fold. Check cv and scoring."
            )
        return np.array(scores, np.float64)


def _results(name: str, grid: ndarray, scores: ndarray) -> dict[str, Any]:
    means = scores.mean(0)
    return {
        f"param_{name}": grid,
        "params": [{name: decay} for decay in grid.tolist()],
        **{f"split{i}_test_score": fold for i, fold in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scores.std(0),
        "rank_test_score": rankdata(np.nan_to_num(-means, nan=np.inf), "min").astype(
            np.int32
        ),
    }
