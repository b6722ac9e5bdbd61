"""Tune the shared hinge on Letter, beside scikit-learn's linear models, and export."""

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skspw import OvASharedPiecewiseClassifier, to_linear
from skspw.datasets import load_letter

X, y = load_letter(return_X_y=True)
X_train, X_test, y_train, y_test = X[:15_000], X[15_000:], y[:15_000], y[15_000:]
decays = np.array([0.01, 0.1, 1, 10])


def tune(classifier, parameter, values):
    pipeline = make_pipeline(StandardScaler(), classifier)
    name = pipeline.steps[-1][0]
    search = GridSearchCV(pipeline, {f"{name}__{parameter}": values}, cv=3)
    accuracy = search.fit(X_train, y_train).score(X_test, y_test)
    chosen = f"{parameter}={values[search.best_index_]:g}"
    print(f"{type(classifier).__name__:30}{chosen:20}test accuracy {accuracy:.4f}")
    return search.best_estimator_


best = tune(OvASharedPiecewiseClassifier(loss="hinge"), "weight_decay", decays)
tune(LogisticRegression(solver="newton-cg"), "C", 1 / decays)
tune(LinearSVC(), "C", 1 / decays)

print("\nto_linear_() gives a plain", best[-1].to_linear_())
joblib.dump(to_linear(best), "letter.joblib")  # The same, with the scaler in front.
accuracy = joblib.load("letter.joblib").score(X_test, y_test)
print(f"letter.joblib, which loads without skspw, has test accuracy {accuracy:.4f}")
