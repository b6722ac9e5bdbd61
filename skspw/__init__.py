"""Shared piecewise linear one-vs-all classifiers for scikit-learn."""

__version__ = "0.1.0"
