"""Drawing an ensemble's scales from their posterior, by sequential Monte Carlo."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.scaling import Scaling
from stable_elm.models.auto import trend
from stable_elm.models.auto.input_warp import BELOW_THE_LEAST, spans_decades
from stable_elm.models.auto.settings import AutoSettings
from stable_elm.models.solvers.ensemble import MOST_RUNS, Kernels, Members, by_ratios

FEWEST_RUNS, _MOST_INPUTS = 3, 200
_N_MEMBERS, _N_PARTICLES, _N_STAGES, _STEPS_PER_MOVE = 16, 48, 12, 8
_LEAST_NOISE = 1e-8  # of the Matérn term's variance
# The priors are log-normal. These are the deviations of the log scales: that which all inputs
# share, and each one's own. Few runs say little of a category, so its scale is held closer.
_SHARED, _OF_NUMBER, _OF_CATEGORY = 0.7, 0.8, 0.5
# The means and deviations of the log variances of the linear term, the quadratic and the noise.
_VARIANCES = np.array([[-1.0, -2.0, -5.0], [2.0, 2.0, 3.0]])


def unit_scaling(X: Array, groups: Array) -> tuple[Scaling, Array]:
    """A number gets a range of 1, and two levels lie 1 apart. With which groups are categories."""
    is_category = np.bincount(groups) > 1
    ranges = np.where(is_category[groups], np.sqrt(2), np.ptp(X, axis=0))
    ranges = np.where(ranges > 0, ranges, np.maximum(abs(X[0]), 1))
    return Scaling(X.mean(axis=0), ranges), is_category


def _is_surface_design(X: Array, groups: Array) -> bool:
    """Composite and Box-Behnken designs are laid out for a quadratic, which the plain kernel has.

    Their few levels say nothing of scales, and averaging over those doubled the error.
    """
    n_levels, d = [len(np.unique(column)) for column in X.T], len(groups)
    is_numeric = len(set(groups)) == d <= trend.MOST_INPUTS
    has_enough = max((d + 1) * (d + 2) // 2, 8) < len(X) <= trend.MOST_ROWS
    return is_numeric and has_enough and min(n_levels) >= 3 and max(n_levels) <= 5


def ensemble_for(rows: Rows, settings: AutoSettings) -> Members | None:
    """None where one tuned kernel serves better."""
    n_inputs = len(groups := settings.scale_groups)
    if not FEWEST_RUNS <= len(rows) <= MOST_RUNS or n_inputs > _MOST_INPUTS:
        return None
    is_look_up = Replicates.of(rows).counts.max() > 1  # copies that count have measured the noise
    if not np.ptp(rows.Y) or is_look_up or _is_surface_design(rows.X, groups):
        return None
    rows, used = rows[np.lexsort(np.c_[rows.Y, rows.X].T)], settings.plain_columns
    X = rows.X if used is None else rows.X[:, used]
    y, weights = rows.Y[:, 0], rows.weights / rows.weights.mean()
    is_stated = np.isin(np.arange(n_inputs) if used is None else used, settings.log_columns)
    X = by_ratios(NUMPY, X, knees := _knees(X, y, weights, groups, is_stated))
    scaling, is_category = unit_scaling(X, groups)
    kernels = sampled_kernels(scaling(X), y, weights, groups, is_category, settings.n_steps)
    return Members(kernels, scaling, used, knees=knees)


def _knees(X: Array, y: Array, weights: Array, groups: Array, is_stated: Array) -> Array | None:
    """For the inputs that act by ratios: as stated, or over decades if the evidence agrees."""

    def evidence(knees: Array) -> float:
        scaling, is_category = unit_scaling(Z := by_ratios(NUMPY, X, knees), groups)
        theta = np.random.default_rng(0).standard_normal((_N_PARTICLES, len(is_category) + 4))
        kernels = _kernels(theta, groups, is_category)
        return float(
            logsumexp(_log_evidence(kernels, scaling(Z), (y - y.mean()) / y.std(), weights))
        )

    own = np.where(X > 0, X, np.inf).min(axis=0) / BELOW_THE_LEAST
    knees = np.where(is_stated & np.isfinite(own), own, 0)
    for j, column in enumerate(X.T):
        if not knees[j] and spans_decades(column.min(), column.max(), column.mean()):
            knees = max(knees, np.where(np.arange(len(knees)) == j, own, knees), key=evidence)
    return knees if knees.any() else None


def _kernels(theta: Array, groups: Array, is_category: Array) -> Kernels:
    """``theta`` is standard normal under the prior: one for each group of inputs, then four."""
    logs = (
        _SHARED * theta[:, [-4]] + np.where(is_category, _OF_CATEGORY, _OF_NUMBER) * theta[:, :-4]
    )
    # Lengths grow as √d, so that more inputs do not make every pair of runs unrelated.
    scales = np.exp(logs) / np.sqrt(len(is_category) / 4)
    linear, quadratic, noise = np.exp(_VARIANCES[0] + _VARIANCES[1] * theta[:, -3:]).T
    return Kernels(scales[:, groups], linear, quadratic, noise + _LEAST_NOISE)


def _log_evidence(kernels: Kernels, Z: Array, y: Array, weights: Array) -> Array:
    """With the signal's variance integrated out. y rides along as a last row of the factor."""
    systems = np.empty((len(kernels.noise), len(y) + 1, len(y) + 1))
    systems[:, :-1, :-1] = kernels.systems(Z, weights)
    systems[:, -1] = np.r_[y, 1e30]
    diagonal = np.arange(len(y))
    systems[:, diagonal, diagonal] *= 1 + 1e-11
    factors = np.linalg.cholesky(systems)
    misfit = np.sum(factors[:, -1, :-1] ** 2, axis=1) + 1e-300
    return -np.log(factors[:, diagonal, diagonal]).sum(axis=1) - (len(y) - 1) / 2 * np.log(misfit)


def _sampled(evidence: Callable[[Array], Array], n_parameters: int, n_moves: int) -> Array:
    """From the prior to the posterior by tempering, with Crank-Nicolson moves at each stage."""
    rng = np.random.default_rng(0)
    theta = rng.standard_normal((_N_PARTICLES, n_parameters))
    logs, step, heat = evidence(theta), 0.6, 0.0
    for warmer in np.r_[np.linspace(0, 1, _N_STAGES - 1)[1:] ** 2, 1, 1]:
        places = (rng.random() + np.arange(_N_PARTICLES)) / _N_PARTICLES
        kept = np.searchsorted(np.cumsum(softmax((warmer - heat) * logs))[:-1], places)
        theta, logs, heat = theta[kept], logs[kept], warmer
        for _ in range(n_moves):
            # A parameter that the runs have pinned down takes smaller steps.
            steps = np.minimum(step * (theta.std(axis=0) + 0.1), 1)
            trial = np.sqrt(1 - steps**2) * theta + steps * rng.standard_normal(theta.shape)
            found = evidence(trial)
            is_taken = np.log(rng.random(_N_PARTICLES)) < heat * (found - logs)
            theta[is_taken], logs[is_taken] = trial[is_taken], found[is_taken]
            step *= np.exp(is_taken.mean() - 0.3)
    return theta[:: _N_PARTICLES // _N_MEMBERS]


def sampled_kernels(
    Z: Array, y: Array, weights: Array, groups: Array, is_category: Array, n_steps: int
) -> Kernels:
    """``groups`` numbers the inputs that share a scale, as a category's levels do."""
    centred = np.round((y - y.mean()) / (y.std() or 1.0), 9)  # so that units cannot sway a draw

    def evidence(theta: Array) -> Array:
        return _log_evidence(_kernels(theta, groups, is_category), Z, centred, weights)

    n_moves = -(-n_steps // _STEPS_PER_MOVE)
    return _kernels(_sampled(evidence, len(is_category) + 4, n_moves), groups, is_category)
