"""Raise an error if memory is insufficient, before the system kills the process."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import torch

_ALWAYS_FITS = 2**26
"""The number of bytes (64 MiB) up to which checking free memory is not worthwhile."""
_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# On the CPU, torch's allocator raises a plain RuntimeError.
_ALLOCATOR_FAILURE = re.compile("DefaultCPUAllocator|bad_alloc|bad allocation")


class _CgroupNames(NamedTuple):
    limit: str
    usage: str
    reclaimable: tuple[str, ...]
    """The entries of memory.stat that count as usage, but are freed on demand."""


_CGROUP_V1 = _CgroupNames(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_CGROUP_V2 = _CgroupNames(
    "memory.max",
    "memory.current",
    ("active_file", "inactive_file", "slab_reclaimable"),
)


def check_capacity(n_features: int, n_scores: int, n_copies: float) -> None:
    """Raise unless `n_copies` of the weights in float64 fit in memory."""
    needed = 8 * (n_features + 1) * n_scores * n_copies
    if needed > _ALWAYS_FITS and needed > (free := free_memory()):
        raise _refusal(
            n_features,
            n_scores,
            f"at least {needed / 2**30:,.2f} GiB of memory to train, and this process "
            f"has {free / 2**30:,.2f} GiB left",
        )


@contextmanager
def refuse_if_out_of_memory(n_features: int, n_scores: int) -> Iterator[None]:
    """Turn a failed allocation into the error that `check_capacity` raises."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        has_own_type = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (has_own_type or _ALLOCATOR_FAILURE.search(str(error))):
            raise
        raise _refusal(
            n_features, n_scores, "more memory to train than this process has left"
        ) from error


def _refusal(n_features: int, n_scores: int, need: str) -> ValueError:
    return ValueError(
        f"A model of {max(2, n_scores):,} classes and {n_features:,} features needs "
        f"{need}. Check that y holds class labels, not IDs, or use fewer features."
    )


def free_memory() -> float:
    """Return the bytes available, given the machine, resource limits and cgroups."""
    if sys.platform == "win32":  # It raises MemoryError itself.
        return math.inf
    return max(0, min(*_free_in_machine(), *_free_in_rlimits(), *_free_in_cgroups()))


def _free_in_machine() -> Iterator[float]:
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    sizes = _read_sizes(_PROC / "meminfo")
    yield sizes.get("MemAvailable", math.inf) + sizes.get("SwapFree", 0)


def _free_in_rlimits() -> Iterator[float]:
    import resource

    used = _read_sizes(_PROC / "self/status")
    for kind, name in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - used.get(name, 0)


def _free_in_cgroups() -> Iterator[float]:
    for group, names in _memory_cgroups():
        with suppress(OSError, ValueError):  # Unlimited: no file, or "max".
            limit = int((group / names.limit).read_text())
            usage = int((group / names.usage).read_text())
            stat = _read_sizes(group / "memory.stat")
            yield limit - usage + sum(stat.get(name, 0) for name in names.reclaimable)


def _memory_cgroups() -> Iterator[tuple[Path, _CgroupNames]]:
    """Yield the standard directories of this process's cgroup and of its ancestors.

    A container mounts its own cgroup as the root, which is the last of them.
    """
    for line in _read_lines(_PROC / "self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            root = _CGROUPS / "memory" if controllers else _CGROUPS
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / level, _CGROUP_V1 if controllers else _CGROUP_V2


def _read_sizes(path: Path) -> dict[str, int]:
    """Read the bytes in each line such as "VmSize: 12 kB" or "active_file 12288"."""
    matches = (re.match(r"(\w+):?\s+(\d+)( kB)?$", line) for line in _read_lines(path))
    return {m[1]: int(m[2]) * (1024 if m[3] else 1) for m in matches if m}


def _read_lines(path: Path) -> list[str]:
    try:
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    except OSError:
        return []
