"""Penalised generalised linear models, on dense columns and any number of sparse ones.

Newton's method maximises the likelihood, and MacKay's rule sets each group's penalty by the Laplace
evidence. Every linear system is solved by preconditioned conjugate gradients. So many targets, and
the folds of a cross-validation, are solved together as the columns of one matrix. They share their
penalties, and one precision, which is of their mean information.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.ops import Ops, Value
from stable_elm._runtime.values import cached_property

_N_STEPS, _N_FOLD_STEPS, _N_PROBES = 14, 4, 6
_COLUMNS_AT_ONCE = 64
_LARGEST_MOVE = 4.0  # of any row's linear predictor, in one step
_TOLERANCE, _MOST_ITERATIONS = 3e-3, 100
_FLAT, _LARGEST_PENALTY = 1e-6, 1e9
_LEAST_SPARE = 1 / 30  # of the rows; also the least factor on a penalty in one step


@dataclass(frozen=True)
class Likelihood:
    """The link. Under the log link, the variance is proportional to the mean to this power."""

    link: str  # "identity", "log" or "logit"
    power: float = 0.0

    def mean(self, ops: Ops, eta: Value) -> Value:
        if self.link == "logit":
            return ops.logistic(-eta, 1.0)
        return ops.exp(eta) if self.link == "log" else eta

    def start(self, means: Array) -> Array:
        if self.link == "identity":
            return means
        return (
            np.log(means + _FLAT) if self.link == "log" else logit(np.clip(means, _FLAT, 1 - _FLAT))
        )

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The score, and the Fisher information, by the linear predictor."""
        if self.link == "identity":
            return y - eta, np.ones_like(eta)
        if self.link == "logit":
            mean = expit(eta)
            return y - mean, mean * (1 - mean) + 1e-12
        mean = np.exp(np.clip(eta, -30, 30))
        slope = mean ** (1 - self.power)
        return (y - mean) * slope, mean * slope


@dataclass(frozen=True)
class Design:
    dense: Array  # its first column is 1
    sparse: Any

    @property
    def n_dense(self) -> int:
        return self.dense.shape[1]

    def times(self, coef: Array) -> Array:
        return self.dense @ coef[: self.n_dense] + self.sparse @ coef[self.n_dense :]

    def transposed_times(self, values: Array) -> Array:
        return np.vstack([self.dense.T @ values, self.sparse.T @ values])


@dataclass(frozen=True)
class Precision:
    """Whole among the dense columns, and diagonal for the sparse ones."""

    dense: Array
    sparse: Array

    @classmethod
    def of(cls, design: Design, weights: Array) -> Self:
        scaled = design.dense * np.sqrt(weights)[:, None]
        return cls(scaled.T @ scaled, design.sparse.power(2).T @ weights)

    @classmethod
    def diagonal(cls, penalties: Array, n_dense: int) -> Self:
        return cls(np.diag(penalties[:n_dense]), penalties[n_dense:])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.dense + other.dense, self.sparse + other.sparse)

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.dense * factor, self.sparse * factor)

    @cached_property
    def covariance(self) -> Array:
        return np.linalg.inv(self.dense)

    def times(self, coef: Array) -> Array:
        n = len(self.dense)
        return np.vstack([self.dense @ coef[:n], self.sparse[:, None] * coef[n:]])

    def solve(self, values: Array) -> Array:
        n = len(self.dense)
        return np.vstack([self.covariance @ values[:n], values[n:] / self.sparse[:, None]])


def _conjugate_gradients(times: Callable[[Array], Array], near: Precision, b: Array) -> Array:
    """Solves ``times(x) = b``, column by column. ``near`` is the preconditioner."""
    x, residual, direction = np.zeros_like(b), b, near.solve(b)
    size = first = np.sum(residual * direction, axis=0)
    for _ in range(_MOST_ITERATIONS):
        if (size <= _TOLERANCE**2 * first).all():
            break
        image = times(direction)
        step = size / (np.sum(direction * image, axis=0) + 1e-300)
        x, residual = x + step * direction, residual - step * image
        smoothed = near.solve(residual)
        size, before = np.sum(residual * smoothed, axis=0), size
        direction = smoothed + size / (before + 1e-300) * direction
    return x


@dataclass(frozen=True)
class GlmProblem:
    design: Design
    Y: Array
    weights: Array  # one column, or one for each of Y's
    family: Likelihood

    def newton_step(self, coef: Array, centre: Array, prior: Precision, near: Precision) -> Array:
        design = self.design
        score, information = self.family.derivatives(self.Y, design.times(coef))
        gradient = design.transposed_times(self.weights * score) - prior.times(coef - centre)
        move = _conjugate_gradients(self.hessian(self.weights * information, prior), near, gradient)
        if self.family.link == "identity":
            return coef + move
        return coef + move / np.maximum(abs(design.times(move)).max(axis=0) / _LARGEST_MOVE, 1)

    def hessian(self, weights: Array, prior: Precision) -> Callable[[Array], Array]:
        return lambda v: (
            self.design.transposed_times(weights * self.design.times(v)) + prior.times(v)
        )

    def information(self, coef: Array) -> Array:
        """Of each row, as a mean over the targets."""
        each = self.weights * self.family.derivatives(self.Y, self.design.times(coef))[1]
        return each.mean(axis=1)


@dataclass(frozen=True)
class GlmPosterior:
    """Laplace's approximation, with the precision in units of the dispersion."""

    coef: Array  # (columns, targets)
    precision: Precision
    penalties: Array

    def updated(self, problem: GlmProblem, fade: float) -> Self:
        """With this posterior as the prior. Forgetting takes it back towards the penalties."""
        prior = self.precision
        if fade != 1:
            prior = prior * fade + Precision.diagonal(self.penalties, len(prior.dense)) * (1 - fade)
        coef = centre = self.coef
        for _ in range(1 if problem.family.link == "identity" else 2):
            precision = prior + Precision.of(problem.design, problem.information(coef))
            coef = problem.newton_step(coef, centre, prior, precision)
        return type(self)(coef, Precision(precision.dense, precision.sparse), self.penalties)


def fit_glm(problem: GlmProblem, groups: Array) -> GlmPosterior:
    """The columns of a group share a penalty. Group 0 is the intercept alone."""
    design, family, weights, Y = problem.design, problem.family, problem.weights, problem.Y
    p, coef = design.n_dense, np.zeros((len(groups), Y.shape[1]))
    coef[0] = family.start(np.average(Y, axis=0, weights=weights[:, 0]))
    observed = Precision.of(design, information := problem.information(coef))
    # Each group starts with a prior variance that would explain a tenth of a unit.
    by_group = 10 * np.bincount(groups, np.r_[observed.dense.diagonal(), observed.sparse])
    by_group = by_group / information.sum() + _FLAT
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(groups), _N_PROBES))
    probes[:p] = 0
    for step in range(_N_STEPS + 2):
        by_group[0] = _FLAT
        prior = Precision.diagonal(penalties := by_group[groups], p)
        coef = problem.newton_step(coef, 0 * coef, prior, precision := observed + prior)
        if family.link != "identity":
            observed = Precision.of(design, information := problem.information(coef))
            precision = observed + prior
        if step >= _N_STEPS:
            continue
        # γ = diag(I - A⁻¹ Λ): exactly for the dense columns, and else by Hutchinson's probes.
        freedom = np.r_[1 - penalties[:p] * precision.covariance.diagonal(), penalties[p:] * 0]
        if len(groups) > p:
            hessian = problem.hessian(information[:, None], prior)
            solved = _conjugate_gradients(hessian, precision, hessian(probes) - prior.times(probes))
            freedom[p:] = np.mean(probes * solved, axis=1)[p:]
        used, dispersion = np.maximum(np.bincount(groups, freedom), 1e-4), 1.0
        if family.link != "logit":
            score, fisher = family.derivatives(Y, design.times(coef))
            pearson = np.sum(weights * score**2 / fisher) / Y.shape[1]
            dispersion = float(pearson) / max(len(Y) - used.sum(), 1)
        wanted = dispersion * used / (np.bincount(groups, np.mean(coef**2, axis=1)) + 1e-290)
        # A fit that interpolates leaves no residuals, and its folds barely move from it. Near that
        # point the spare degrees of freedom are proportional to the penalties.
        least = by_group * _LEAST_SPARE / max(1 - used.sum() / len(Y), _LEAST_SPARE**2)
        by_group = np.clip(wanted, np.maximum(least, _FLAT), _LARGEST_PENALTY)
    return GlmPosterior(coef, Precision(precision.dense, precision.sparse), penalties)


def out_of_fold(problem: GlmProblem, posterior: GlmPosterior, folds: Array) -> Array:
    """Each row's linear predictors, from a fit with the same penalties that lacks its fold."""
    design, family, (n_rows, t) = problem.design, problem.family, problem.Y.shape
    prior, eta = Precision.diagonal(posterior.penalties, design.n_dense), np.empty((n_rows, t))
    every = np.unique(folds)
    for part in slices(len(every), max(_COLUMNS_AT_ONCE // t, 1)):
        is_out = folds[:, None] == every[part]
        Y, coef = (np.tile(each, is_out.shape[1]) for each in (problem.Y, posterior.coef))
        together = GlmProblem(design, Y, problem.weights * np.repeat(~is_out, t, axis=1), family)
        for _ in range(2 if family.link == "identity" else _N_FOLD_STEPS):
            coef = together.newton_step(coef, 0 * coef, prior, posterior.precision)
        eta[is_out.any(axis=1)] = design.times(coef).reshape(n_rows, -1, t)[is_out]
    return eta
