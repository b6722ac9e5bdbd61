"""How kernels are compiled, specialised and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload, register_jitable

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from a kernel, at no cost per call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def dispatched(name: str) -> Callable[..., Any]:
    """A function that calls the method `name` of its first argument, a NamedTuple.

    The tuple's class is part of a kernel's signature. So only the methods that a
    fit uses are compiled, and numba's disk cache works, as it does not when
    functions are passed as arguments.
    """

    def call(self: Any, *args: Any) -> Any:
        return getattr(self, name)(*args)

    options: Any = {"forceinline": True, **_OPTIONS}

    @overload(call, strict=False, jit_options=options)
    def select(self: Any, *args: Any) -> Callable[..., Any]:
        return getattr(self.instance_class, name)

    return call


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, to run without the GIL, and cache it."""
    # numba notices edits to the function's own file only. Naming the cache entry
    # after all the sources keeps it from serving stale callees.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No directory is writable: compile in memory.
        compiled.enable_caching()
    return compiled
