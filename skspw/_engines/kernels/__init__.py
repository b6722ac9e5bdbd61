"""The fused CPU kernels: scores, loss and gradient of a block while it is in cache.

`driver` computes the loss and gradient, and `dual_driver` makes a sweep of dual steps.
Both take X in a format from `dense` or `csr`. They call loss-specific `routines`, built
from `multiclass`, `dual_steps`, `leader_steps` and `margins`. All use the SIMD type in
`vectors`. `jit` compiles them, and `cache` stores the result on disk.
"""
