"""The searches, and their display. They import their `strategy` only to fit."""

from .display import WeightDecayDisplay
from .estimator import WeightDecayCV
from .linear_classifier import LinearClassifierCV

__all__ = ["LinearClassifierCV", "WeightDecayCV", "WeightDecayDisplay"]
