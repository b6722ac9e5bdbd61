"""A compiler for functions that are only ever inlined.

numba optimises each function and emits its machine code, with that of all its callees,
and then does it all again in the caller. That is a good part of a cold start.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class InliningCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _UnoptimisedLibrary(codegen, function.__qualname__)
        return super().compile_extra(function)


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        """Keep the functions for callers, and tell LLVM that they need no code."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name != "internal":
                    function.linkage = linkage
