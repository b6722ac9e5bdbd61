"""From validated input to coefficients: `TrainingData` in, `FitResult` out.

This is the one package that the estimators import lazily. Nothing above it loads torch
or numba, so a stored model predicts without them.
"""

from .._engines import with_index
from .._engines.device.backend import Backend
from .._problem.memory import free_memory
from .closed_forms import ComplementNaiveBayes, Discriminants, SquaredLossPath
from .data import TrainingData
from .decays import all_zero_decay, default_decay
from .diagnostics import abandoned_by
from .features import FeatureMap
from .inputs import check_training_data, loss_of, penalty_of, rules_of
from .loop import FitResult, fit_linear, fit_one_pass
from .relevance import adaptive_scales, divergence_scales, fisher_scales
from .spectrum import is_exact

__all__ = [
    "Backend",
    "ComplementNaiveBayes",
    "Discriminants",
    "FeatureMap",
    "FitResult",
    "SquaredLossPath",
    "TrainingData",
    "abandoned_by",
    "adaptive_scales",
    "all_zero_decay",
    "check_training_data",
    "default_decay",
    "divergence_scales",
    "fisher_scales",
    "fit_linear",
    "fit_one_pass",
    "free_memory",
    "is_exact",
    "loss_of",
    "penalty_of",
    "rules_of",
    "with_index",
]
