"""Run a function on every fold, for both searches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ..._utils.callbacks import Cancellation
from ..inputs import Split
from .folds import Fold

T = TypeVar("T")
MakeFold = Callable[[Split, Cancellation], Fold]

_MAX_KEPT_FOLDS = 16
"""The number of folds that are cached. To save memory, others are rebuilt each time."""


class CrossValidator:
    """Holds the folds of a search, with their Gram matrices and warm starts.

    It is a context manager. On exit it frees the folds, and cancels any fit that an
    error or an interrupt has left running in a thread.
    """

    def __init__(
        self, make_fold: MakeFold, splits: Sequence[Split], n_jobs: int | None
    ) -> None:
        self.splits, self._make_fold = splits, make_fold
        self._n_jobs, self._cancellation = effective_n_jobs(n_jobs), Cancellation()
        self.kept: dict[int, Fold] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancellation.is_requested = True
        self.kept.clear()

    def new_fold(self, split: Split) -> Fold:
        return self._make_fold(split, self._cancellation)

    def fold(self, position: int) -> Fold:
        fold = self.kept.get(position) or self.new_fold(self.splits[position])
        if position < _MAX_KEPT_FOLDS:
            self.kept[position] = fold
        return fold

    def map(self, function: Callable[..., T], *by_fold: Iterable[Any]) -> Iterator[T]:
        """Yield `function(fold, ...)` for each fold, from threads that share them."""

        def job(position: int, *args: Any) -> T:
            return function(self.fold(position), *args)

        calls = zip(range(len(self.splits)), *by_fold, strict=True)
        return self._run(job, calls, "sharedmem")

    def map_once(self, function: Callable[[Fold], T], shares_X: bool) -> Iterator[T]:
        """Yield `function(fold)` for each fold, without caching the folds.

        Unless `shares_X` is true, a job may run in another process.
        """
        shared = function, self._make_fold, self._cancellation
        calls = ((*shared, split) for split in self.splits)
        return self._run(_on_new_fold, calls, "sharedmem" if shares_X else None)

    def _run(
        self, job: Callable[..., T], calls: Iterable[tuple], require: str | None
    ) -> Iterator[T]:
        if self._n_jobs == 1:  # joblib's bookkeeping takes as long as a small fit.
            return (job(*call) for call in calls)
        backend = get_active_backend(require=require)[0]
        return_as = "generator" if backend.supports_return_generator else "list"
        jobs = Parallel(self._n_jobs, require=require, return_as=return_as)
        return iter(jobs(delayed(job)(*call) for call in calls))


def _on_new_fold(
    function: Callable[[Fold], T],
    make_fold: MakeFold,
    cancellation: Cancellation,
    split: Split,
) -> T:
    return function(make_fold(split, cancellation))
