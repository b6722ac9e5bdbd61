"""The solvers. They see an objective, never a loss's name, and return a record."""
