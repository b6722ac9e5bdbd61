"""A made-up table with categories and gaps, whose true log odds are additive."""

import numpy as np
import pandas as pd

RISK_OF_JOB = {"employed": -0.6, "retired": -0.3, "freelance": 0.4, "student": 1.0}


def loans(n_rows=1500, seed=0):
    """Return the table, its labels and its true log odds."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "debt": random.lognormal(9, 1, n_rows),
            "income": random.gamma(6, 7000, n_rows),
            "job": random.choice(list(RISK_OF_JOB), n_rows),
            "owner": random.random(n_rows) < 0.4,
            "region": random.choice([f"r{i}" for i in range(6)], n_rows),
        }
    )
    odds = ((X.age - 48) / 18) ** 2 + np.log(X.debt) - 10 - 0.5 * X.owner
    odds += X.job.map(RISK_OF_JOB)
    lacks_income, lacks_job = random.random((2, n_rows)) < 0.1
    odds += np.where(lacks_income, 1.5, 0.5 - X.income / 60_000)
    X.loc[lacks_income, "income"] = np.nan
    X.loc[lacks_job, "job"] = np.nan
    return X, (odds > random.logistic(size=n_rows)).to_numpy(int), odds.to_numpy()
