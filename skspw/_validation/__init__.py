"""Input validation. The rest of the package assumes that these checks have passed."""
