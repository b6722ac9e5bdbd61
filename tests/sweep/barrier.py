"""A barrier method, for a margin problem with an L1 part, factors or bounds.

Each norm in the penalty gets a variable t ≥ norm, and each hinge a variable ξ, with a
logarithmic barrier of weight μ. Those are minimised out, which leaves a smooth function
of the point. At its minimum the duality gap is μ times the number of constraints.
The barrier of a bound levels off, or it would drive a free weight to infinity.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from .interior_point import POWERS
from .margins import MarginProblem, damped_cholesky
from .newton import derivatives, line_search, soft_minimum
from .objective import PHIS

SHRINKING = 0.1
SIDES = np.array([1, -1])[:, None, None]


@dataclass(frozen=True)
class Barrier:
    problem: MarginProblem
    l1: np.ndarray  # (groups,)
    labels: np.ndarray  # The group of each entry in the leading rows of a point.
    bounds: np.ndarray  # (2, *labels.shape)
    # Whether a smooth φ is of a group's least margin, not of a soft minimum.
    is_hard: bool = False

    def weights(self, point):
        return point[: len(self.labels)]

    def norms(self, point):
        return np.sqrt(
            np.bincount(self.labels.ravel(), self.weights(point).ravel() ** 2)
        )

    def rooms(self, point):
        return SIDES * (self.weights(point) - self.bounds)

    @cached_property
    def units(self):
        """The weight that moves a score by about 1."""
        sizes = abs(self.problem.Z[:, : len(self.labels)]).max(0)
        return 1 / np.where(sizes > 0, sizes, 1)[:, None]

    @cached_property
    def pairs(self):
        """Of entries that share a group."""
        return np.nonzero(np.equal.outer(self.labels.ravel(), self.labels.ravel()))

    def inside(self, point):
        (lower, upper), point = self.bounds, point.copy()
        margin, weights = (
            np.minimum(upper - lower, self.units) / 1000,
            self.weights(point),
        )
        is_out = (self.rooms(point) <= 0).any(0)
        weights[is_out] = weights.clip(lower + margin, upper - margin)[is_out]
        return point

    def n_constraints(self):
        problem = self.problem
        n_rows, n_margins, _ = problem.contrasts.shape
        of_hinges = n_rows * (n_margins + problem.groups[-1] + 1)
        n_bounds = np.isfinite(self.bounds).sum()
        return 2 * len(self.l1) + n_bounds + of_hinges * self.is_hinge

    @property
    def is_hinge(self):
        return self.problem.phi in POWERS

    def value(self, point, mu, temperature):
        """With μ = 0, the true one."""
        problem, norms = self.problem, self.norms(point)
        if not ((rooms := self.rooms(point)) > 0).all():
            return np.inf
        roots = np.hypot(mu, self.l1 * norms)
        total = problem.penalty(point) + roots.sum()
        if mu:
            total -= mu * np.log1p(roots / mu).sum()
            total += mu * np.log1p(self.units / rooms).sum()
        if self.is_hinge and mu:
            xi, room = slacks(problem, point, mu)
            total += (problem.weights * xi ** POWERS[problem.phi]).sum()
            return total - mu * (np.log(xi).sum() + np.log(room).sum())
        if self.is_hinge:
            least = problem.by_group(np.minimum, problem.margins(point))
        else:
            least, _ = soft_minimum(problem, point, temperature)
        with np.errstate(over="ignore"):
            return total + (problem.weights * PHIS[problem.phi](least)).sum()

    def newton_step(self, point, mu, temperature):
        """The step, and its decrement."""
        problem = self.problem
        if self.is_hinge:
            gradient, curvature = hinge_derivatives(problem, point, mu)
        else:
            gradient, curvature = derivatives(problem, point, temperature)
        l1, rooms = self.l1[self.labels], self.rooms(point)
        pulls = l1 * self.weights(point)
        roots = np.hypot(mu, self.l1 * self.norms(point))[self.labels]
        near, far = 1 / rooms, 1 / (rooms + self.units)
        self.weights(gradient)[:] += l1 * pulls / (mu + roots)
        self.weights(gradient)[:] -= mu * (SIDES * (near - far)).sum(0)
        stiffness = l1**2 / (mu + roots)

        hessian = problem.hessian(curvature)
        # The Hessian has the scores outermost.
        at = self.weights(np.arange(point.size).reshape(point.shape[::-1]).T).ravel()
        hessian[at, at] += (stiffness + mu * (near**2 - far**2).sum(0)).ravel()
        i, j = self.pairs
        left, right = (
            (stiffness * pulls / roots).ravel(),
            (pulls / (mu + roots)).ravel(),
        )
        hessian[at[i], at[j]] -= left[i] * right[j]
        solved = cho_solve(damped_cholesky(hessian), gradient.T.ravel())
        step = -solved.reshape(point.shape[::-1]).T
        return step, -np.vdot(gradient, step)


def follow_central_path(barrier, point, tol=1e-6, first_gap=1.0):
    """The minimiser and its duality gap, which is infinite if no centre was found."""
    point = barrier.inside(point)
    count, gap, last = barrier.n_constraints(), np.inf, None
    mu = first_gap * barrier.value(point, 0, 1e-3 if barrier.is_hard else 1) / count
    share = first_gap
    for _ in range(40 if mu > 1e-200 else 0):  # A tangent bound can be all but zero.
        temperature = np.clip(share, 1e-3, 0.1) if barrier.is_hard else 1.0
        starts = (
            [point] if last is None else [point, point + SHRINKING * (point - last)]
        )
        start = min(starts, key=lambda p: barrier.value(p, mu, temperature))
        last = point
        point, decrement = centre(barrier, start, mu, temperature)
        value = barrier.value(point, 0, temperature)
        if decrement <= mu:
            gap = 2 * count * mu
        share = count * mu / value
        if 2 * share <= tol:
            break
        mu *= SHRINKING
    return point, gap


def centre(barrier, point, mu, temperature, max_iter=60):
    def value_at(point):
        return barrier.value(point, mu, temperature)

    value = value_at(point)
    for _ in range(max_iter):
        step, decrement = barrier.newton_step(point, mu, temperature)
        length, lower = line_search(value_at, point, step, value)
        if not lower < value:
            break
        point, value = point + length * step, lower
        if decrement <= 0.1 * mu and length <= 1:
            break
    return point, decrement


def slacks(problem, point, mu):
    """The best ξ of each group, and the room ξ + margin - 1 of each margin."""
    violations, weights = 1 - problem.margins(point), problem.weights
    worst = np.maximum(0, problem.by_group(np.maximum, violations))
    behind, power = worst[:, problem.groups] - violations, POWERS[problem.phi]
    # Newton's method rises to the root from where the worst constraint alone puts it.
    if power == 1:
        extra = np.broadcast_to(mu / weights, worst.shape)
    else:
        extra = mu / weights / (worst + np.sqrt(worst**2 + 2 * mu / weights))
    for _ in range(50):
        xi, room = worst + extra, behind + extra[:, problem.groups]
        push = mu * (1 / xi + problem.by_group(np.add, 1 / room))
        stiffness = mu * (1 / xi**2 + problem.by_group(np.add, 1 / room**2))
        stiffness += power * (power - 1) * weights
        change = (push - power * weights * xi ** (power - 1)) / stiffness
        if not (change > 1e-12 * extra).any():
            break
        extra = extra + change
    return xi, room


def hinge_derivatives(problem, point, mu):
    xi, room = slacks(problem, point, mu)
    power = POWERS[problem.phi]
    own = mu / xi**2 + power * (power - 1) * problem.weights
    curvature, _ = problem.without_slacks(mu / room**2, own)
    return problem.decays * point - problem.pull_back(mu / room), curvature
