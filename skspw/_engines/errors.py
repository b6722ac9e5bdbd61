"""The two reasons for which a kernel may not run."""


class NoKernelError(LookupError):
    """A loss is defined in torch alone."""


class NumbaUnusableError(RuntimeError):
    """numba is missing or switched off, or cannot compile the kernels."""
