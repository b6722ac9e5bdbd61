"""From a CSV file with categories and gaps to a monotone scorecard that is served.

The loans are made up, so that the truth is known: the risk rises with debt, falls with
income, is highest for the young, and depends on the job. The region does not matter.
"""

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skspw import AdditiveClassifierCV, AdditiveDisplay, to_linear


def write_loans(path, n_loans=8000):
    random = np.random.default_rng(0)
    risk_of_job = {"employed": -0.5, "retired": -0.3, "freelance": 0.4, "student": 0.9}
    loans = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_loans),
            "debt": random.gamma(2, 5000, n_loans).round(-1),
            "income": random.gamma(6, 7000, n_loans).round(-2),
            "job": random.choice(list(risk_of_job), n_loans),
            "region": random.choice(["north", "south", "east", "west"], n_loans),
        }
    )
    log_odds = 2 * np.tanh(loans.debt / 12_000) - loans.income / 30_000 - 1.5
    log_odds += 1.5 * np.exp((18 - loans.age) / 10) + loans.job.map(risk_of_job)
    loans["defaulted"] = random.logistic(size=n_loans) < log_odds
    loans.loc[random.random(n_loans) < 0.1, "income"] = np.nan
    loans.loc[random.random(n_loans) < 0.05, "job"] = np.nan
    loans.to_csv(path, index=False)


write_loans("loans.csv")
X = pd.read_csv("loans.csv")
y = X.pop("defaulted")
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

# More debt must never lower the risk, and more income must never raise it. The risk is
# the probability of classes_[1], here True. Few knots keep the scorecard short.
model = AdditiveClassifierCV(monotonic_cst={"debt": 1, "income": -1}, n_knots=6)
model.fit(X, y)
risks = model.predict_proba(X_test)[:, 1]
print(f"Test AUC: {roc_auc_score(y_test, risks):.3f}")

# The scorecard and the base points are the whole model. 20 points double the odds.
scorecard = pd.DataFrame(model.term_table())
scorecard["points"] = (20 / np.log(2) * scorecard.log_odds).round()
print(f"Base points: {20 / np.log(2) * model.intercept_[0]:.0f}")
print(scorecard[["term", "value", "points", "count"]].to_string(index=False))
AdditiveDisplay.from_estimator(model).figure_.savefig("scorecard.png", dpi=90)

# The reason codes of an applicant are the terms that raise the risk most.
applicant = X_test.iloc[[risks.argmax()]]
contributions = pd.Series(model.term_contributions(applicant)[0], model.term_names_)
reasons = contributions.nlargest(3)
for name, log_odds in reasons.items():
    print(f"{name} = {applicant[name].item()} adds {log_odds:.2f} to the log odds")

# The server needs scikit-learn and pandas, and neither skspw nor torch.
joblib.dump(to_linear(model), "model.joblib")
served = joblib.load("model.joblib")
print(f"Served risk: {served.predict_proba(applicant)[0, 1]:.3f}")
