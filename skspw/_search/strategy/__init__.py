"""Cross-validation built on `fit_linear`. Importing this package loads torch.

A *member* is a model to tune: a feature map, a loss and a grid of weight decays. A
*trial* is one member at one decay, evaluated on all the folds. A `Tuner` searches the
grid of each of its members. `DecaySearch` has one member, and scores it without
calibration. `BlendSearch` has several. It calibrates their out-of-fold scores to log
odds, and combines them in a weighted sum, the *blend*.
"""

from .candidates import linear_search
from .path import DecaySearch, fit_path

__all__ = ["DecaySearch", "fit_path", "linear_search"]
