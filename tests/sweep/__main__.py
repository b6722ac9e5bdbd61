"""Check a range of seeds. The exit status is 1 after a silent miss or an error."""

import argparse
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import torch
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

import skspw

from .check import OUTCOMES, check
from .problems import FAMILIES, FIRST_OF_ALL_FAMILIES, family_of


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m sweep", description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="one past the last seed")
    parser.add_argument("--jobs", type=int, default=1, help="processes of one thread")
    parser.add_argument("--cache", type=Path, help="a directory for the convex optima")
    parser.add_argument("--family", choices=FAMILIES, help="only this family's seeds")
    parser.add_argument("--solver", choices=["auto", "lbfgs", "dual"], default="auto")
    parser.add_argument("--l1", action="store_true", help="penalties with an L1 part")
    parser.add_argument("--rules", action="store_true", help="factors, bounds, groups")
    parser.add_argument("--json", type=Path, help="a file for all the records")
    return parser.parse_args()


def check_all(seeds, n_jobs, *options):
    torch.set_num_threads(1)
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(n_jobs, return_as="generator")
        yield from parallel(delayed(check)(seed, *options) for seed in seeds)


def summary(records):
    counts = Counter(record.outcome for record in records)
    silent = [record for record in records if record.outcome in ("ok", "silent miss")]
    lines = [", ".join(f"{outcome}: {counts[outcome]}" for outcome in OUTCOMES)]
    if silent:
        worst = max(silent, key=lambda record: record.excess)
        lines.append(f"Worst silent excess: {worst.excess:.3%}, at seed {worst.seed}")
    if smooth := [r for r in silent if r.disagreement is not None and r.gain is None]:
        worst = max(smooth, key=lambda record: record.disagreement)
        lines.append(
            f"Worst silent disagreement of a smooth loss: {worst.disagreement:.1%}, "
            f"at seed {worst.seed}"
        )
    lines.append(f"Weak references: {sum(r.has_weak_reference for r in records)}")
    lines.append(f"Seconds in fits: {sum(record.seconds for record in records):.1f}")
    return "\n".join(lines)


def main():
    arguments = parse_arguments()
    seeds = range(arguments.start, arguments.stop)
    if arguments.family:
        seeds = [seed for seed in seeds if family_of(seed) == arguments.family]
    if not seeds:
        sys.exit(
            f"No such seeds. Those from {FIRST_OF_ALL_FAMILIES} have all families."
        )
    print(f"Checking {Path(skspw.__file__).parent}", flush=True)
    records = []
    options = arguments.cache, arguments.solver, arguments.l1, arguments.rules
    for record in check_all(seeds, arguments.jobs, *options):
        records.append(record)
        if record.outcome != "ok" or record.has_weak_reference:
            print(record, flush=True)
    print(summary(records))
    if arguments.json:
        rows = [{**asdict(record), "outcome": record.outcome} for record in records]
        arguments.json.write_text(json.dumps(rows, indent=1))
    return int(any(record.outcome in ("silent miss", "error") for record in records))


if __name__ == "__main__":
    sys.exit(main())
