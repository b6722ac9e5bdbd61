"""The estimators that take raw tables, with additive or kernel scores.

`reading` splits a table into plain columns. `encoding` maps each value to a *position*
among its column's knots (for numbers) or levels (for categories). All features and
fitted functions are computed from those positions. Only `training` needs torch.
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
