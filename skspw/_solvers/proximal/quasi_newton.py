"""Proximal L-BFGS: the estimate B of the Hessian, and the subproblem that uses it."""

import numpy as np
from numpy import ndarray

from ..._problem.linalg import cholesky, invert_lower
from ..curvature import Curvature
from .terms import Evaluation, Terms

_MEMORY = 10
"""The number of pairs in the history, and SpaRSA's window of past values. Twice as many
pairs save a tenth of the steps, but make each more expensive."""
N_VECTORS = 7 * _MEMORY
"""The peak memory use of the history during an update, in vectors."""
_RIDGE = 1e-9
"""The relative ridge on the products of the steps, which repeated steps make
singular."""
_N_SCALING = 3
"""The number of recent steps that set γ. The one with the highest curvature is used, so
that few of the next steps overshoot."""
_MAX_INNER_STEPS, _INNER_TOLERANCE = 30, 0.03
"""The step limit and relative tolerance of the subproblem. B is only an estimate, so a
more accurate solution saves no passes."""


class LbfgsHessian:
    """The L-BFGS Hessian in compact form (Byrd, Nocedal and Schnabel, 1994).

    The initial estimate is γ M, with M = B₀. The rows of S and Y are the latest steps
    and their changes of gradient, scaled so that each pair has an inner product of 1.
    With L the strict lower triangle of S Yᵀ and A = γ S M + L Y, the estimate is

        γ M + YᵀY - Aᵀ (γ S M Sᵀ + L Lᵀ)⁻¹ A.
    """

    def __init__(self, state: dict[str, ndarray] | None) -> None:
        state, self.n_inner_steps = state or {}, 0
        self._positions = state.get("positions", np.zeros(0, np.intp))
        self._steps, self._changes = state.get("pairs", np.zeros((2, 0, 0)))

    def __len__(self) -> int:
        return len(self._steps)

    def __call__(self, vector: ndarray) -> ndarray:
        """Multiply a vector by B."""
        product = (self._signs * (self._factors @ vector)) @ self._factors
        product += self._gamma * self._initial.matvec(vector)
        return product

    def solve_subproblem(self, start: Evaluation, terms: Terms, n_tied: int) -> ndarray:
        """Return a vector near the minimum of the quadratic model plus the penalty.

        This is SpaRSA (Wright, Nowak and Figueiredo, 2009): non-monotone proximal
        gradient steps with Barzilai-Borwein lengths. Each run of `n_tied` consecutive
        weights shares a step length, which keeps a group's prox simple.
        """
        diagonal, n = self._gamma * self._initial.diagonal, len(terms)
        if n_tied > 1:
            diagonal[:n] = diagonal[:n].reshape(-1, n_tied).mean(1).repeat(n_tied)
        (vector, value, loss, gradient), rates = start, 1 / diagonal
        best, values, length, enough = vector, [value], 1.0, 0.0
        for _ in range(_MAX_INNER_STEPS):
            self.n_inner_steps += 1
            trial = vector - length * rates * gradient
            trial[:n] = terms.prox(trial[:n], length * rates[:n])
            step = trial - vector
            change = self(step)
            curvature, size = step @ change, step @ (diagonal * step)
            if not curvature > 0:
                break
            trial_loss = loss + gradient @ step + curvature / 2
            value = trial_loss + terms.value(trial)
            residual, length = size / length**2, size / curvature
            if not value < max(values[-_MEMORY:]):
                continue
            enough = enough or _INNER_TOLERANCE * residual
            if value < min(values):
                best = trial
                if residual < enough:
                    break
            vector, loss, gradient = trial, trial_loss, gradient + change
            values.append(value)
        return best

    def state(self) -> dict[str, ndarray]:
        pairs = np.stack([self._steps, self._changes])
        return {"positions": self._positions, "pairs": pairs}

    def move_to(self, positions: ndarray, initial: Curvature) -> None:
        """Switch to another working set, keeping the pairs' entries common to both."""
        _, old, new = np.intersect1d(self._positions, positions, True, True)
        pairs = np.zeros((2, len(self), len(positions)))
        pairs[0][:, new], pairs[1][:, new] = self._steps[:, old], self._changes[:, old]
        products = np.einsum("ij,ij->i", *pairs)
        is_kept = products > 0
        self._steps, self._changes = pairs[:, is_kept] / np.sqrt(
            products[is_kept, None]
        )
        self._images = np.reshape(
            [*map(initial.matvec, self._steps)], self._steps.shape
        )
        self._positions, self._initial = positions, initial
        self._factorise()

    def update(self, step: ndarray, change: ndarray) -> None:
        product = step @ change
        if not product > 0:
            return
        step, change = step / np.sqrt(product), change / np.sqrt(product)
        self._steps = np.vstack([self._steps[1 - _MEMORY :], step])
        self._changes = np.vstack([self._changes[1 - _MEMORY :], change])
        self._images = np.vstack(
            [self._images[1 - _MEMORY :], self._initial.matvec(step)]
        )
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
