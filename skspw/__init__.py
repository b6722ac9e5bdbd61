"""Shared piecewise linear one-vs-all classifiers, and other fast classifiers."""

from ._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from ._export import to_linear
from ._search import LinearClassifierCV, WeightDecayCV, WeightDecayDisplay
from ._tables import (
    AdditiveClassifierCV,
    AdditiveDisplay,
    AdditiveFeatures,
    KernelClassifierCV,
    KernelFeatures,
)

__all__ = [
    "AdditiveClassifierCV",
    "AdditiveDisplay",
    "AdditiveFeatures",
    "KernelClassifierCV",
    "KernelFeatures",
    "LinearClassifierCV",
    "OvASharedPiecewiseClassifier",
    "SurrogateLinearClassifier",
    "WeightDecayCV",
    "WeightDecayDisplay",
    "to_linear",
]
__version__ = "0.3.0"
