"""The ladder of curvatures for the smooth step, from cheap to exact."""

import math
from bisect import bisect
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..._losses import Loss
from ..._penalties import Penalty
from ..._problem import Problem
from ..._problem.gram import FullGram
from ..._problem.whitening import Features
from ..._rows.memory import MemoryRows
from ..curvature import MAX_ENTRIES, Curvature, Site
from ..curvature.blocks import ClassBlocks, class_blocks_cost
from ..curvature.exact import ExactHessian, hessian_cost
from ..curvature.gram import Gram
from ..curvature.ladder import LIFETIME, OVERHEAD, Rung, pass_cost
from ..curvature.woodbury import Woodbury, max_terms, woodbury_cost

_MAX_BLOCK_ENTRIES = 2**20
"""The maximum total size of the sampled per-class blocks. Larger ones do not fit in the
CPU cache, and cost more than the steps that they save."""
_FIRST_MEASUREMENT = 8
"""The number of passes before a cold start first measures the curvature. By then, most
rows are on their final side of the decision boundary."""
_GROWTH, _NEWTON_GROWTH = 2, 0.25
"""`Rung.growth` for an estimated curvature, and for one exact block shared by all the
classes."""
_UNCOUPLED_LIFETIME = 10
"""The lifetime of per-class exact blocks: the steps L-BFGS needs to learn the
coupling."""
_BUILDS, _KINKED_BUILDS, _COUPLED_BUILDS = 15, 30, 5
"""The approximate number of exact Hessians that a fit needs: for a smooth loss, for a
loss with kinks, and for the class-coupled Hessian once Newton's method has begun."""
_POOLED_BUILDS = 30
"""`Rung.n_builds` for one sampled block shared by all the classes. It saves few steps,
and is mainly useful for its bound."""


def smooth_rungs(
    problem: Problem, loss: Loss, penalty: Penalty, is_warm: bool
) -> list[Rung]:
    """List the curvatures that suit a problem and fit in memory."""
    first = Rung(0, Gram, cost=0, n_builds=0, lifetime=math.inf)
    return [first, *_guessed(problem, is_warm), *_exact(problem, loss, penalty)]


def _guessed(problem: Problem, is_warm: bool) -> list[Rung]:
    """List the curvatures that estimate the second derivatives from the first."""
    rows, n_scores = problem.rows, problem.n_scores
    width, one_pass = rows.n_features + 1, pass_cost(rows, n_scores)
    first = 0 if is_warm else _FIRST_MEASUREMENT * (one_pass + OVERHEAD / 2)

    def blocks(level: int, n_blocks: int, n_builds: float) -> Rung:
        cost = class_blocks_cost(rows, n_scores, width, n_blocks)
        build = partial(ClassBlocks, n_blocks=n_blocks)
        n_builds = max(n_builds, first / cost)
        return Rung(level, build, cost, n_builds, LIFETIME + cost / one_pass, _GROWTH)

    if isinstance(problem.gram, FullGram) and n_scores * width**2 <= _MAX_BLOCK_ENTRIES:
        return [blocks(1, n_scores, 0 if is_warm else 0.25)]
    lifetime = _FIRST_MEASUREMENT if problem.gram.is_diagonal else LIFETIME
    rungs = [Rung(1, Gram.measured, one_pass, first / one_pass, lifetime, _GROWTH)]
    if width**2 <= min(rows.n_values, MAX_ENTRIES):
        rungs.append(blocks(2, 1, _POOLED_BUILDS))
    return rungs


def _exact(problem: Problem, loss: Loss, penalty: Penalty) -> list[Rung]:
    """List the curvatures of Newton's method. Each tries Woodbury's identity first."""
    rows, n_scores = problem.rows, problem.n_scores
    columns = np.flatnonzero(problem.stats.scatter)
    is_isotropic = penalty.weight_decay > 0 and penalty.factors is None
    is_wide = rows.n_rows < len(columns) <= MAX_ENTRIES // rows.n_rows
    in_span = is_wide and is_isotropic and isinstance(rows, MemoryRows)
    width = (rows.n_rows if in_span else len(columns)) + 1
    terms = range(1, 1 + max_terms(rows) * (is_isotropic and loss.margin.vanishes))

    @cache
    def features() -> Features:
        double = problem.in_double()
        if in_span:
            return Features.in_row_span(double, columns)
        return Features.centred(double, columns).whitened(double)

    def blocks(n_blocks: int, is_coupled: bool, site: Site) -> Curvature:
        return ExactHessian(site, features(), n_blocks, is_coupled)

    # Each kind is (number of blocks, whether they couple the classes, lifetime).
    kinds = [(n_scores, False, _UNCOUPLED_LIFETIME if loss.shift_invariant else 1)]
    if n_scores * width**2 > MAX_ENTRIES:
        kinds = [(1, False, LIFETIME)]
    if loss.shift_invariant:
        kinds.append((1, True, 1))
    rungs = list[Rung]()
    for level, (n_blocks, is_coupled, lifetime) in enumerate(kinds, 4):
        size = width * n_scores if is_coupled else width
        if n_blocks * size**2 > MAX_ENTRIES:
            break
        cost = hessian_cost(rows, n_scores, n_blocks, size)
        cost += rows.n_rows * len(columns) * width
        budget = cost * (1 if lifetime == 1 else _BUILDS)
        n_terms = bisect(terms, budget, key=partial(woodbury_cost, rows, n_scores))
        dense = partial(blocks, n_blocks, is_coupled)
        build = partial(_woodbury_or, dense, n_terms)
        n_builds = (
            _COUPLED_BUILDS if rungs else _KINKED_BUILDS if loss.kinked else _BUILDS
        )
        growth = _NEWTON_GROWTH * (lifetime == LIFETIME)
        rungs.append(Rung(level, build, cost, n_builds, lifetime, growth, True))
    if rungs and terms:
        # Woodbury's identity loses precision, so a stuck fit gets a rung without it.
        top = rungs[-1]
        rungs.append(top._replace(level=top.level + 1, build=dense, n_builds=math.inf))
    # A hinge may have few rows on the margin, even if the blocks are very large.
    if 0 < rows.n_rows <= 2 * len(terms):
        cost = woodbury_cost(rows, n_scores, rows.n_rows // 2)
        if not rungs or _BUILDS * cost < 2 * rungs[0].cost:
            build = partial(_woodbury_or, Gram.measured, len(terms))
            rungs.insert(0, Rung(3, build, cost, _BUILDS, LIFETIME, is_newton=True))
    return rungs


def _woodbury_or(
    build: Callable[[Site], Curvature], limit: int, site: Site
) -> Curvature:
    return (Woodbury.of(site, limit) if limit else None) or build(site)
