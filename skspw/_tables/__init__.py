"""The estimators that take raw tables, with additive or kernel scores.

`reading` turns a table into plain columns, and `encoding` gives each value a position
among its column's knots or levels. Every feature and every `function` is computed from
those positions. Only `training` needs torch.
"""

from .additive import AdditiveClassifierCV
from .display import AdditiveDisplay
from .kernel import KernelClassifierCV
from .transformers import AdditiveFeatures, KernelFeatures

__all__ = [
    "AdditiveClassifierCV",
    "AdditiveDisplay",
    "AdditiveFeatures",
    "KernelClassifierCV",
    "KernelFeatures",
]
