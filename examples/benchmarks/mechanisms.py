"""The solvers' special cases, and the patch that switches each one off."""

import math
from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

from skspw._solvers.smooth.block_structure import block_structures


class Mechanism(NamedTuple):
    method: str
    """The mechanism can only matter in a fit that runs a method which starts so."""
    patches: dict
    """Replacements, by their names under `skspw`."""

    def switched_off(self):
        stack = ExitStack()
        for name, value in self.patches.items():
            stack.enter_context(patch(f"skspw.{name}", value))
        return stack


def _in(method, name, value):
    return Mechanism(method, {f"_solvers.{name}": value})


def _without_blocks(kind):
    def structures(*args):
        found = block_structures(*args)
        return [each for each in found if each.kind != kind] or found

    return _in("newton", "smooth.hessian.block_structures", structures)


def _never(*args):
    return False


def _true_decay(decay, true_decay, *args):
    return true_decay


MECHANISMS = {
    "L-BFGS: row span": _in("lbfgs", "smooth.suits_row_span", _never),
    "L-BFGS: rare columns' floor": Mechanism(
        "lbfgs", {"_problem.gram._RARE_COLUMN_FLOOR": 0}
    ),
    "L-BFGS: measured κ": _in("lbfgs", "smooth.lbfgs._RESCALING_PASSES", math.inf),
    "L-BFGS: κ for each class": _in("lbfgs", "smooth.lbfgs.is_diagonal", _never),
    "L-BFGS: sampled Hessian as a bound": _in(
        "lbfgs", "smooth.lbfgs._MANY_ROWS", math.inf
    ),
    "L-BFGS: rough early stages": _in("lbfgs", "smooth.lbfgs._ROUGH_RATE", 0),
    "L-BFGS: early fallback": _in("lbfgs", "smooth.lbfgs._HOPELESS", math.inf),
    "L-BFGS: early bound": _in("lbfgs", "smooth.stopping._EARLY_ERROR", -math.inf),
    "L-BFGS: shrinking": _in(
        "lbfgs", "smooth.method.SmoothMethod._shrink", lambda self: True
    ),
    "L-BFGS: extrapolation in μ": _in("lbfgs", "smooth.method.SMOOTHING_RATIO", 0),
    "L-BFGS: hard-margin decay": _in(
        "lbfgs", "smooth.method.hard_margin_decay", _true_decay
    ),
    "Newton: row basis": _in("newton", "smooth.newton._suits_row_basis", _never),
    "Newton: whole Hessian": _without_blocks("whole"),
    "Newton: low rank": _in("newton", "smooth.hessian.affordable_terms", _never),
    "Newton: pooled block": _without_blocks("pooled"),
    "Newton: dominant columns": _in(
        "newton", "smooth.block_structure._DOMINANT", math.inf
    ),
    "Newton: overshoot test": _in(
        "newton", "smooth.newton.Newton._try_overshoot", _never
    ),
    "Newton: stronger decays": _in(
        "newton", "smooth.newton.decay_stages", lambda *a, **k: []
    ),
    "Proximal: tie-break": _in("proximal", "proximal.method._TIE_BREAK", 0),
    "Proximal: class blocks": _in(
        "proximal", "proximal.initial_hessian._PRODUCTS_A_STEP", math.inf
    ),
    "Proximal: KKT bound": _in("proximal", "proximal.stopping._SLACK", 0),
    "Proximal: stronger decays": _in("proximal", "proximal._FIRST_SHARE", 0),
    "Proximal: copy of the columns": _in(
        "proximal", "proximal.working_set._MAX_COPIED_SHARE", 0
    ),
    "Proximal: hard-margin decay": _in(
        "proximal", "proximal.method.hard_margin_decay", _true_decay
    ),
    "Proximal: null model at the end": _in(
        "proximal", "proximal.method._NEARLY_NULL", 0
    ),
    "SDCA: forecast of the gap": _in("sdca", "dual.progress._OPTIMISM", 0),
    "SDCA: giving up by the rate": _in(
        "sdca", "dual.progress._FIRST_VERDICT", math.inf
    ),
    "SDCA: convex start": _in("sdca", "dual.run._CONVEX_GAP", math.inf),
    "SDCA: steady bound": _in("sdca", "dual.run._DRIFT", math.inf),
    "SDCA: tight majorisers": _in("sdca", "dual.run._MAJORISER_ERROR", math.inf),
    "SDCA: fallback on a collapse": _in("sdca", "dual.run._COLLAPSE", 1),
    "SDCA: fallback on ties": _in("sdca", "dual.run.DualRun._may_tie", _never),
    "SDCA: scaling the primal point": _in(
        "sdca", "dual.sdca._best_scale", lambda *a: (1.0, 0.0)
    ),
    "SDCA: conflicting rows": _in("sdca", "dual.conflicts.LARGE_Q_II", math.inf),
    "SDCA: working set": _in("sdca", "dual.sdca._ROUND_OVERHEAD", math.inf),
    "SDCA: momentum": _in("sdca", "dual.acceleration._MAX_MOMENTUM", 0),
    "SDCA: growing intercept": Mechanism(
        "sdca",
        {
            "_solvers.dual.sdca._CONVEX_GROWTH": 1,
            "_solvers.dual.sdca._NON_CONVEX_GROWTH": 1,
        },
    ),
    "auto: limit on Q_ii": _in("lbfgs", "choice._BASE_Q_II", math.inf),
}
