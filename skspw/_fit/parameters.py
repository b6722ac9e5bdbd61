"""Read the loss and the penalty from a classifier's public parameters."""

from typing import Any

from .._losses import Loss, make_loss
from .._options import SolverOptions
from .._penalties import FeatureRules, Penalty, make_penalty
from .._validation.rules import check_rules
from .data import TrainingData
from .decays import default_decay


def loss_of(classifier: Any) -> Loss:
    return make_loss(classifier.loss, float(getattr(classifier, "q", 1)))


def rules_of(classifier: Any, data: TrainingData) -> FeatureRules:
    """Check the factors, bounds and groups, and return those of the data's columns."""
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
