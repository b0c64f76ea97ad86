"""Fitting the quadratic response surface of a small designed experiment, by evidence."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.models.kernels.trend import Trend

MOST_ROWS, MOST_INPUTS = 80, 10
_INTERCEPT_VARIANCE = 10.0
# The prior on log variances: of the rest of the kernel, the noise, the linear, square and cross
# terms, and then of each term about its kind's.
_CENTRES = np.log([0.1, 0.01, 0.1, 0.02, 0.01])
_DEVIATIONS, _TERM_DEVIATION = np.array([3.0, 4.0, 3.0, 3.0, 3.0]), 1.5
_LEAST_SHARE = 1e-3  # of the rest of the kernel, which later rows may need


def fit_trend(groups: Replicates, gram: Array, noise_ratio: float) -> tuple[Trend, float, float]:
    """By evidence: the trend, the factor on the rest of the kernel, and the noise ratio."""
    X, weights = groups.means.X, groups.means.weights
    Y, d = groups.means.Y - groups.means.Y.mean(axis=0), X.shape[1]
    size = root_mean_square(Y)
    Y, scatter, repeats = Y / size, groups.scatter.sum() / size**2, groups.repeats.sum()
    kinds = np.repeat([2, 3, 4], [d, d, d * (d - 1) // 2])
    plain = Trend(ColumnSummary.of(X, np.ones(len(X))).scaling("standard"), np.ones(len(kinds)))
    terms, t = plain(X), Y.shape[1]
    centres = np.r_[_CENTRES, np.zeros(len(kinds))]
    deviations = np.r_[_DEVIATIONS, np.full(len(kinds), _TERM_DEVIATION)]

    def variances(theta: Array) -> tuple[float, float, Array]:
        return np.exp(theta[0]), np.exp(theta[1]), np.exp(theta[kinds] + theta[5:])

    def loss(theta: Array) -> tuple[float, Array]:
        """-2 log posterior."""
        share, noise, term_variances = variances(theta)
        system = share * gram + (terms * term_variances) @ terms.T + np.diag(noise / weights)
        system += _INTERCEPT_VARIANCE
        factor, gaps = Factor.of_small(system), (theta - centres) / deviations
        solved = factor.solve(Y)
        adjoint = t * factor.root @ factor.root.T - solved @ solved.T
        by_terms = term_variances * np.sum(terms * (adjoint @ terms), axis=0)
        gradient = np.r_[np.bincount(kinds, by_terms, 5), by_terms] + 2 * gaps / deviations
        gradient[0] += share * np.vdot(adjoint, gram)
        gradient[1] += noise * adjoint.diagonal() @ (1 / weights) + t * repeats - scatter / noise
        value = t * (factor.log_determinant + repeats * theta[1]) + np.vdot(solved, Y)
        return value + scatter / noise + gaps @ gaps, gradient

    with_kernel = centres + np.r_[2.3, np.log(noise_ratio / 0.01), -4, -4, -4, 0 * kinds]
    with_trend = centres + np.r_[-3, 0, 0, 1, 1, 0 * kinds]
    bounds = [(np.log(_LEAST_SHARE), 10), (-14, 3)] + [(-12, 4)] * (len(centres) - 2)
    fits = (minimize(loss, start, jac=True, bounds=bounds) for start in (with_kernel, with_trend))
    share, noise, term_variances = variances(min(fits, key=lambda fit: fit.fun).x)
    return replace(plain, deviations=np.sqrt(term_variances)), float(share), float(noise)
