"""`KernelClassifierCV`, a logistic model that adds kernel terms to an additive one."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from sklearn.utils import check_random_state

from .._search.inputs import Inputs
from .base import TableClassifier, check_size, many_knots

if TYPE_CHECKING:
    from .._search.strategy.tuning import Tuner

_MAX_FOLD_ROWS = 10_000


class KernelClassifierCV(TableClassifier):
    """A logistic model of a raw table with learnt kernels, for the best accuracy.

    The model is a weighted sum, or blend, of the log odds of several tuned models, its
    members. These are the additive models of `AdditiveClassifierCV`, and models with
    the multinomial and shared hinge losses on the Nyström features of three kernels.
    The kernel models can approximate any function of the columns. If the first two
    kernels do not help in cross-validation, the third is skipped and, with the default
    `scoring`, the result is the additive model.

    X is a pandas or polars DataFrame, or an array. It needs no scaling, and may have
    text columns and missing values. As with `SVC`, the fitted model stores transformed
    training rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The maximum number of training rows that a kernel uses as centres. Larger values
        are slower, and often more accurate. "auto" is 2,000. On larger tables with
        little noise, it grows as `n_samples ** 0.3`. It is capped so that the features
        fit in 2.5 GB.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, or with a categorical or enum dtype, are always categorical.
        A list of names or indices, or a boolean mask, marks further columns as such.
    class_weight : dict or "balanced", default=None
        Weights of the classes, which multiply the sample weights. The predicted
        probabilities then refer to the reweighted classes.
    cv : int, splitter or iterable of splits, default=None
        The cross-validation strategy, as in `GridSearchCV`. If None, five shuffled,
        stratified folds are made. A large table then uses only as many of them as it
        needs, and each trains on at most about 10,000 rows, unless few rows are outside
        the largest class. The final model is always fitted on all the rows.
    scoring : str or callable, default=None
        A single metric, as in `GridSearchCV`, which selects the blend. If None, the
        blend is selected by log-loss, and `score` and `cv_results_` report accuracy.
    device : str, default="cpu"
        The torch device, such as "cuda", on which the distance metrics and the kernel
        features are computed. The fitted model always consists of NumPy arrays.
    n_jobs : int, default=None
        The number of folds to fit in parallel, on threads.
    random_state : int or RandomState, default=None
        Controls the choice of the centres, and of the rows that the distance metric is
        learnt from. If None, a fixed seed is used, so fits are reproducible.
    verbose : int, default=0
        1 shows a progress bar over the members.

    Attributes
    ----------
    blend_weights_ : dict
        The non-zero weights of the members' log odds in the blend, by name.
    cv_results_ : dict
        One row for each member and weight decay tried, as in `LinearClassifierCV`.
    n_splits_ : int
        The number of folds.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> KernelClassifierCV().fit(X, y).predict([[0, 0], [1, 0]])
    array([1, 0])
    """

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: dict[Any, float] | str | None = None,
        cv: Any = None,
        scoring: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def to_linear_(self) -> NoReturn:
        """Raise a ValueError, as a kernel model has no linear export."""
        raise ValueError(
            "KernelClassifierCV has no linear export, as its scores are sums of "
            "kernels around training rows. Pickle it instead: it loads and predicts "
            "without torch. For an export, use AdditiveClassifierCV or "
            "LinearClassifierCV."
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_size("n_components", self.n_components, least=1)

    def _search(self, inputs: Inputs) -> "Tuner":
        from .training import AdditiveMembers, KernelMaker, TableSearch, kernel_members

        maker = KernelMaker.of(self, len(inputs.y), seed_of(self.random_state))
        table = self._fit_table(inputs.X, inputs.sample_weight, many_knots)
        search = TableSearch(self, inputs, table, self._with_function, _MAX_FOLD_ROWS)
        additive = AdditiveMembers(search, table.encoding, np.zeros(table.axis.size))
        search.optional = kernel_members(search, additive, maker)
        search.adopt([*additive.members, *search.optional])
        return search


def seed_of(random_state: Any) -> int:
    """Draw one seed for all the folds, which is fixed if `random_state` is None."""
    generator = check_random_state(0 if random_state is None else random_state)
    return int(generator.randint(2**31 - 1))
