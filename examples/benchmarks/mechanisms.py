"""The solvers' special cases, and the patch that switches each one off."""

import math
from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch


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


def _never(*args):
    return False


def _true_decay(decay, true_decay, *args):
    return true_decay


MECHANISMS = {
    "Loop: rough early stages": _in("", "minimize._ROUGH", 1e-4),
    "Loop: early bound": _in("", "minimize._EARLY_SMOOTHING", 0),
    "Loop: hard-margin decay": _in("", "minimize.hard_margin_decay", _true_decay),
    "Loop: climbing on a stall": _in("", "curvature.ladder._NEWTON_STALL", math.inf),
    "L-BFGS: merged columns": Mechanism("lbfgs", {"_rows.memory._MAX_MERGED": 0}),
    "L-BFGS: rare columns' floor": Mechanism(
        "lbfgs", {"_problem.gram._RARE_COLUMN_FLOOR": 0}
    ),
    "L-BFGS: dominant columns": Mechanism("", {"_problem.gram._DOMINANT": math.inf}),
    "L-BFGS: sampled Hessian as a bound": _in(
        "lbfgs", "curvature.blocks._MANY_ROWS", math.inf
    ),
    "L-BFGS: shrinking": _in("lbfgs", "smooth.SmoothStep._shrink", _never),
    "L-BFGS: extrapolation in μ": _in("lbfgs", "smooth.SMOOTHING_RATIO", 0),
    "Newton: Woodbury": _in("newton", "smooth.rungs.max_terms", _never),
    "Newton: stronger decays": _in(
        "newton", "continuation.decay_stages", lambda *a, **k: []
    ),
    "Proximal: tie-break": _in("proximal", "proximal.step._TIE_BREAK", 0),
    "Proximal: stronger decays": _in("proximal", "proximal._FIRST_DECAY", 0),
    "Proximal: copy of the columns": _in(
        "proximal", "proximal.working_set._MAX_COPIED_SHARE", 0
    ),
    "Proximal: null model at the end": _in(
        "proximal", "proximal.working_set._NEARLY_NULL", 0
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
    "SDCA: drifting free weights": _in("sdca", "dual.free_weights._GROWTH", 1),
    "auto: limit on Q_ii": _in("lbfgs", "choice._BASE_Q_II", math.inf),
}
