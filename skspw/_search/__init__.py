"""The two searches, and their display.

Both fit candidates on `folds`, which share the checked `samples`, and choose among
the `trials` that result. `WeightDecayCV` scores a whole `grid`, and
`LinearClassifierCV` runs a `race`.
"""

from .display import WeightDecayDisplay
from .estimator import WeightDecayCV
from .linear_classifier import LinearClassifierCV

__all__ = ["LinearClassifierCV", "WeightDecayCV", "WeightDecayDisplay"]
