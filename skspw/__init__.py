"""Shared piecewise linear one-vs-all classifiers, and other fast linear classifiers."""

from ._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from ._export import to_linear
from ._search import LinearClassifierCV, WeightDecayCV, WeightDecayDisplay

__all__ = [
    "LinearClassifierCV",
    "OvASharedPiecewiseClassifier",
    "SurrogateLinearClassifier",
    "WeightDecayCV",
    "WeightDecayDisplay",
    "to_linear",
]
__version__ = "0.3.0"
