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
    """A logistic model of a raw table, over learnt kernels, for the best accuracy.

    It blends the members of `AdditiveClassifierCV` with the multinomial loss and the
    shared hinge on the Nyström features of several kernels. Their scores can
    approximate any function of the columns. If the first two kernels do not help in
    cross-validation, the search stops and returns the additive model. X is a pandas or
    polars DataFrame, or an array. It needs no scaling, and may have text columns and
    missing values.

    The fitted model holds transformed training rows, as that of `SVC` does.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most training rows that a kernel takes as its centres. More are slower, and
        often more accurate. "auto" is 2,000. On larger tables with little noise it
        grows as the rows to the power 0.3, while the features fit in 2.5 GB.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of strings, and of a categorical or enum dtype, are always categories.
        A list of names or positions, or a boolean mask, adds others.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. The probabilities are then those of the
        reweighted classes.
    cv : int, splitter or iterable of splits, default=None
        As in `GridSearchCV`. None means five shuffled, stratified folds. Of those, a
        large table uses only as many as it needs, and unless a class is rare it trains
        each on at most 10,000 rows. The final model learns from all the rows.
    scoring : str or callable, default=None
        One score, as in `GridSearchCV`, which then chooses the blend. None means
        log-loss. `score` and `cv_results_` then give accuracy.
    device : str, default="cpu"
        The torch device that computes the metrics and the kernel features, such as
        "cuda". The fitted model is NumPy on any.
    n_jobs : int, default=None
        The folds to fit at once, on threads.
    random_state : int or RandomState, default=None
        Seeds the choice of the centres, and of the rows that a metric is learnt from.
        None means a fixed seed, so that fits repeat.
    verbose : int, default=0
        1 shows a progress bar over the members.

    Attributes
    ----------
    blend_weights_ : dict
        The weight of each member's log odds in the sum, by name, for those with any.
    cv_results_ : dict
        A row for each member and decay that was tried, as in `LinearClassifierCV`.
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
