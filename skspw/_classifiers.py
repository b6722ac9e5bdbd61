"""The two classifiers: their losses, parameters and documentation."""

import inspect
from typing import Any, TypeVar

from ._streaming import IncrementalClassifier
from ._utils.scores import shared_piecewise

_Class = TypeVar("_Class", bound=type)

_SHARED_LOSSES = ("logistic", "hinge", "squared_hinge", "exponential")
_LINEAR_LOSSES = (
    "multinomial",
    "crammer_singer",
    "weston_watkins",
    "generalized_cross_entropy",
    "ova_logistic",
    "ova_hinge",
    "ova_squared_hinge",
    "ova_exponential",
    "ova_squared",
)

_COMMON_DOC = """weight_decay : float, default=None
        Regularisation strength, equal to scikit-learn's `1 / C`. The intercept is not
        penalised. None means 1.0, except that a non-convex loss gets a smaller value
        if the rows of X have small norms, as with text features and embeddings.

        With `solver="adamw"` it is torch's decoupled weight decay on the *mean* loss,
        so the same value regularises far more strongly. It then shrinks the intercept
        too, and None means 0.01.
    l1_ratio : float in [0, 1], default=0.0
        The elastic-net mixing parameter, as in `LogisticRegression`. The penalty is
        `(1 - l1_ratio) / 2 · ‖coef_‖² + l1_ratio · Σ|coef_|`. A value above 0 can set
        weights to exactly zero, and requires the solver "auto" or "lbfgs".
    group_lasso : bool, default=False
        Whether to replace `Σ|coef_|` in the penalty with the sum of the 2-norms of the
        columns of `coef_`, which drops a feature for all classes at once. It has no
        effect with `l1_ratio=0`, or with two classes and no `feature_groups`.
    penalty_factor : array-like of shape (n_features,), dict or Series, default=None
        A multiplier for the penalty of each feature, applied to both the L1 and the L2
        part. A factor of 0 leaves the feature unpenalised, like the intercept.

        The keys of a dict are column labels. Integer keys are column positions, unless
        the column labels of X are numbers. A Series is matched by its index. Features
        that are not listed have a factor of 1.

        The solver "adamw" does not support factors. "dual" supports factors other than
        0 and 1 only if X is in memory.
    lower_bounds : float, array-like, dict, Series or DataFrame, default=None
        Lower bounds on `coef_`, where -inf means no bound. The accepted forms are:

        - One number, one number per feature, or an array with the shape of `coef_`.
        - A dict or Series, matched to the features as for `penalty_factor`. Each value
          is a number, a list with one number per class, or a dict or Series keyed by
          class label.
        - A DataFrame with the classes as its index and the features as its columns.

        The solver "adamw" does not support bounds. "dual" does, but if `penalty_factor`
        has values other than 0 and 1, every finite bound must be 0.
    upper_bounds : float, array-like, dict, Series or DataFrame, default=None
        Upper bounds on `coef_`, in the same forms, where inf means no bound.
    feature_groups : array-like of shape (n_features,), dict or Series, default=None
        The group label of each feature, matched as for `penalty_factor`. Requires
        `group_lasso=True`. The features of a group are kept or dropped together, and
        must have the same `penalty_factor`. The norm of a group is weighted by the
        square root of its size. A feature that is not listed, or whose label is None,
        forms a group of its own.
    solver : {"auto", "lbfgs", "dual", "adamw"}, default="auto"
        The optimisation algorithm:

        - "auto" chooses "lbfgs" or "dual", based on the data and the parameters.
        - "lbfgs" minimises the objective, and does not need scaled features. With
          `l1_ratio > 0` it takes proximal steps on the active set of weights.
        - "dual" minimises the same objective a few rows at a time, and is much faster
          on text and embeddings. It requires the compiled CPU kernels, all of X in one
          process and `weight_decay > 0`. If it stalls, it falls back on "lbfgs".
        - "adamw" runs AdamW on the weighted mean loss for a fixed number of epochs, as
          in Zhang and Agarwal (2020). It also enables `partial_fit`, which takes
          AdaGrad steps instead, as they learn more in a single pass.
    fit_intercept : bool, default=True
        Whether to add a constant term to the scores.
    class_weight : dict or "balanced", default=None
        The weight of each class, by which the sample weights are multiplied.
        "balanced" gives every class the same total weight.
    max_iter : int, default=None
        The maximum number of iterations, over all stages of the solver. None means
        5000. With "adamw" it is the number of epochs, and None means 50.
    tol : float, default=1e-5
        The tolerance of the stopping criterion. At the default, a fit either warns or
        ends within 0.1% of the optimum for a smooth convex loss, and within 1% for the
        other losses. The percentage is of the objective, or of the improvement over an
        intercept-only model if that is smaller. For a non-convex loss the optimum is a
        local one. See "How close a fit gets" in the documentation for special cases.

        A `tol` that is 100 times smaller makes the solver aim at least 10 times closer.
        A larger one loosens the guarantee in the same way. "adamw" ignores `tol`.
    warm_start : bool, default=False
        Whether `fit` starts from the weights of the previous fit.
    learning_rate : float, default=0.01
        The initial learning rate of "adamw". It also scales the steps of `partial_fit`.
    lr_halving_epochs : int, default=5
        The number of epochs between halvings of the learning rate of "adamw".
    batch_size : int, default=64
        The mini-batch size of "adamw", and the maximum one of `partial_fit`.
    device : str, default="cpu"
        The torch device on which the loss and its gradient are computed, such as
        "cuda", "cuda:1" or "mps". The fitted weights are NumPy arrays whatever the
        device. See "GPUs" in the documentation.
    engine : {"auto", "torch"}, default="auto"
        How the loss and its gradient are computed. "torch" uses autograd and compiles
        nothing. "auto" also uses compiled kernels on the CPU.
    random_state : int or RandomState, default=None
        Controls the initial weights of "adamw", and the shuffling of the rows in
        "adamw" and `partial_fit`. The other solvers do not need a seed.
    verbose : int, default=0
        Set it to 1 to show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
        The weights of the linear scores g. With two classes the shape is
        (1, n_features). The dtype is float32 if X was float32, unless that is too
        imprecise to represent the model.
    intercept_ : ndarray of shape (n_classes,)
        The constant terms of the scores. With two classes the shape is (1,).
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X. Defined only if they are all strings.
    weight_decay_ : float
        The value of `weight_decay` that was used.
    solver_ : str
        The solver that was used. It remains "dual" after a fallback on L-BFGS, and is
        "lbfgs" if `l1_ratio > 0`.
    n_iter_ : int
        The number of iterations that were run, or of epochs with "adamw".
    loss_curve_ : list of float
        The value that the solver was minimising, after each iteration or epoch. That
        is often the objective of an easier problem, so the curve can rise and need not
        end at `objective_`. See "Read the loss curve" in the documentation.
    objective_ : float
        The exact objective of the model. With "adamw", the weighted mean loss."""


def _with_common_doc(cls: _Class) -> _Class:
    # Python 3.13 removes the indentation of docstrings, but not that of other strings.
    own, common = inspect.cleandoc(cls.__doc__ or ""), inspect.cleandoc(_COMMON_DOC)
    cls.__doc__ = own.replace("{common}", common)
    return cls


@_with_common_doc
class OvASharedPiecewiseClassifier(IncrementalClassifier):
    """A linear classifier trained one-vs-all over shared piecewise linear scores.

    The linear scores are `g = X @ coef_.T + intercept_`. The shared piecewise score of
    class y is its margin over the best other class, f_y = g_y - max over j ≠ y of g_j.
    `fit` minimises ::

        Σ_i s_i [φ(f_y_i) + Σ_{j ≠ y_i} φ(-f_j)] + weight_decay · penalty(coef_)

    where s_i is the sample weight times the class weight.

    Unlike one-vs-all over g, this recovers a linear model from the labels that it
    generates (Zhang and Agarwal, NeurIPS 2020). The objective is not convex. With
    strong regularisation or heavily overlapping classes, the model can abandon some
    classes, that is, never predict them.

    `decision_function` returns f. With two classes there is a single score z, and the
    loss is φ(z) for the positive class and φ(-z) for the other.

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge", "exponential"}, default="logistic"
        The margin loss φ(z), respectively `ln(1 + exp(-z))`, `max(0, 1 - z)`,
        `max(0, 1 - z)²` and `exp(-z)`. Only "logistic" provides `predict_proba`, which
        returns softmax(g) as an approximation of the probabilities. The squared loss
        is not offered: it is not monotone, so it would penalise large margins.
    {common}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OvASharedPiecewiseClassifier(loss="hinge").fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    _LOSSES, _LOSS_PREFIX = _SHARED_LOSSES, "shared "
    _LOSSES_ELSEWHERE = dict.fromkeys(_LINEAR_LOSSES, "SurrogateLinearClassifier")
    _decide = staticmethod(shared_piecewise)

    def __init__(
        self,
        loss: str = "logistic",
        *,
        weight_decay: float | None = None,
        l1_ratio: float = 0.0,
        group_lasso: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        feature_groups: Any = None,
        solver: str = "auto",
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
        warm_start: bool = False,
        learning_rate: float = 0.01,
        lr_halving_epochs: int = 5,
        batch_size: int = 64,
        device: str = "cpu",
        engine: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.weight_decay = weight_decay
        self.l1_ratio = l1_ratio
        self.group_lasso = group_lasso
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.feature_groups = feature_groups
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.learning_rate = learning_rate
        self.lr_halving_epochs = lr_halving_epochs
        self.batch_size = batch_size
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose


@_with_common_doc
class SurrogateLinearClassifier(IncrementalClassifier):
    """A linear classifier trained with a multiclass surrogate loss ψ.

    With linear scores g, which `decision_function` returns, `fit` minimises ::

        Σ_i s_i ψ(y_i, g(x_i)) + weight_decay · penalty(coef_)

    where s_i is the sample weight times the class weight. With two classes there is a
    single score z, and ψ reduces to its margin loss: φ(z) for the positive class and
    φ(-z) for the other.

    Parameters
    ----------
    loss : str, default="multinomial"
        The loss ψ(y, g):

        - "multinomial": `-ln softmax(g)_y`
        - "crammer_singer": `max_{j≠y} max(0, 1 - g_y + g_j)`
        - "weston_watkins": `Σ_{j≠y} max(0, 1 - g_y + g_j)`
        - "generalized_cross_entropy": `(1 - softmax(g)_y^q) / q`, which is not convex
        - "ova_logistic": `φ(g_y) + Σ_{j≠y} φ(-g_j)`, with `φ(z) = ln(1 + exp(-z))`
        - "ova_hinge": the same, with `max(0, 1 - z)`
        - "ova_squared_hinge": with `max(0, 1 - z)²`
        - "ova_exponential": with `exp(-z)`
        - "ova_squared": with `(1 - z)²`

        Only two losses provide `predict_proba`. It returns softmax(g) for
        "multinomial", and sigmoid(g) normalised to sum to 1 for "ova_logistic".
    q : float in (0, 1], default=0.7
        The exponent of "generalized_cross_entropy". Near 0 the loss approaches the
        multinomial loss. Near 1 it is robust to outliers, which it largely ignores.
    {common}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SurrogateLinearClassifier().fit(X, y).predict_proba(X[:1]).round(2)
    array([[0.98, 0.02, 0.  ]])
    """

    _LOSSES = _LINEAR_LOSSES
    _LOSSES_ELSEWHERE = {
        loss: f"OvASharedPiecewiseClassifier, or 'ova_{loss}' for plain one-vs-all"
        for loss in _SHARED_LOSSES
    }

    def __init__(
        self,
        loss: str = "multinomial",
        *,
        q: float = 0.7,
        weight_decay: float | None = None,
        l1_ratio: float = 0.0,
        group_lasso: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        feature_groups: Any = None,
        solver: str = "auto",
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
        warm_start: bool = False,
        learning_rate: float = 0.01,
        lr_halving_epochs: int = 5,
        batch_size: int = 64,
        device: str = "cpu",
        engine: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.q = q
        self.weight_decay = weight_decay
        self.l1_ratio = l1_ratio
        self.group_lasso = group_lasso
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.feature_groups = feature_groups
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.learning_rate = learning_rate
        self.lr_halving_epochs = lr_halving_epochs
        self.batch_size = batch_size
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose
