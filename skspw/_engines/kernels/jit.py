"""How kernels are compiled, specialised and cached."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import overload, register_jitable

from ..guard import guarded
from .cache import KernelCache

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_INLINED: dict[str, Any] = {
    "forceinline": True,
    **_OPTIONS,
}
BORROWS: dict[str, Any] = {"_nrt": False}
"""Options for code that allocates no arrays, to avoid expensive reference counting."""


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from a kernel, without call overhead."""
    return register_jitable(**_INLINED, **BORROWS)(function)


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `inlined`, for a function that allocates arrays."""
    return register_jitable(**_INLINED)(function)


def dispatched(name: str, allocates: bool = False) -> Callable[..., Any]:
    """Make a function that calls the method `name` of a NamedTuple, its first argument.

    The tuple's class is part of a kernel's signature, so only the methods that a fit
    uses are compiled. Passing functions as arguments instead would prevent numba from
    caching the kernel on disk.
    """

    def call(self: Any, *args: Any) -> Any:
        return getattr(self, name)(*args)

    options: Any = _INLINED if allocates else _INLINED | BORROWS

    @overload(call, strict=False, jit_options=options)
    def select(self: Any, *args: Any) -> Callable[..., Any]:
        return getattr(self.instance_class, name)

    return call


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on first use, to run without the GIL, and cache it.

    A call that cannot be compiled raises `NumbaUnusableError`.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    compiled._compile_for_args = functools.partial(guarded, compiled._compile_for_args)
    with suppress(Exception):  # Skip the disk cache if, say, sources are missing.
        compiled._cache = KernelCache(function)
    return compiled
