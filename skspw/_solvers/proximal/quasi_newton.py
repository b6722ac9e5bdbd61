"""The L-BFGS estimate B of the Hessian itself, which a proximal step needs."""

import numpy as np
from numpy import ndarray
from scipy import sparse

from ..._losses import Loss
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.gram import CURVATURE
from ..._problem.linalg import cholesky, invert_lower
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from .working_set import WorkingSet

_DAMPING = 0.1
"""The share of a class's mean curvature that covers the rows which are level now."""
_N_SAMPLED = 2048
"""Dense rows all have a part in each column, so this many show its curvature."""
_MEMORY = 10
"""Twice as many pairs save a tenth of the steps, and make each one dearer."""
N_VECTORS = 7 * _MEMORY
"""How many vectors the history takes at most, with those of an update."""
_RIDGE = 1e-9
"""Steps can repeat each other, which makes their products singular."""
_N_SCALING = 3
"""The stiffest of so many last steps sets γ, so that few of the next overshoot."""


class InitialHessian:
    """B₀, from each weight's measured curvature and the features' correlations."""

    def __init__(self, working_set: WorkingSet, loss: Loss, vector: ndarray) -> None:
        full, n = working_set.full, working_set.n_coef
        self.diagonal = _curvatures(working_set, loss, vector)
        features, classes = np.divmod(working_set.positions[:n], full.n_scores)
        columns, places = np.unique(features, return_inverse=True)
        self._correlate = full.gram.correlations(columns)
        self._places = places * full.n_scores + classes
        self._roots = np.sqrt(self.diagonal[:n])
        self._buffer = np.zeros((len(columns), full.n_scores))

    def __call__(self, vector: ndarray) -> ndarray:
        """Multiply a vector by B₀."""
        product, n = self.diagonal * vector, len(self._roots)
        if self._correlate is not None:
            self._buffer.ravel()[self._places] = self._roots * vector[:n]
            product[:n] = self._roots * self._correlate(self._buffer).take(self._places)
        return product


class LbfgsHessian:
    """The compact form of Byrd, Nocedal and Schnabel (1994), from γ M with M = B₀.

    Take the latest steps S and their changes of gradient Y, a pair to a row, scaled so
    that each pair has the product 1. With L the strict lower triangle of S Yᵀ and
    A = γ S M + L Y, the estimate is

        γ M + YᵀY - Aᵀ (γ S M Sᵀ + L Lᵀ)⁻¹ A.
    """

    def __init__(self, state: dict[str, ndarray] | None) -> None:
        state = state or {}
        self._positions = state.get("positions", np.zeros(0, np.intp))
        self._steps, self._changes = state.get("pairs", np.zeros((2, 0, 0)))

    def __len__(self) -> int:
        return len(self._steps)

    def __call__(self, vector: ndarray) -> ndarray:
        """Multiply a vector by B."""
        product = (self._signs * (self._factors @ vector)) @ self._factors
        product += self._gamma * self._initial(vector)
        return product

    def diagonal(self) -> ndarray:
        """Give the diagonal of γ B₀."""
        return self._gamma * self._initial.diagonal

    def state(self) -> dict[str, ndarray]:
        pairs = np.stack([self._steps, self._changes])
        return {"positions": self._positions, "pairs": pairs}

    def move_to(self, positions: ndarray, initial: InitialHessian) -> None:
        """Turn to another working set. The pairs keep their part in what stays."""
        _, old, new = np.intersect1d(self._positions, positions, True, True)
        pairs = np.zeros((2, len(self), len(positions)))
        pairs[0][:, new], pairs[1][:, new] = self._steps[:, old], self._changes[:, old]
        products = np.einsum("ij,ij->i", *pairs)
        is_kept = products > 0
        self._steps, self._changes = pairs[:, is_kept] / np.sqrt(
            products[is_kept, None]
        )
        self._images = np.reshape([*map(initial, self._steps)], self._steps.shape)
        self._positions, self._initial = positions, initial
        self._factorise()

    def update(self, step: ndarray, change: ndarray) -> None:
        product = step @ change
        if not product > 0:
            return
        step, change = step / np.sqrt(product), change / np.sqrt(product)
        self._steps = np.vstack([self._steps[1 - _MEMORY :], step])
        self._changes = np.vstack([self._changes[1 - _MEMORY :], change])
        self._images = np.vstack([self._images[1 - _MEMORY :], self._initial(step)])
        self._factorise()

    def forget(self) -> None:
        self._steps = self._changes = self._images = self._steps[:0]
        self._factorise()

    def _factorise(self) -> None:
        steps, changes = self._steps, self._changes
        self._gamma, self._factors = 1.0, changes
        self._signs = np.repeat([1.0, -1.0], len(self))
        if not len(self):
            return
        inner = steps @ self._images.T
        self._gamma = 1 / inner.diagonal()[-_N_SCALING:].min()
        lower = np.tril(steps @ changes.T, -1)
        core = self._gamma * inner + lower @ lower.T
        inverse_root = invert_lower(cholesky(core, _RIDGE))
        removed = inverse_root @ (self._gamma * self._images + lower @ changes)
        self._factors = np.vstack([changes, removed])


def _curvatures(working_set: WorkingSet, loss: Loss, vector: ndarray) -> ndarray:
    problem = working_set.problem
    rows, stats = problem.rows, problem.stats
    derivatives = problem.derivatives(loss, working_set.to_local_point(vector))
    stride = 1 if rows.is_sparse else max(1, rows.n_rows // _N_SAMPLED)
    sums, weight = rows.sum(_column_curvatures, derivatives, stats.center, stride)
    features, classes = np.divmod(working_set.local_positions, problem.n_scores)
    typical = sums[-1] / weight
    # A class can have no row on its margin now, and meet one at the next step.
    typical = np.maximum(typical, _DAMPING * typical.mean() or CURVATURE)
    # The weight of a constant column is pinned, so any curvature will do for it.
    scatter = np.append(np.where(stats.scatter, stats.scatter, 1), stats.total_weight)
    measured = sums[features, classes].clip(0) * (stats.total_weight / weight)
    return measured + _DAMPING * typical[classes] * scatter[features]


def _column_curvatures(
    block: Block, derivatives: ScoreDerivatives, center: ndarray, stride: int
) -> tuple[ndarray, float]:
    """Sum h_ik (x_ij - center_j)², then h_ik, and the weight of the rows read."""
    block = block.take(block.index[::stride])
    sums = np.zeros((len(center) + 1, derivatives.n_scores))
    for rows in block.chunks(derivatives.n_scores, 2 * CHUNK_VALUES):
        curvatures = np.ascontiguousarray(derivatives.curvatures(block, rows).T)
        totals = curvatures.sum(0)
        sums[-1] += totals
        if sparse.issparse(block.X):
            X = block.X[rows].astype(np.float64, copy=False)
            X.data *= X.data - 2 * center[X.indices]
            sums[:-1] += X.T @ curvatures + np.outer(center**2, totals)
        else:
            X = block.read(rows, center.dtype)
            X -= center
            sums[:-1] += np.square(X, out=X).T @ curvatures.astype(X.dtype)
    return sums, float(block.sample_weight[block.index].sum())
