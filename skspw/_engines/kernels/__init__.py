"""The fused CPU kernels: scores, loss and gradient of a block while it is in cache.

`driver` makes a pass, and `dual_driver` a sweep. Both take a format of X from `dense`
or `csr`, and call the `routines` of a loss, from `multiclass`, the `_steps` and
`margins`. All are written over the SIMD type of `vectors`. `jit` compiles them, and
`cache` keeps the result.
"""
