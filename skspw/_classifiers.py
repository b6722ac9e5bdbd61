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
        scikit-learn's 1 / C. It spares the intercept. None means 1.0, or less for a
        non-convex loss on small rows, such as those of text and embeddings.
        With `adamw` the same number is a far stronger decay: torch's decoupled one on
        a *mean* loss. That shrinks the intercept too, and None means 0.01.
    l1_ratio : float in [0, 1], default=0.0
        The penalty is `(1 - l1_ratio) / 2 · ‖coef_‖² + l1_ratio · Σ|coef_|`, as in
        `LogisticRegression`. Above 0 it sets weights to exactly zero, and needs the
        solver "auto" or "lbfgs".
    group_lasso : bool, default=False
        Whether `Σ|coef_|` gives way to the sum of the 2-norms of the columns of
        `coef_`, which drops a feature for all classes at once. It changes nothing with
        `l1_ratio=0`, or with two classes and no `feature_groups`.
    penalty_factor : array-like of shape (n_features,), dict or Series, default=None
        Multiplies each feature's whole penalty, L1 and L2. 0 leaves a feature
        unpenalised, like the intercept. The keys of a dict are column labels. Integer
        keys are positions, unless the column labels of X are numbers. A Series is
        matched by its index. A feature that is left out has the factor 1. "adamw"
        takes no factors. "dual" takes 0 and 1, and other factors if X is in memory.
    lower_bounds : float, array-like, dict, Series or DataFrame, default=None
        Lower bounds on `coef_`: one number, one for each feature, or an array of the
        shape of `coef_`. A dict or Series is matched to the features as for
        `penalty_factor`. Each of its values is a number, a list with one for each
        class, or a dict or Series by class label. A DataFrame has the classes as its
        index and the features as its columns. -inf means no bound. "adamw" takes no
        bounds. "dual" takes any, but only bounds of 0 together with a `penalty_factor`
        other than 0 or 1.
    upper_bounds : float, array-like, dict, Series or DataFrame, default=None
        Upper bounds on `coef_`, in the same forms. inf means no bound.
    feature_groups : array-like of shape (n_features,), dict or Series, default=None
        The group of each feature, matched as for `penalty_factor`. It needs
        `group_lasso=True`. The features of a group are kept or dropped together, and
        their norm is weighted by the square root of their number. They must share a
        `penalty_factor`. A feature whose group is None or is left out is a group of
        its own.
    solver : {"auto", "lbfgs", "dual", "adamw"}, default="auto"
        "lbfgs" minimises the objective, whatever the scale of the features. With an
        `l1_ratio` it takes proximal steps, on the weights in use.
        "dual" minimises it too, a few rows at a time, and is far faster on text and
        embeddings. It needs the CPU kernels, X in one process and a decay above 0, and
        hands over to "lbfgs" if it stalls. "auto" picks one of those two from the data
        and the parameters. "adamw" is the paper's recipe, on the weighted mean loss.
        It alone offers `partial_fit`, which takes steps of AdaGrad.
    fit_intercept : bool, default=True
        Whether the scores have a constant term.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" gives each class the same total.
    max_iter : int, default=None
        The limit on iterations over all stages; None means 5000.
        With `adamw`, the number of epochs; None means 50.
    tol : float, default=1e-5
        How close a fit gets. By default it ends within 0.1% of the optimum for a
        smooth convex loss and 1% for the others, or warns. Those are shares of the
        objective, or of what the weights take off it if that is less. They go with
        √tol, and faster for a smooth convex loss. `adamw` ignores it.
    warm_start : bool, default=False
        Whether `fit` starts from the last model.
    learning_rate : float, default=0.01
        The first rate of `adamw`. It scales the steps of `partial_fit` too.
    lr_halving_epochs : int, default=5
        The epochs after which `adamw` halves its rate.
    batch_size : int, default=64
        The rows in a step of `adamw`, and the most in one of `partial_fit`.
    device : str, default="cpu"
        The torch device that computes loss and gradient, such as "cuda", "cuda:1" or
        "mps". The model is NumPy on any. See the manual's page "GPUs".
    engine : {"auto", "torch"}, default="auto"
        "torch" differentiates the loss by autograd, and compiles nothing. "auto" adds
        compiled kernels on the CPU.
    random_state : int or RandomState, default=None
        Seeds the start and the shuffling of `adamw`. The others need no seed.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
        The weights of the linear scores g. Two classes have a single row. They are
        float32 if X was, unless that has too few digits to hold the model.
    intercept_ : ndarray of shape (n_classes,)
        Their constant terms. Two classes have a single one.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The width of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.
    weight_decay_ : float
        The decay that was used.
    solver_ : str
        The solver that ran. It stays "dual" after a fallback on L-BFGS, and is
        "lbfgs" with an `l1_ratio`.
    n_iter_ : int
        The iterations, or the epochs of `adamw`.
    loss_curve_ : list of float
        The value that the solver worked on in each of those. It can rise, and need not
        end at `objective_`. The user guide says why, under "Read the loss curve".
    objective_ : float
        The exact objective of the model. With `adamw`, the weighted mean loss."""


def _with_common_doc(cls: _Class) -> _Class:
    # Python 3.13 removes the indentation of docstrings, but not that of other strings.
    own, common = inspect.cleandoc(cls.__doc__ or ""), inspect.cleandoc(_COMMON_DOC)
    cls.__doc__ = own.replace("{common}", common)
    return cls


@_with_common_doc
class OvASharedPiecewiseClassifier(IncrementalClassifier):
    """A linear classifier trained one-vs-all over shared piecewise linear scores.

    With linear scores g and f_y = g_y - max over j ≠ y of g_j, `fit` minimises ::

        Σ_i s_i [φ(f_y_i) + Σ_{j ≠ y_i} φ(-f_j)] + weight_decay · penalty(coef_)

    where s_i is the sample weight times the class weight.

    Unlike one-vs-all over g, this recovers a linear model from its labels (Zhang and
    Agarwal, NeurIPS 2020). It is not convex, and can abandon classes under strong
    decay or heavy overlap. `decision_function` gives f. Two classes have one score z,
    and the loss φ(±z).

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge", "exponential"}, default="logistic"
        The margin loss φ(z): in that order `ln(1 + exp(-z))`, `max(0, 1 - z)`,
        `max(0, 1 - z)²` and `exp(-z)`. Only "logistic" has `predict_proba`, which is
        softmax(g), and an approximation. There is no squared loss: it is not monotone,
        so it would punish a wide lead.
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

    With linear scores g, which `decision_function` gives, `fit` minimises ::

        Σ_i s_i ψ(y_i, g(x_i)) + weight_decay · penalty(coef_)

    where s_i is the sample weight times the class weight. Two classes have one score
    z, and every ψ reduces to its margin loss φ(±z).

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

        Two have `predict_proba`: softmax(g) for "multinomial", and sigmoid(g),
        normalised, for "ova_logistic".
    q : float in (0, 1], default=0.7
        The exponent of "generalized_cross_entropy". Near 0 that is the multinomial
        loss; near 1 it gives up on outliers.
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
