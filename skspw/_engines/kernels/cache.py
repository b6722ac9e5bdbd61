"""A disk cache for compiled kernels, which replaces numba's.

numba's cache numbers its files and lists them in an index, so two processes can pick
the same number and map one signature to the other's machine code. It also does not
validate what it reads, only notices edits to the function's own file, and skips
read-only folders even if they contain the kernel.
"""

import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.misc.appdirs import user_cache_dir

from .vectors import VECTOR_BYTES

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _Serializer(CompileResultCacheImpl):
    """Converts compiled code to plain data and back."""

    def __init__(self) -> None:
        """Skip numba's search for a writable folder, which fails if there is none."""


class KernelCache(NullCache):
    """Stores one file per signature, named by a hash of all that the code depends on.

    A file starts with a checksum of its name and contents. A file that is unreadable or
    fails the check is a cache miss, and is replaced after compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._serializer, self._folders = _Serializer(), _folders(function)
        self._name = function.__name__
        self._build = (
            function.__module__,
            _hash_sources(function),
            sys.implementation.cache_tag,
            getattr(sys, "abiflags", ""),
            numba.__version__,
            llvmlite.__version__,
            VECTOR_BYTES,
        )

    @property
    def cache_path(self) -> str:
        return str(self._folders[0])

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the kernel from the first folder that has it, or None."""
        for folder in self._folders:
            with suppress(Exception):
                path = folder / self._file_name(sig, target_context.codegen())
                entry = path.read_bytes()
                checksum, contents = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if checksum == _checksum(path, contents):
                    target_context.refresh()
                    data = pickle.loads(contents)
                    compiled = self._serializer.rebuild(target_context, data)
                    # Different types with the same name share a file.
                    if tuple(compiled.signature.args) == tuple(sig):
                        return compiled
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store the kernel in the first folder that can be written, if any."""
        with suppress(Exception):
            if self._serializer.check_cachable(cres):
                contents = serialize.dumps(self._serializer.reduce(cres))
                for folder in self._folders:
                    path = folder / self._file_name(sig, cres.codegen)
                    with suppress(OSError):
                        _write_atomically(path, _checksum(path, contents) + contents)
                        return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = (self._build, codegen.magic_tuple(), [str(kind) for kind in signature])
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{self._name}-{digest[:32]}.nbc"


def _folders(function: Callable[..., Any]) -> list[Path]:
    """Return the folders that may hold a function's kernels, in order of preference."""
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(chosen, "skspw")]
    beside_source = Path(inspect.getfile(function)).with_name("__pycache__")
    return [beside_source, Path(user_cache_dir("numba", appauthor=False), "skspw")]


def _hash_sources(function: Callable[..., Any]) -> str:
    """Hash the sources that `function` may inline: its own folder and this one."""
    own = Path(inspect.getfile(function))
    paths = {own, *own.parent.glob("*.py"), *Path(__file__).parent.glob("*.py")}
    return hashlib.sha256(b"".join(p.read_bytes() for p in sorted(paths))).hexdigest()


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _write_atomically(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
