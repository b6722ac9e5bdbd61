"""What `solver="lbfgs"` runs under a penalty with an L1 part.

`driver` follows the stages of a `route` until its `stopping` rule is met. A `descent`
moves the weights of a `working_set`. Each step minimises the exact penalty plus a
quadratic model of the loss, which is what makes the zeros exact. A `quick` descent
learns that model from its steps. If it is slow, there is a `handover` to `newton`.
"""
