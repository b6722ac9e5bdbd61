"""Where the estimators' NumPy meets torch: each solver, set up and run.

Only `fit` imports this, so a stored model predicts without torch and numba.
"""
