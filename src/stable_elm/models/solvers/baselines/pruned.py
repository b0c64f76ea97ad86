"""OP-ELM (Miche et al., "OP-ELM: Optimally Pruned Extreme Learning Machine").

Least-angle regression ranks the units, and least squares fits the first k, for the k with the least
leave-one-out error. If G = Rᵀ R in the ranked order, the columns q of H R⁻¹ are orthonormal, so
running sums give that error at every k:

    fit = Σⱼ qⱼ (qⱼᵀ y),    leverage = Σⱼ qⱼ²,    error = (y - fit) / (1 - leverage)
"""

import numpy as np
from scipy.linalg import solve_triangular

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm.models.solvers.baselines.solution import Problem
from stable_elm.models.solvers.linear import LinearPosterior

# The ranking has seen every row, so with fewer the leave-one-out error falls while the fit worsens.
_ROWS_PER_UNIT = 3
_LEAST_SPARE = 1e-10  # of a unit's variance; a smaller part outside the ranked units is round-off


def solve_pruned(problem: Problem) -> LinearPosterior:
    most = max(problem.observations.counts.sum() / _ROWS_PER_UNIT, 1)
    order, triangle = least_angle_ranking(problem.gram, problem.cross, most)
    root = solve_triangular(triangle, np.eye(len(order)))
    projections = root.T @ problem.cross[order]
    k = len(order) and 1 + int(np.argmin(_leave_one_out_errors(problem, order, root, projections)))
    return problem.posterior(order[:k], root[:k, :k] @ projections[:k], root[:k, :k])


def least_angle_ranking(gram: Array, cross: Array, most: float) -> tuple[Array, Array]:
    """The order, and R, by Similä and Tikka's form of the method for any number of targets.

    The fit moves towards least squares on the ranked units, until another unit is as correlated
    with its residual as they are.
    """
    lengths = np.sqrt(gram.diagonal())
    now, at_end = cross / lengths[:, None], cross / lengths[:, None]  # those correlations
    factor, spare = np.zeros(gram.shape), np.ones(len(gram))
    order: list[int] = []
    unit = int(np.argmax(row_squares(now))) if cross.any() else None
    while unit is not None and len(order) + 1 <= most:
        k, pivot = len(order), spare[unit] ** 0.5
        column = (
            gram[unit] / (lengths * lengths[unit]) - factor[unit, :k] @ factor[:, :k].T
        ) / pivot
        factor[:, k] = column
        at_end -= np.outer(column, at_end[unit] / pivot)
        spare -= column**2
        spare[unit] = 0
        order.append(unit)
        others = np.flatnonzero(spare > _LEAST_SPARE)
        steps = _steps_to_tie(now[others], (now - at_end)[others], now[unit] @ now[unit])
        unit = int(others[np.argmin(steps)]) if steps.min(initial=1.0) < 1 else None
        now += steps.min(initial=1.0) * (at_end - now)
    return np.array(order, int), np.triu(factor[order, : len(order)].T) * lengths[order]


def _steps_to_tie(now: Array, change: Array, lead: float) -> Array:
    """For each row, the γ from 0 to 1 at which ‖now - γ change‖² = (1 - γ)² lead."""
    a, b = row_squares(change) - lead, np.sum(now * change, axis=1) - lead
    gap = np.maximum(lead - row_squares(now), 0)
    steps: Array = gap / np.maximum(np.sqrt(np.maximum(b**2 + a * gap, 0)) - b, 1e-300)
    return steps


def _leave_one_out_errors(problem: Problem, order: Array, root: Array, projections: Array) -> Array:
    """For each number of units, the weighted sum of their squares."""
    (rows, left_out), p, mean = problem.learned(), problem.features.width, problem.solved.mean
    axes = (problem.features(rows.X) - mean[:p])[:, problem.units[order]] @ root
    leverage = np.cumsum(axes**2, axis=1) + problem.prior.fit_intercept / problem.moments.weight
    spare = 1 - left_out[:, None] * leverage
    squares = sum(
        (target[:, None] - np.cumsum(axes * projection, axis=1)) ** 2
        for target, projection in zip((rows.Y - mean[p:]).T, projections.T, strict=True)
    )
    errors = rows.weights @ (squares / np.maximum(spare, 1e-10) ** 2)
    return np.where(spare.min(axis=0) > 1e-10, errors, np.inf)
