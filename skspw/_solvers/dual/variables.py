"""The dual variables, with the weights and the dual objective that they imply."""

import numpy as np
from numpy import ndarray

from ..._engines.auto import fused_engine
from ..._engines.kernels.layout import ASCENT, DUALS, LABEL, OFFSET, WEIGHT
from ..._losses import SharedPiecewise
from ..._problem.memory import check_capacity
from ..._rows.base import Block
from ..certificate import allowance
from ..protocol import Task
from .bounds import BoundMultipliers
from .free_weights import FreeWeights

_CACHE_LINE = 64
"""The size of a cache line in bytes. An aligned row spans the fewest lines."""
_SUMMED_AT_ONCE = 2**13
"""The length of a partial sum of squares. A longer one loses precision in float32."""
_START_SMOOTHING = 0.05
"""The smoothing μ for the gradients of a warm start. A row at the kink of a hinge then
gets half the full derivative."""


def n_duals(task: Task) -> int:
    """Return the number of dual values stored per row; see `SharedPiecewiseStep`."""
    n_terms, n_leaders = _layout(task)
    return n_terms * task.problem.n_scores + n_leaders


def _layout(task: Task) -> tuple[int, int]:
    """Return how many vectors of dual variables a row has, and how many leaders."""
    return (4, 2) if isinstance(task.loss, SharedPiecewise) else (1, 0)


class RowStates:
    """The kernel's state for some rows of X, initially all zero.

    Attributes
    ----------
    states : ndarray of shape (n_rows, n_columns)
        Each row's state, with the columns given in `kernels.layout`, and padding.
    values : ndarray of shape (n_rows, n_terms, n_slots)
        A view of the dual variables. A shared loss has their sum and three terms.
    leaders : ndarray of shape (n_rows, 2) or (n_rows, 0)
        A view of the two leading classes of a shared loss, each minus the label.
    classes : ndarray of shape (n_rows, n_slots) or None
        The class in each slot, or -1. None means that there is a slot for each class.
    """

    def __init__(
        self,
        block: Block,
        dtype: np.dtype,
        layout: tuple[int, int],
        n_slots: int,
        classes: ndarray | None = None,
    ) -> None:
        (n_terms, n_leaders), n_rows = layout, len(block.index)
        self.block, self.classes, self._layout = block, classes, layout
        self.sample_weight = block.sample_weight[block.index]
        end = DUALS + n_terms * n_slots
        self.states = _zeros(n_rows, end + n_leaders, dtype, is_padded=True)
        self.values = self.states[:, DUALS:end].reshape(n_rows, n_terms, n_slots)
        self.leaders = self.states[:, end : end + n_leaders]

    def zeros_like(
        self, positions: ndarray, n_slots: int, classes: ndarray | None = None
    ) -> "RowStates":
        """Return states of zeros for the rows at `positions`."""
        block = self.block.take(self.block.index[positions])
        return RowStates(block, self.states.dtype, self._layout, n_slots, classes)

    def total(self, column: int) -> float:
        """Return the sample-weighted sum of a column of the states."""
        return float(self.sample_weight @ self.states[:, column])

    def ascents(self) -> ndarray:
        """Return the rise of D that each row's last step predicted."""
        return self.sample_weight * self.states[:, ASCENT]


class DualVariables:
    """The dual variables a, and a `coef` with W(a) = -Σ s_i x_i a_iᵀ / λ and b.

    Bounds add their `multipliers` to W. Dense rows are centred. `residual` is -Σ s_i
    a_i / λ, which is zero when the intercept's constraint holds. Each row also keeps
    its *offset*, -loss*(a_i), so that offset + a_i · scores is a linear lower bound (a
    minorant) of its loss.
    """

    def __init__(self, task: Task, dtype: np.dtype, mean_squared_norm: float) -> None:
        problem, block = task.problem, task.problem.block
        self._task, self._mean_squared_norm = task, mean_squared_norm
        self.decay = task.penalty.weight_decay
        self.center = np.empty(0) if problem.rows.is_sparse else problem.stats.center

        shape = len(block.index), DUALS + n_duals(task)
        height, n_scores = problem.rows.n_features + 1, problem.n_scores
        # Momentum keeps two more copies of the weights, and three of the states.
        n_copies = 5 + 4 * shape[0] * shape[1] / (height * n_scores)
        check_capacity(height - 1, n_scores, n_copies)
        self.rows = RowStates(block, dtype, _layout(task), n_scores)
        self.states, self.sample_weight = self.rows.states, self.rows.sample_weight
        self.states[:, LABEL] = block.labels[block.index]
        self.states[:, WEIGHT] = self.sample_weight / self.decay
        is_padded = (
            problem.rows.is_sparse
            and 2 * n_scores * dtype.itemsize >= fused_engine().vector_bytes
        )
        self.padded_coef = _zeros(height, n_scores, dtype, is_padded)
        self._values = self.states[:, DUALS : shape[1]]
        self.coef = self.padded_coef[:, :n_scores]
        self.residual = np.zeros(n_scores)
        self.penalty = 0.0
        self.free = FreeWeights(task, self.coef)
        self.multipliers = BoundMultipliers(task.penalty.rules.bounds, self.coef)

    def total(self, values: ndarray) -> float:
        """Return the sample-weighted sum of one value per row."""
        return float(self.sample_weight @ values)

    def update_penalty(self) -> None:
        flat, free = self.padded_coef[:-1].reshape(-1), self.free.weights
        self.coef[self.free.features] = 0  # Their squares could swamp the others.
        n_whole = len(flat) - len(flat) % _SUMMED_AT_ONCE
        pieces, rest = flat[:n_whole].reshape(-1, 1, _SUMMED_AT_ONCE), flat[n_whole:]
        squares = (pieces @ pieces.swapaxes(1, 2)).sum(dtype=np.float64) + rest @ rest
        self.coef[self.free.features] = free
        self.penalty = self.decay / 2 * float(squares)

    def linear_part(self) -> float:
        """Sum the rows' minorants, with the penalised weights set to zero."""
        return self.rows.total(OFFSET) - self.constraint_terms()

    def constraint_terms(self) -> float:
        """Sum the products of each constraint's residual with its multiplier."""
        products = self.residual @ self.coef[-1]
        products += np.vdot(self.free.residual, self.free.weights)
        return self.decay * float(products - self.multipliers.linear_part)

    def lower_bound(self) -> float:
        """Return D, minus the allowance for constraints that are not yet met."""
        return self.linear_part() - self.penalty - self.allowance()

    def allowance(self) -> float:
        """Bound how far a change of the unpenalised weights can lower the minorants."""
        free = self.free.allowance(self.residual, self._mean_squared_norm)
        return self.intercept_term() + self.decay * free

    def intercept_term(self) -> float:
        """Bound how far a change of the intercept can lower the sum of the minorants.

        The intercept is assumed to move by at most what offsets the effect of W on a
        row's score, plus about one margin. A sweep can throw it far off, so it may also
        move all the way back to zero.
        """
        if not self._task.problem.fit_intercept:
            return 0.0
        radii = np.maximum(1, -np.sign(self.residual) * self.coef[-1])
        return self.decay * allowance(
            abs(self.residual), radii, self._mean_squared_norm
        )

    def fraction_on_kinks(self) -> float:
        """Return the fraction of rows that have a free dual variable, 0 < α < C."""
        return float((abs(self._values - self._values.round()) > 1e-3).any(1).mean())

    def to_model(self, coef: ndarray, factor: float = 1.0) -> ndarray:
        """Convert `factor` times `self.coef`, or a copy of it, to a model's coef."""
        problem, bounds = self._task.problem, self._task.penalty.rules.bounds
        if not problem.rows.is_sparse:
            return problem.to_coef(factor * coef, bounds=bounds)
        if bounds:
            return bounds.rounded(factor * coef, problem.model_dtype)
        return np.multiply(coef, factor, dtype=problem.model_dtype, order="C")

    def rounded(self, coef: ndarray) -> ndarray:
        """Round a model's coef to the precision that a fit would give it."""
        return self.to_model(self._for_engine(coef))

    def evaluate(self, coef: ndarray) -> tuple[float, float, ndarray]:
        """Compute a model's exact objective, its penalty, and its centred intercept."""
        problem, loss, point = (
            self._task.problem,
            self._task.loss,
            self._for_engine(coef),
        )
        (value,) = problem.rows.sum(problem.engine.loss, loss, point, self.center)
        penalty = self._task.penalty.value(np.asarray(point[:-1], np.float64))
        return value + penalty, penalty, point[-1]

    def clear(self) -> None:
        self.states[:, OFFSET] = self._values[:] = self.multipliers.values[:] = 0
        self.coef[:] = self.residual[:] = self.free.anchor[:] = 0
        self.multipliers.update()
        self.update_penalty()

    def begin_other_terms(self) -> None:
        """Assign the dual variables so far to the first term of a shared loss."""
        values = self.rows.values
        values[:, 1], values[:, 2:] = values[:, 0], 0

    def state(self) -> dict[str, ndarray]:
        return {
            "offsets": self.states[:, OFFSET],
            "duals": self._values,
            "coef": self.coef,
            "residual": self.residual,
            "anchor": self.free.anchor,
            "multipliers": self.multipliers.values,
            "decay": np.array(self.decay),
        }

    def resume(self, state: dict[str, ndarray]) -> None:
        """Resume from the `state` of another decay, scaled down if that raises D."""
        ratio = float(state["decay"]) / self.decay
        self.states[:, OFFSET] = state["offsets"]
        self._values[:] = state["duals"]
        self.coef[:] = state["coef"]
        self.residual[:] = state["residual"]
        self.free.anchor[:] = state["anchor"]
        self.multipliers.values[:] = state["multipliers"]
        self._scale_sums(ratio)
        self.update_penalty()
        self._shrink(np.divide(self.total(self.states[:, OFFSET]), 2 * self.penalty))

    def start_from(self, coef: ndarray, bias_squared: float) -> None:
        """Start from a model's loss gradients, scaled so that W(a) best matches its W.

        The offsets are not valid until each row has taken a step.
        """
        problem, point = self._task.problem, self._for_engine(coef)
        at = self._task.loss.smoothed(_START_SMOOTHING), point, self.center
        score_grad = problem.engine.score_grad(problem.block, *at)
        gradient = problem.rows.sum(problem.engine.loss_and_gradient, *at)[1]
        implied, start = gradient / -self.decay, point
        self._values[:] = (score_grad / self.sample_weight).T
        self.coef[:-1], self.coef[-1] = implied[:-1], start[-1]
        self.residual[:] = implied[-1]
        self.free.set(start[self.free.features], implied[self.free.features])
        implied[self.free.features] = 0
        likeness = np.vdot(implied[:-1], start[:-1]) / np.vdot(
            implied[:-1], implied[:-1]
        )
        # The first sweep moves the intercept by this, which should be within a margin.
        jump = bias_squared * np.abs(self.residual).max()
        self._shrink(np.minimum(likeness, 1 / jump))

    def _shrink(self, factor: float) -> None:
        """Scale the dual variables down. They stay feasible, as no loss is negative."""
        if not factor > 0:
            self.clear()
        elif factor < 1:
            self._values *= float(factor)
            self.states[:, OFFSET] *= float(factor)
            self._scale_sums(float(factor))
        self.multipliers.update()
        self.update_penalty()

    def _scale_sums(self, factor: float) -> None:
        """Scale every quantity that is a sum of the dual variables divided by λ."""
        weights, residual = self.free.weights, self.free.residual
        for part in (self.coef[:-1], self.residual, self.multipliers.values):
            part *= factor
        self.free.set(weights, factor * residual)

    def _for_engine(self, coef: ndarray) -> ndarray:
        """Convert a model's coef to the dtype and centring that the engine expects."""
        problem = self._task.problem
        point = coef if problem.rows.is_sparse else problem.to_point(coef)
        return np.asarray(point, problem.rows.dtype, order="C")


def _zeros(height: int, width: int, dtype: np.dtype, is_padded: bool) -> ndarray:
    """Return aligned zeros, with rows padded to whole SIMD vectors if `is_padded`."""
    if is_padded:
        width += -width % (fused_engine().vector_bytes // dtype.itemsize)
    flat = np.zeros(height * width + _CACHE_LINE, dtype)
    skip = -flat.ctypes.data % _CACHE_LINE // dtype.itemsize
    return flat[skip : skip + height * width].reshape(height, width)
