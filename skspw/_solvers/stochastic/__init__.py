"""Mini-batch methods. They run a fixed schedule, and have no convergence test.

`adamw` is `solver="adamw"` in `fit`, and `adagrad` is `partial_fit`.
"""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def generator_for(random_state: Any, n_seen: int = 0) -> np.random.Generator:
    """Return a private generator, whose seed also depends on the rows seen so far."""
    if random_state is None:
        return np.random.default_rng()
    seed = check_random_state(random_state).randint(2**31)
    return np.random.default_rng([seed, n_seen])
