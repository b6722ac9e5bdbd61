"""The positions of the values that kernels store per row. Importable without numba."""

LABEL, WEIGHT, LOSS = range(3)
"""Used by every pass: the encoded label, the sample weight and the current loss."""

GAP, ASCENT, OFFSET, Q_II, DUALS = range(3, 8)
"""Used by dual sweeps, in which WEIGHT is the sample weight s over the decay λ.

GAP is the row's term of the duality gap before its last step. Q_II is s ‖x‖² / λ, as in
liblinear. ASCENT is Q_ii ‖Δa‖² / 2, the predicted increase of the dual objective per
unit of weight. OFFSET is -loss*(a), where loss* is the convex conjugate and a are the
row's dual variables, which start at DUALS. A step may store more after those.
"""

MAX_BATCH = 16
"""The most rows that take a dual step at once: one per lane of the widest vector."""
