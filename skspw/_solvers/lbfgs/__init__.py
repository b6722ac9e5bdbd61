"""The default solver: L-BFGS, which stops on evidence that it is near the minimum.

`driver` follows the stages of a `route` until the rule in `stopping` is met. The steps
are taken by a `descent`: a `quick` one, on cheap guesses at the curvature, and if that
leaves a doubt a `careful` one, on the true `hessian`.
"""
