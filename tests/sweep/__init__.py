"""Small, badly conditioned problems, fitted and held against independent optima.

Run `python -m sweep 0 100` in the tests' directory.
"""
