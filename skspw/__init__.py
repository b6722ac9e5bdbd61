"""Shared piecewise linear one-vs-all classifiers, and other fast linear classifiers."""

from ._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from ._export import to_linear
from ._search import WeightDecayCV

__all__ = [
    "OvASharedPiecewiseClassifier",
    "SurrogateLinearClassifier",
    "WeightDecayCV",
    "to_linear",
]
__version__ = "0.1.0"
