"""The search estimators and their display. Only `fit` imports `strategy`."""

from .display import WeightDecayDisplay
from .estimator import WeightDecayCV
from .linear_classifier import LinearClassifierCV

__all__ = ["LinearClassifierCV", "WeightDecayCV", "WeightDecayDisplay"]
