"""The L-BFGS estimate B of the Hessian itself, which a proximal step needs."""

import numpy as np
from numpy import ndarray

from ..._problem.linalg import cholesky, invert_lower
from .initial_hessian import InitialHessian

_MEMORY = 10
"""Twice as many pairs save a tenth of the steps, and make each one dearer."""
N_VECTORS = 7 * _MEMORY
"""How many vectors the history takes at most, with those of an update."""
_RIDGE = 1e-9
"""Steps can repeat each other, which makes their products singular."""
_N_SCALING = 3
"""The stiffest of so many last steps sets γ, so that few of the next overshoot."""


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
