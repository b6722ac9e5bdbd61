"""The fused CPU kernel: scores, loss and gradient of a block while it is in cache.

`driver` takes a format of X from `dense` or `csr`, and a loss from `multiclass` and
`margins`, all written over the SIMD type of `vectors`. `jit` compiles them, and
`cache` keeps the result.
"""
