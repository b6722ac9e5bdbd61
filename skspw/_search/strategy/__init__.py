"""Cross-validation on `fit_linear`. Importing it loads torch.

A `Tuner` walks the grid of each of its `members`, and makes a trial of each decay on
all `folds`. `DecaySearch` has one member, and scores it as it is. `BlendSearch` has
several, turns their `out_of_fold` scores into log odds, and makes a `blend` of them.
"""

from .candidates import linear_search
from .path import DecaySearch, fit_path

__all__ = ["DecaySearch", "fit_path", "linear_search"]
