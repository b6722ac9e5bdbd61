"""The L-BFGS estimate of the Hessian itself, which a proximal step needs."""

import numpy as np
from numpy import ndarray

from .metric import Metric

MEMORY = 10
_RIDGE = 1e-9
"""Steps can repeat each other."""


class Secants:
    """The compact form of Byrd, Nocedal and Schnabel (1994), started from γ M.

    With the latest steps S and their changes of gradient Y, scaled so that each pair
    has the product 1, L the strict lower triangle of S Yᵀ and A = γ S M + L Y, it is

        γ M + YᵀY - Aᵀ (γ S M Sᵀ + L Lᵀ)⁻¹ A.
    """

    def __init__(self, metric: Metric, steps: ndarray, changes: ndarray) -> None:
        self._metric, products = metric, np.einsum("ij,ij->i", steps, changes)
        scale = 1 / np.sqrt(products[products > 0, None])
        self.steps = steps[products > 0] * scale
        self.changes = changes[products > 0] * scale
        self._images = np.array([*map(metric, self.steps)]).reshape(self.steps.shape)
        self._factorise()

    def __call__(self, vector: ndarray) -> ndarray:
        """The product with a vector."""
        product = (self._signs * (self._factors @ vector)) @ self._factors
        product += self._gamma * self._metric(vector)
        return product

    @property
    def diagonal(self) -> ndarray:
        """Of γ M."""
        return self._gamma * self._metric.diagonal

    def update(self, step: ndarray, change: ndarray) -> None:
        product = step @ change
        if not product > 0:
            return
        step, change = step / np.sqrt(product), change / np.sqrt(product)
        self.steps = np.vstack([self.steps[1 - MEMORY :], step])
        self.changes = np.vstack([self.changes[1 - MEMORY :], change])
        self._images = np.vstack([self._images[1 - MEMORY :], self._metric(step)])
        self._factorise()

    def forget(self) -> None:
        self.steps = self.changes = self._images = self.steps[:0]
        self._factorise()

    def _factorise(self) -> None:
        steps, changes = self.steps, self.changes
        self._gamma, self._factors = 1.0, changes
        self._signs = np.repeat([1.0, -1.0], len(steps))
        if not len(steps):
            return
        inner = steps @ self._images.T
        self._gamma = 1 / inner.diagonal().min()
        lower = np.tril(steps @ changes.T, -1)
        core = self._gamma * inner + lower @ lower.T
        core.flat[:: len(core) + 1] *= 1 + _RIDGE
        try:
            inverse_root = np.linalg.inv(np.linalg.cholesky(core))
        except np.linalg.LinAlgError:
            return self.forget()
        removed = inverse_root @ (self._gamma * self._images + lower @ changes)
        self._factors = np.vstack([changes, removed])
