"""Tools for the consistency of binary classification: losses, bounds, exact ERM."""

from ._bounds import srm_penalty, vc_bound
from ._calibration import is_calibrated, psi_transform, regret_bound
from ._erm import zero_one_erm
from ._risk import conditional_risk, optimal_risk

__all__ = [
    "conditional_risk",
    "is_calibrated",
    "optimal_risk",
    "psi_transform",
    "regret_bound",
    "srm_penalty",
    "vc_bound",
    "zero_one_erm",
]
