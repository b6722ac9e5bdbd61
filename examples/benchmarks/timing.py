"""Time functions side by side, and print Markdown."""

import time

import numpy as np

_SETTLE = 0.25
"""Seconds for the threads of one library to stop spinning before another starts."""


def side_by_side(*functions, rounds=5, budget=15.0):
    """The least time of each function. They take turns, so drift affects all alike."""
    least, start = np.full(len(functions), np.inf), time.perf_counter()
    for _ in range(rounds):
        for position, function in enumerate(functions):
            time.sleep(_SETTLE)
            turn = time.perf_counter()
            while (before := time.perf_counter()) - turn < 0.2:
                function()
                least[position] = min(least[position], time.perf_counter() - before)
        if time.perf_counter() - start > budget:
            break
    return least


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{1e3 * seconds:.3g} ms" if seconds >= 1e-3 else f"{1e6 * seconds:.3g} µs"


def header(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
