"""From a table with categories and gaps to a served model that obeys what we know.

The loans are made up, so that the truth is known: age, debt, income and the kind of job
matter, and the region and the number of cards do not.
"""

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skspw import (
    SurrogateLinearClassifier,
    WeightDecayCV,
    WeightDecayDisplay,
    to_linear,
)

random, n_loans = np.random.default_rng(0), 4000
risk_of_job = {"employed": -0.5, "retired": -0.3, "freelance": 0.4, "student": 0.9}
loans = pd.DataFrame(
    {
        "age": random.uniform(18, 80, n_loans),
        "debt": random.gamma(2, 5000, n_loans),
        "income": random.gamma(6, 7000, n_loans),
        "cards": random.poisson(2, n_loans),
        "job": random.choice(list(risk_of_job), n_loans),
        "region": random.choice([f"r{i}" for i in range(12)], n_loans),
    }
)
log_odds = loans.debt / 8000 - loans.income / 25000 - loans.age / 200
defaulted = random.logistic(size=n_loans) < log_odds + loans.job.map(risk_of_job)
loans.loc[random.random(n_loans) < 0.1, "income"] = np.nan
loans.loc[random.random(n_loans) < 0.05, "job"] = np.nan
loans.loc[0, "region"] = "overseas"  # A level with a single row.
X, X_test, y, y_test = train_test_split(loans, defaulted, random_state=0)

# Pandas output gives the classifier the names, such as "debt" and "job_student".
# Listing the levels and keeping empty features gives the same columns in every
# cross-validation fold, even one that lacks a rare level.
categories = ["job", "region"]
imputer = SimpleImputer(strategy="median", keep_empty_features=True)
numbers = make_pipeline(imputer, StandardScaler())
levels = OneHotEncoder(
    categories=[X[name].sort_values().unique().tolist() for name in categories],
    handle_unknown="ignore",
    sparse_output=False,
)
encoder = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")),
    (levels, categories),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
columns = encoder.fit(X).get_feature_names_out()

classifier = SurrogateLinearClassifier(
    l1_ratio=1,
    group_lasso=True,
    penalty_factor={"age": 0},  # It must stay in the model.
    lower_bounds={"debt": 0},  # More debt must not lower the risk,
    upper_bounds={"income": 0},  # and more income must not raise it.
    feature_groups={c: g for g in categories for c in columns if c.startswith(f"{g}_")},
)
search = WeightDecayCV(
    make_pipeline(encoder, classifier),
    scoring="neg_log_loss",
    selection="one_standard_error",
).fit(X, y)

weights = pd.Series(search.best_estimator_[-1].coef_[0], columns)
auc = roc_auc_score(y_test, search.predict_proba(X_test)[:, 1])
print(weights[weights != 0].round(2), f"Test AUC: {auc:.3f}", sep="\n")
WeightDecayDisplay.from_estimator(search, X, y).figure_.savefig("path.png", dpi=90)

# The server needs scikit-learn and pandas, and neither skspw nor torch.
joblib.dump(to_linear(search), "model.joblib")
served = joblib.load("model.joblib")
print(served.predict_proba(X_test[:3])[:, 1].round(2))
