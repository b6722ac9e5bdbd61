"""Convert a classifier's parameters and the arguments of `fit` to internal types."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from .._losses import Loss, make_loss
from .._options import SolverInfo, SolverOptions, solvers_that_are
from .._penalties import FeatureRules, Penalty, make_penalty
from .._rows.base import Block
from .._rows.memory import MemoryRows
from .._rows.threads import Threads
from .._utils.empty_columns import drop_empty_columns
from .._validation.axes import column_labels
from .._validation.rules import check_rules
from .._validation.X import check_features, is_dask
from .._validation.y import (
    check_classes,
    check_labels,
    check_sample_weight,
    encode_labels,
)
from .data import TrainingData, count_scores
from .decays import default_decay
from .features import FeatureMap
from .weighting import weigh_rows


def check_training_data(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    solver: SolverInfo,
    class_weight: Any,
    reset: bool,
    classes: ndarray | None,
    may_drop_columns: Callable[[Any], bool],
) -> TrainingData:
    """Validate and encode an estimator's training data for a solver.

    `reset` is as in `validate_data`, and `classes` may include classes absent from y.
    If a sparse X has many empty columns and `may_drop_columns(X)`, they are dropped.
    """
    if is_dask(X):
        if not solver.distributed:
            raise ValueError(
                "A Dask array or DataFrame needs fit with "
                f"{solvers_that_are('distributed')}. For "
                f"{solvers_that_are('incremental')}, compute one block at a time "
                "and pass that to partial_fit."
            )
        from .dask import check_dask_data  # Dask is optional.

        return check_dask_data(
            estimator, X, y, sample_weight, class_weight, reset, classes
        )

    frame_labels = column_labels(X)
    X = check_features(estimator, X, reset=reset, to_fit=True)
    labels, classes = _encode(y, X.shape[0], classes)
    sample_weight = check_sample_weight(sample_weight, len(labels))
    index = weigh_rows(
        X, labels, sample_weight, classes, class_weight, solver.minimises
    )
    columns = None
    if sparse.issparse(X) and may_drop_columns(X):
        X, columns = drop_empty_columns(X, sample_weight > 0)
    block = Block(_with_short_indices(X), labels, sample_weight, index)
    rows = MemoryRows(block, count_scores(classes), Threads())
    features = FeatureMap.of(estimator, frame_labels, columns)
    return TrainingData(X, rows, classes, float(sample_weight.sum()), features)


def _encode(y: Any, n_rows: int, classes: ndarray | None) -> tuple[ndarray, ndarray]:
    """Return each label's index among the classes, and the classes."""
    y = check_labels(y, n_rows, may_be_distinct=classes is not None)
    present = np.unique(y)
    if classes is None:
        classes = present
    elif unseen := set(present.tolist()) - set(classes.tolist()):
        raise ValueError(
            f"y has the labels {sorted(unseen)}, which are not in classes "
            f"{classes.tolist()}."
        )
    return encode_labels(y, check_classes(classes)), classes


def _with_short_indices(X: Any) -> Any:
    """Use int32 indices if they suffice: passes are faster, and share one kernel."""
    if not sparse.issparse(X) or max(*X.shape, X.nnz) >= 2**31:
        return X
    indices, indptr = (a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))
    return sparse.csr_array((X.data, indices, indptr), X.shape)


def loss_of(classifier: Any) -> Loss:
    return make_loss(classifier.loss, float(getattr(classifier, "q", 1)))


def rules_of(classifier: Any, data: TrainingData) -> FeatureRules:
    """Validate the penalty factors, bounds and groups, for the columns in `data`."""
    rules, columns = check_rules(classifier, *data.axes), data.features.columns
    return rules if columns is None else rules.of_columns(columns)


def penalty_of(classifier: Any, data: TrainingData) -> Penalty:
    """Return the penalty on the data's columns, at the default decay if none is set."""
    decay = classifier.weight_decay
    if decay is None:
        decay = default_decay(data, loss_of(classifier), SolverOptions.of(classifier))
    rules = rules_of(classifier, data)
    return make_penalty(
        float(decay), classifier.l1_ratio, classifier.group_lasso, rules
    )
