"""Global optima of the convex losses and local ones of the rest, without skspw."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert, svd

from .barrier import Barrier, follow_central_path
from .interior_point import POWERS, interior_point
from .margins import MarginProblem
from .newton import newton, polish
from .objective import cross_entropy, objective, other_classes, phi_of, rivals, scores
from .problems import RULES

# The relative duality gap up to which a reference counts as the optimum.
ACCURACY = 1e-4


class Reference(NamedTuple):
    """A model, its objective, and for a convex loss its relative duality gap."""

    coef: np.ndarray
    intercept: np.ndarray
    value: float
    gap: float | None = None


class Coordinates:
    """The principal axes of the rows that have weight.

    The penalty keeps its form, there are no more axes than rows, and what is left of
    bad conditioning is the scale of each axis, to which Newton's method is blind.
    Any other penalty keeps its form only on the columns themselves.
    """

    def __init__(self, problem):
        self.problem = problem
        self.rows = problem.row_weights > 0
        X, weights = problem.dense_X[self.rows], problem.row_weights[self.rows]
        self.center = np.average(X, axis=0, weights=weights) * problem.fit_intercept
        if problem.needs_barrier:
            self.axes = np.eye(X.shape[1])
        else:
            self.axes = svd((X - self.center).T, full_matrices=False)[0]
        self.Z = (X - self.center) @ self.axes
        decay = problem.weight_decay * (1 - problem.l1_ratio)
        self.decays = np.full((self.Z.shape[1], 1), decay)
        if problem.has_rules:
            self.decays = self.decays * problem.factors[:, None]
        if problem.fit_intercept:
            self.Z = np.c_[self.Z, np.ones(len(X))]
            self.decays = np.r_[self.decays, [[0]]]

    def margin_problem(self, contrasts, groups):
        weights = self.problem.row_weights[self.rows, None]
        phi = phi_of(self.problem.loss)
        return MarginProblem(
            self.Z, self.decays, weights, contrasts[self.rows], groups, phi
        )

    def barrier(self, part, is_hard=False):
        problem, n_scores = self.problem, part.contrasts.shape[2]
        labels, factors = problem.l1_groups
        labels, bounds = labels[:n_scores].T, np.array(problem.bounds)[:, :n_scores]
        l1 = problem.weight_decay * problem.l1_ratio * factors[: labels.max() + 1]
        return Barrier(part, l1, labels, bounds.transpose(0, 2, 1), is_hard)

    def to_point(self, coef, intercept):
        point = (coef @ self.axes).T
        if self.problem.fit_intercept:
            return np.vstack([point, intercept + coef @ self.center])
        return point

    def to_reference(self, point):
        coef = (self.axes @ point[: self.axes.shape[1]]).T
        intercept = np.zeros(len(coef))
        if self.problem.fit_intercept:
            intercept = point[-1] - coef @ self.center
        return Reference(coef, intercept, objective(self.problem, coef, intercept))


def optimum(problem):
    """Of a convex problem."""
    coordinates = Coordinates(problem)
    parts, basis = convex_parts(coordinates)
    points, gaps = zip(*(minimise(coordinates, p) for p in parts), strict=True)
    return joined(coordinates, points, basis, sum(gaps))


def refined_optimum(problem):
    """The optimum with weights that can be trusted, and a rougher one to tell how far.

    A small gap does not make them right where the features gain less than that gap.
    """
    coordinates = Coordinates(problem)
    parts, basis = convex_parts(coordinates)
    points, gaps = zip(*(minimise(coordinates, p) for p in parts), strict=True)
    pairs = map(partial(refine, coordinates), parts, points)
    rougher, finer = zip(*pairs, strict=True)
    return tuple(joined(coordinates, p, basis, sum(gaps)) for p in (finer, rougher))


def without_weights(problem):
    """The objective of the best model that has only an intercept."""
    params = {**problem.params, **dict.fromkeys(RULES), "l1_ratio": 0}
    blank = replace(problem, X=np.zeros((len(problem.y), 1)), params=params)
    return optimum(blank).value


def convex_parts(coordinates):
    """Problems that can be solved apart, and the basis of their scores."""
    problem = coordinates.problem
    is_ova = problem.loss.startswith("ova_") and problem.n_classes > 2
    if is_ova and (problem.has_rules or (problem.l1_ratio and problem.group_lasso)):
        parts, basis = [each_against_all(coordinates)], np.eye(problem.n_classes)
    elif is_ova:
        classes, basis = range(problem.n_classes), np.eye(problem.n_classes)
        parts = [one_against_all(coordinates, label) for label in classes]
    else:
        parts, basis = [true_against_others(coordinates)], score_basis(problem)
    return parts, basis


def joined(coordinates, points, basis, gap):
    found = coordinates.to_reference(np.hstack(points) @ basis.T)
    return found._replace(gap=float(gap / found.value))


def local_optimum(problem, coef, intercept, n_rounds=4):
    """Descend from a model by minimising convex upper bounds that touch the loss.

    The objective on the way to each minimiser is no higher than at the round's start,
    so the descent never climbs into another valley.
    """
    coordinates, basis = Coordinates(problem), score_basis(problem)
    coef, intercept = coef.astype(float), intercept.astype(float)
    best = Reference(coef, intercept, objective(problem, coef, intercept))
    for _ in range(n_rounds):
        g = scores(problem, best.coef, best.intercept)
        point = coordinates.to_point(best.coef, best.intercept) @ basis
        is_shared = problem.loss != "generalized_cross_entropy"
        bound = (fixed_rivals_bound if is_shared else tangent_bound)(coordinates, g)
        if problem.needs_barrier:
            barrier = coordinates.barrier(bound, is_shared)
            point, _ = follow_central_path(barrier, point, tol=1e-4, first_gap=0.1)
        elif not is_shared:
            point, _ = newton(bound, point)
        elif problem.loss in POWERS:
            point, _ = interior_point(bound, tol=1e-5)
        else:
            for temperature in (1e-1, 1e-2, 1e-3):
                point, _ = newton(bound, point, temperature, tol=1e-5, max_iter=30)
        found = coordinates.to_reference(point @ basis.T)
        has_stalled = found.value > (1 - 1e-4) * best.value
        best = min(best, found, key=lambda reference: reference.value)
        if has_stalled:
            break
    return best


def minimise(coordinates, part):
    if coordinates.problem.needs_barrier:
        return follow_central_path(coordinates.barrier(part), part.origin())
    return interior_point(part) if part.phi in POWERS else newton(part, part.origin())


def refine(coordinates, part, point):
    """Two points, of which the second is nearer to the minimiser."""
    if part.phi == "hinge":  # It need not be unique, so no fit is held to it alone.
        return point, point
    if coordinates.problem.needs_barrier:
        barrier = coordinates.barrier(part)
        return point, follow_central_path(barrier, point, 1e-8, first_gap=1e-7)[0]
    return polish(part, point)


def score_basis(problem):
    """Where only differences of scores matter, the best scores sum to zero under L2."""
    if problem.n_classes == 2:
        return np.eye(1)
    return (
        np.eye(problem.n_classes)
        if problem.needs_barrier
        else helmert(problem.n_classes).T
    )


def each_against_all(coordinates):
    identity = np.eye(coordinates.problem.n_classes)
    signs = 2 * identity[coordinates.problem.y] - 1
    contrasts = signs[:, :, None] * identity
    return coordinates.margin_problem(contrasts, np.arange(len(identity)))


def one_against_all(coordinates, label):
    signs = np.where(coordinates.problem.y == label, 1.0, -1.0)
    return coordinates.margin_problem(signs[:, None, None], np.array([0]))


def true_against_others(coordinates):
    """The margins g_y - g_j. The multinomial loss is φ of their soft minimum."""
    problem = coordinates.problem
    if problem.n_classes == 2:
        return one_against_all(coordinates, 1)
    basis, others = score_basis(problem), other_classes(problem.y, problem.n_classes)
    groups = np.arange(problem.n_classes - 1) * (problem.loss == "weston_watkins")
    return coordinates.margin_problem(basis[problem.y, None] - basis[others], groups)


def tangent_bound(coordinates, g):
    """Generalised cross-entropy is concave in the cross-entropy: take its tangent."""
    problem, multinomial = coordinates.problem, true_against_others(coordinates)
    slopes = np.exp(-problem.q * cross_entropy(g, problem.y))[coordinates.rows, None]
    return replace(multinomial, weights=multinomial.weights * slopes)


def fixed_rivals_bound(coordinates, g):
    """φ(f_y) is convex, and φ(-f_j) can only rise if j keeps the rival it has in g."""
    problem = coordinates.problem
    basis, others = score_basis(problem), other_classes(problem.y, problem.n_classes)
    their_rivals = np.take_along_axis(rivals(g), others, axis=1)
    contrasts = np.hstack(
        [basis[problem.y, None] - basis[others], basis[their_rivals] - basis[others]]
    )
    groups = np.r_[np.zeros(others.shape[1], int), np.arange(1, problem.n_classes)]
    return coordinates.margin_problem(contrasts, groups)
