"""Dual coordinate ascent, for rows that have little in common: text and embeddings.

Each row keeps a plane below its loss, and the weights minimise the sum of those planes
and the penalty. That minimum is a floor under the objective. A step raises it by
choosing one row's plane anew, which costs no more than reading that row.

`planes` holds them, `ascent` takes the steps, and `progress` says when to look at the
objective and when to give up. `driver` stops when objective and floor have met.
"""
