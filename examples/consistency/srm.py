"""Structural risk minimisation over the degree of a polynomial."""

import numpy as np

from skspw.theory import srm_penalty, zero_one_erm

N_ROWS = 200
# Few distinct values keep the exact search short.
x = np.random.default_rng(0).choice(np.linspace(-1, 1, 16), N_ROWS)
y = (np.abs(x) < 0.5) ^ (np.arange(N_ROWS) < 2)

totals = {}
for degree in (1, 2, 3, 4):
    best = zero_one_erm(x[:, None] ** np.arange(1, degree + 1), y, time_limit=60)
    # In one variable, the signs of these polynomials shatter degree + 1 points.
    penalty = srm_penalty(degree + 1, N_ROWS, index=degree)
    totals[degree] = best.n_errors / N_ROWS + penalty
    print(
        f"degree {degree}: {best.n_errors:2} mistakes (proved: {best.optimal}), "
        f"penalty {penalty:.3f}, total {totals[degree]:.3f}"
    )
chosen = min(totals, key=totals.get)
print("Chosen degree:", chosen)
