"""Score one estimator along a path of decays, a whole fold at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from numpy import ndarray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from .._input.features import is_dask
from .._input.targets import encode_labels
from .._pipelines import final_step
from .folds import Fold, PipelineFold
from .inputs import Inputs, Split
from .samples import Samples
from .scoring import Scoring, on_scores
from .trials import Trial, count_features


class _Outcome(NamedTuple):
    score: float | None
    log_loss: float
    complaint: str
    n_features: int


def path_walker(
    estimator: Any,
    inputs: Inputs,
    splits: Sequence[Split],
    scoring: Scoring,
    n_jobs: int | None,
    count_fold: Callable[[], Any],
) -> Callable[[Sequence[float]], list[Trial]]:
    """A function from falling decays to their trials. Each fold is a job."""
    estimator = clone(estimator)
    classifier, is_pipeline = final_step(estimator)[1], isinstance(estimator, Pipeline)
    make_fold: Callable[[Split], Fold]
    if is_pipeline:
        make_fold = partial(PipelineFold, inputs, pipeline=estimator)
    else:
        samples = Samples([classifier], inputs.X, inputs.y, inputs.classes)
        make_fold = partial(Fold, inputs, samples=samples)
    require = None if is_pipeline and not is_dask(inputs.X) else "sharedmem"
    streams = get_active_backend(require=require)[0].supports_return_generator
    jobs = Parallel(
        effective_n_jobs(n_jobs),
        require=require,
        return_as="generator" if streams else "list",
    )

    def walk(path: Sequence[float]) -> list[Trial]:
        job, by_fold = partial(delayed(_walk_fold), classifier, path, scoring), []
        for outcomes in jobs(job(make_fold, split) for split in splits):
            by_fold.append(outcomes)
            count_fold()
        return [
            _trial(*pair) for pair in zip(path, zip(*by_fold, strict=True), strict=True)
        ]

    return walk


def _walk_fold(
    classifier: Any,
    path: Sequence[float],
    scoring: Scoring,
    make_fold: Callable[[Split], Fold],
    split: Split,
) -> list[_Outcome]:
    fold = make_fold(split)
    training, start, outcomes = fold.training(classifier), None, []
    for weight_decay in path:
        fitted, end = training.fit_narrow(weight_decay, start)
        # Any other loss would never win back the classes that a strong decay cost it.
        start = end if training.is_convex else None
        g = fold.linear_scores(fitted.model)
        score = fold.score(scoring, fitted.model, g)
        log_loss, size = _log_loss(fitted.model, g, fold), count_features(fitted.model)
        outcomes.append(_Outcome(score, log_loss, fitted.complaint, size))
    return outcomes


def _log_loss(model: Any, g: ndarray, fold: Fold) -> float:
    """Summed over the test rows; zero for a model without probabilities."""
    if not hasattr(model, "predict_log_proba"):
        return 0.0
    labels = encode_labels(fold.y_test, model.classes_)
    own = on_scores(model).predict_log_proba(g)[np.arange(len(g)), labels]
    return -float(np.sum(own * fold.score_params.get("sample_weight", 1.0)))


def _trial(weight_decay: float, outcomes: Sequence[_Outcome]) -> Trial:
    scores, log_losses, complaints, sizes = zip(*outcomes, strict=True)
    distinct, size = frozenset(complaints) - {""}, float(np.mean(sizes))
    return Trial(weight_decay, scores, sum(log_losses), distinct, size)
