"""One call of `partial_fit`."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from ._input.features import is_memmap
from ._scattered import untouched_zeros
from ._training import Training

_MAX_EAGER_WIDTH, _MIN_EAGER_DENSITY = 1000, 0.25
"""Rows so narrow, or so full, can afford AdamW's steps over all the weights."""


class Streaming(Training):
    """Makes one pass of an incremental solver: lazily, if X is wide and sparse."""

    _is_lazy = False

    def fit_one_pass(self) -> Any:
        """The next model. A lazy one takes over the estimator's large arrays."""
        state = (self._resumes and self._template._adam_state) or {}
        columns = self.data.columns
        if columns is None:
            return self._pass(state)

        coef, moments = self._arrays_to_update(state.get("exp_avg_sq"), len(columns))
        rows = np.append(columns, -1)
        old_coef, old_moments = coef.T[columns], moments[rows]
        counts = {name: part for name, part in state.items() if np.ndim(part) == 0}
        narrow = self._pass(counts | {"exp_avg_sq": old_moments})
        model = self._with_all_columns(narrow, coef)
        model._adam_state = narrow._adam_state | {"exp_avg_sq": moments}
        try:
            coef.T[columns] = narrow.coef_.T
            moments[rows] = narrow._adam_state["exp_avg_sq"]
        except BaseException:  # An interrupt must not leave half a step behind.
            coef.T[columns], moments[rows] = old_coef, old_moments
            raise
        return model

    def _narrows(self, X: Any) -> bool:
        n_rows, width = X.shape
        self._is_lazy = (
            sparse.issparse(X)
            and width > _MAX_EAGER_WIDTH
            and X.nnz < _MIN_EAGER_DENSITY * n_rows * width
        )
        return self._is_lazy

    def _pass(self, state: dict[str, Any]) -> Any:
        template = self._template
        params = self.params | {"max_iter": 1, "lazy": self._is_lazy}
        with self._trained(template.weight_decay, params, state=state) as trained:
            history = getattr(template, "loss_curve_", ())
            return self._model(template.weight_decay, trained, history)

    def _arrays_to_update(
        self, moments: ndarray | None, n_columns: int
    ) -> tuple[ndarray, ndarray]:
        """The estimator's `coef_` and second moments, or arrays to replace them."""
        from ._capacity import check_capacity, refuse_if_out_of_memory

        coef = self._template.coef_ if self._resumes else None
        dtype, double = self.data.dtype, np.dtype(np.float64)
        width, n_scores = self._template.n_features_in_, self.data.n_scores
        if coef is None or moments is None:
            check_capacity(width, n_scores, n_copies=2)
        with refuse_if_out_of_memory(width, n_scores):
            if coef is None:
                coef = untouched_zeros((width, n_scores), dtype, n_columns).T
            if moments is None:
                moments = untouched_zeros((width + 1, n_scores), double, n_columns)
            return _writable(coef, dtype), _writable(moments, double)


def _writable(array: ndarray, dtype: np.dtype) -> ndarray:
    """`array`, or a copy if writing to it would fail, round, or change a file."""
    is_in_place = array.flags.writeable and not is_memmap(array)
    return array if is_in_place and array.dtype == dtype else np.array(array, dtype)
