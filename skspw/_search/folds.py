"""One fold's walk along the decay path."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn import config_context
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from .._pipelines import final_step, fit_preprocessing, with_final_step
from .._training import Training


@config_context(enable_metadata_routing=False)
def score_fold(
    estimator: Any,
    path: ndarray,
    scoring: Any,
    data: tuple[Any, Any, ndarray | None],
    split: tuple[ndarray, ndarray],
) -> tuple[list[float], list[str]]:
    """The held-out score at each decay of `path`, and the solver's complaints."""
    (X, y, weights), (X_test, y_test, test_weights) = (
        [None if part is None else _safe_indexing(part, rows) for part in data]
        for rows in split
    )
    preprocessing, X, y = fit_preprocessing(estimator, X, y, weights)
    training = Training(final_step(estimator)[1], X, y, weights)
    fits = training.fit_path(path.tolist())
    models = (fitted.model for fitted in fits)

    if callable(scoring):  # It may look at the whole pipeline, or at the raw X.
        models = (with_final_step(preprocessing, training.widen(m)) for m in models)
    else:
        X_test = training.narrow(preprocessing.predict(X_test))
    scorer = check_scoring(estimator, scoring)
    weighting = {} if test_weights is None else {"sample_weight": test_weights}
    scores = [scorer(model, X_test, y_test, **weighting) for model in models]
    if not all(np.isscalar(score) for score in scores):
        raise ValueError(f"scoring must give one number; got {scores[0]!r}.")
    return scores, [fitted.complaint for fitted in fits if fitted.complaint]
