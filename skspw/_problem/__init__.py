"""What the solvers minimise: a loss summed over the rows, plus the penalty."""
