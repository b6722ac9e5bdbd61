"""Fit Letter in one call, beside tuned linear models, and export the result."""

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skspw import LinearClassifierCV, OvASharedPiecewiseClassifier, to_linear
from skspw.datasets import load_letter

X, y = load_letter(return_X_y=True)
X_train, X_test, y_train, y_test = X[:15_000], X[15_000:], y[:15_000], y[15_000:]
decays = np.array([0.01, 0.1, 1, 10])


def report(search):
    model = make_pipeline(StandardScaler(), search).fit(X_train, y_train)
    name = type(getattr(search, "estimator", search)).__name__
    found = getattr(search, "blend_weights_", search.best_params_)
    chosen = "; ".join(f"{key}: {value:.2g}" for key, value in found.items())
    print(f"{name:29} test accuracy {model.score(X_test, y_test):.4f}  {chosen}")
    return model


best = report(LinearClassifierCV())
hinge = OvASharedPiecewiseClassifier(loss="hinge")
report(GridSearchCV(hinge, {"weight_decay": decays}, cv=3))
logistic = LogisticRegression(solver="newton-cg")
# scikit-learn 1.10 replaces C with its inverse, alpha.
grid = {"alpha": decays} if hasattr(logistic, "alpha") else {"C": 1 / decays}
report(GridSearchCV(logistic, grid, cv=3))
report(GridSearchCV(LinearSVC(), {"C": 1 / decays}, cv=3))

[probabilities] = best.predict_proba(X_test[:1])
print(f"\nThe first new row is {best.predict(X_test[:1])[0]}", end=" ")
print(f"with probability {probabilities.max():.2f}")
joblib.dump(to_linear(best), "letter.joblib")  # A scaler and a LogisticRegression.
accuracy = joblib.load("letter.joblib").score(X_test, y_test)
print(f"letter.joblib, which loads without skspw, has test accuracy {accuracy:.4f}")
