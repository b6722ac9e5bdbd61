"""The medium tier: each shared loss beside its convex counterpart, on larger sets.

    python examples/benchmarks/medium.py --data DIR [--sets NAME ...] [--longer]

It fits both at the paper's six decays, prints the worst cells and a summary, and writes
every cell to medium.csv in the current folder. `--longer` also compares each shared
fit's test accuracy with that of a far longer fit. docs/performance.md has the method.
"""

import argparse
import signal
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from grid import CONVEX, DECAYS, time_out, timed
from medium_sets import SETS
from timing import header, row

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier, precompile

MAX_RATIO, SLACK = 3, 1.0
"""A shared loss may take this multiple of the convex time, plus these seconds."""
LONGER_TOL, MAX_LOSS = 1e-8, 0.5
"""The longer fit is 30 times as close, and may be this many points more accurate."""


def cells(name, args):
    train, test = SETS[name](args.data)
    for loss, decay in product(args.losses, args.decays):
        shared = OvASharedPiecewiseClassifier(loss, weight_decay=decay)
        convex = SurrogateLinearClassifier(CONVEX[loss], weight_decay=decay)
        convex_seconds, _ = timed(convex, train, test, args.cap)
        seconds, accuracy = timed(shared, train, test, args.cap)
        longer = np.nan
        if args.longer and seconds < args.cap:
            shared.set_params(tol=LONGER_TOL)
            longer = timed(shared, train, test, args.cap)[1]
        yield name, loss, decay, seconds, convex_seconds, accuracy, longer


def summarise(table, cap):
    table["budget"] = table.seconds / (MAX_RATIO * table.convex_seconds + SLACK)
    columns = "Set", "Loss", "Decay", "Shared, s", "Convex, s", "Fraction of the budget"
    for title, key in ("Largest ratios", "budget"), ("Slowest fits", "seconds"):
        header(title, *columns)
        for cell in table.nlargest(8, key).itertuples():
            times = cell.seconds, cell.convex_seconds, cell.budget
            row(cell.set, cell.loss, f"{cell.decay:g}", *(f"{t:.2f}" for t in times))

    header("Six decays", "Set", "Loss", "Shared, s", "Convex, s")
    for (name, loss), own in table.groupby(["set", "loss"], sort=False):
        row(name, loss, f"{own.seconds.sum():.1f}", f"{own.convex_seconds.sum():.1f}")

    lost = (table.longer - table.accuracy).dropna()
    header("Summary", "Measure", "Cells")
    row("Over the budget", f"{(table.budget > 1).sum()} of {len(table)}")
    row(f"Cut off at {cap:g} s", (table.seconds >= cap).sum())
    if len(lost):
        worst = f"{(lost > MAX_LOSS).sum()} of {len(lost)}, at worst {lost.max():.2f}"
        row(f"Over {MAX_LOSS} points behind the longer fit", worst)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--losses", nargs="+", choices=CONVEX, default=list(CONVEX))
    parser.add_argument("--decays", nargs="+", type=float, default=DECAYS)
    parser.add_argument("--cap", type=float, default=20, help="seconds for one fit")
    parser.add_argument("--longer", action="store_true")
    args = parser.parse_args()
    precompile.main(["--losses", *CONVEX, *CONVEX.values()])
    warnings.simplefilter("ignore")  # The strongest decays abandon classes.
    signal.signal(signal.SIGALRM, time_out)

    columns = "set", "loss", "decay", "seconds", "convex_seconds", "accuracy", "longer"
    found = []
    for name in args.sets:
        found += cells(name, args)
        pd.DataFrame(found, columns=columns).to_csv("medium.csv", index=False)
    summarise(pd.DataFrame(found, columns=columns), args.cap)


if __name__ == "__main__":
    main()
