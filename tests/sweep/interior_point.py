"""Mehrotra's predictor and corrector, for a margin problem with a hinge.

It minimises Σ weights · ξ^power + penalty, with one ξ for each group of a row, subject
to `room` = ξ + margin - 1 ≥ 0 and ξ ≥ 0. Their multipliers are α and β.
"""

from typing import NamedTuple

import numpy as np

from .objective import PHIS

POWERS = {"hinge": 1, "squared_hinge": 2}


class State(NamedTuple):
    """All but the point stay positive."""

    point: np.ndarray
    room: np.ndarray
    xi: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray

    def complementarity(self):
        return np.vdot(self.room, self.alpha) + np.vdot(self.xi, self.beta)

    def advance(self, step, share):
        """By the whole step, or by this share of the way to the boundary."""
        pairs = list(zip(self, step, strict=True))
        fastest_fall = max((-change / value).max() for value, change in pairs[1:])
        length = share / max(share, fastest_fall)
        return State(*(value + length * change for value, change in pairs))


def interior_point(problem, tol=1e-7, max_iter=200):
    """The minimiser and its duality gap."""
    state = central_start(problem)
    n_constraints = state.room.size + state.xi.size
    best, least, bound = state.point, np.inf, 0.0
    for _ in range(max_iter):
        value = primal_value(problem, state.point)
        if value < least:
            best, least = state.point, value
        remaining = state.complementarity()
        if remaining < 1e-3 * least:
            bound = max(bound, dual_value(problem, state))
        if least - bound <= tol * least or remaining < 1e-13 * least:
            break
        step_towards = linearise(problem, state)
        guess = step_towards(0, 0)
        centring = (state.advance(guess, 1).complementarity() / remaining) ** 3
        target = centring * remaining / n_constraints
        step = step_towards(
            target - guess.room * guess.alpha, target - guess.xi * guess.beta
        )
        state = state.advance(step, 0.99)
    return best, least - bound


def central_start(problem):
    room = np.ones(problem.contrasts.shape[:2])
    sizes = problem.by_group(np.add, room)
    xi, heaviest = np.full_like(sizes, 2), problem.weights.max()
    alpha = heaviest / (2 * sizes[:, problem.groups])
    return State(problem.origin(), room, xi, alpha, heaviest / xi)


def primal_value(problem, point):
    least = problem.by_group(np.minimum, problem.margins(point))
    return (problem.weights * PHIS[problem.phi](least)).sum() + problem.penalty(point)


def dual_value(problem, state):
    point, alpha = state.point, state.alpha
    totals = problem.by_group(np.add, alpha)
    if problem.phi == "hinge":
        alpha = alpha * np.minimum(1, problem.weights / totals)[:, problem.groups]
        conjugate = 0
    else:
        conjugate = (totals**2 / (4 * problem.weights)).sum()
    violations = 1 - problem.margins(point)
    lagrangian = problem.penalty(point) + np.vdot(alpha, violations) - conjugate
    gradient = problem.decays * point - problem.pull_back(alpha)
    return lagrangian - problem.gap_from(gradient, point)


def linearise(problem, state):
    """Newton's step as a function of the targets for room · α and ξ · β."""
    point, room, xi, alpha, beta = state
    groups, power = problem.groups, POWERS[problem.phi]
    slope = power * problem.weights * xi ** (power - 1)
    room_error = xi[:, groups] + problem.margins(point) - 1 - room

    # Eliminating all but the point leaves each row a curvature in its margins.
    stiffness = alpha / room
    own = beta / xi + power * (power - 1) * problem.weights
    curvature, pivots = problem.without_slacks(stiffness, own)
    solve = problem.inverse_hessian(curvature)

    def step_towards(room_target, xi_target):
        pull = room_target / room - stiffness * room_error
        d_xi = (problem.by_group(np.add, pull) + xi_target / xi - slope) / pivots
        new_alpha = pull - stiffness * d_xi[:, groups]
        d_point = solve(problem.pull_back(new_alpha) - problem.decays * point)
        d_margins = problem.margins(d_point)
        new_alpha -= np.einsum("imn,in->im", curvature, d_margins)
        d_xi -= problem.by_group(np.add, stiffness * d_margins) / pivots
        d_room = d_xi[:, groups] + d_margins + room_error
        new_beta = (xi_target - beta * d_xi) / xi
        return State(d_point, d_room, d_xi, new_alpha - alpha, new_beta - beta)

    return step_towards
