"""skspw's models for raw tables and their peers, each at its defaults."""

import time
from importlib.util import find_spec

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from skspw import AdditiveClassifierCV, KernelClassifierCV, LinearClassifierCV

MEASURES = "accuracy", "macro_f1", "auc", "log_loss", "seconds"


def encoded(classifier):
    """Put the usual preprocessing before a linear classifier."""
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    levels = OneHotEncoder(
        max_categories=40, handle_unknown="ignore", sparse_output=False
    )
    categories = (
        make_pipeline(imputer, levels),
        make_column_selector(dtype_include="category"),
    )
    encoder = make_column_transformer(categories, remainder=imputer)
    return make_pipeline(encoder, StandardScaler(), classifier)


def catboost(X):
    from catboost import CatBoostClassifier

    names = X.select_dtypes("category").columns.tolist()

    def with_codes(X):
        return X.assign(**{name: X[name].cat.codes for name in names})

    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return make_pipeline(
        FunctionTransformer(with_codes),
        CatBoostClassifier(cat_features=names, **options),
    )


def ebm(X):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(n_jobs=1)


def svc_grid(X):
    """Twelve points around the default bandwidth."""
    return {
        "C": [1, 10, 100],
        "gamma": np.array([0.5, 1, 2, 4]) / (X.shape[1] * X.var()),
    }


MODELS = {
    "logistic": lambda X: encoded(LogisticRegressionCV(scoring="neg_log_loss")),
    "boosting": lambda X: HistGradientBoostingClassifier(random_state=0),
    "catboost": catboost,
    "ebm": ebm,
    "svc": lambda X: SVC(C=10),
    "svc_grid": lambda X: GridSearchCV(SVC(), svc_grid(X), cv=3),
    "linear": lambda X: encoded(LinearClassifierCV()),
    "additive": lambda X: AdditiveClassifierCV(),
    "pairs": lambda X: AdditiveClassifierCV(interactions=30),
    "kernel": lambda X: KernelClassifierCV(),
}


def is_suitable(model, sample):
    """Return whether a model takes part: it is installed, and needs no hours."""
    (n_rows, width), n_classes = sample.X.shape, sample.y.max() + 1
    n_categorical = sum(each == "category" for each in getattr(sample.X, "dtypes", []))
    is_quick = (width + 2 * n_categorical) * n_classes < 1000
    return {
        "catboost": find_spec("catboost") and is_quick,
        "ebm": find_spec("interpret") and n_classes == 2,
        "pairs": n_classes == 2,
        "svc": n_rows < 20_000 or width > 100,  # It would need Covertype scaled.
        "svc_grid": n_rows < 20_000,
    }.get(model, True)


def measure(model, sample):
    """Fit a model, and return the `MEASURES`. The first three are in percent."""
    X, X_test, y, y_test = sample
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    if not hasattr(model, "predict_proba"):
        guesses = model.predict(X_test)
        f1 = f1_score(y_test, guesses, average="macro")
        return [100 * np.mean(guesses == y_test), 100 * f1, np.nan, np.nan, seconds]
    chances = model.predict_proba(X_test)
    guesses = chances.argmax(1)
    aucs = [roc_auc_score(y_test == k, chances[:, k]) for k in np.unique(y_test)]
    return [
        100 * np.mean(guesses == y_test),
        100 * f1_score(y_test, guesses, average="macro"),
        100 * np.mean(aucs),
        log_loss(y_test, chances, labels=range(chances.shape[1])),
        seconds,
    ]
