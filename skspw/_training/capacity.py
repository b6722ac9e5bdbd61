"""Refuse a problem that cannot fit, before the system kills the process for it."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def check_capacity(n_features: int, n_scores: int, n_copies: float) -> None:
    """Raise unless there is room for `n_copies` of the weights in float64."""
    needed = 8 * (n_features + 1) * n_scores * n_copies
    if needed > _ALWAYS_FITS and needed > (limit := _memory_limit()):
        raise ValueError(
            f"A model of {max(2, n_scores):,} classes and {n_features:,} features "
            f"needs at least {needed / 2**30:,.1f} GiB to train, and this process can "
            f"have {limit / 2**30:,.1f} GiB of memory. Check that y holds class "
            "labels, not IDs, or use fewer features."
        )


def _memory_limit() -> float:
    """The least of the machine's, the container's and the process's limit."""
    if sys.platform == "win32":  # It raises MemoryError itself.
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [
        resource.getrlimit(kind)[0]
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)
