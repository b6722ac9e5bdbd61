"""The fused CPU kernel: scores, loss and gradient of a block while it is in cache.

`fused` is the driver. It takes a format of X from `dense` or `csr`, and a loss from
`multiclass` and `margins`, all written over the SIMD type of `vectors`.
"""
