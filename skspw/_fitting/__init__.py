"""Where the estimators' NumPy meets torch: a solver is set up, run and judged.

Only `fit` imports this, so a stored model predicts without torch and numba.
"""
