"""The two searches, and their display.

Both fit `members` on `folds` through one `CrossValidator`, and record the `trials`.
`WeightDecayCV` follows a `path` of decays. `LinearClassifierCV` takes its `candidates`
through `tuning`, and makes a `blend` of their `out_of_fold` scores.
"""

from .display import WeightDecayDisplay
from .estimator import WeightDecayCV
from .linear_classifier import LinearClassifierCV

__all__ = ["LinearClassifierCV", "WeightDecayCV", "WeightDecayDisplay"]
