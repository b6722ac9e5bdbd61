"""The search over weight decays: its grid, one fold's path, and the estimator."""

from .estimator import WeightDecayCV

__all__ = ["WeightDecayCV"]
