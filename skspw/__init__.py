"""Shared piecewise linear one-vs-all classifiers, and other fast linear classifiers."""

from ._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

__all__ = ["OvASharedPiecewiseClassifier", "SurrogateLinearClassifier"]
__version__ = "0.1.0"
