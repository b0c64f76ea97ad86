"""Least squares, ridge and Bayesian linear read-outs (He et al., Eq. 3 and 7-10).

With features H, targets Y and a penalty λ, all three are

    β = (HᵀH + λ I)⁻¹ HᵀY,    mean = h β

At λ = 0 that is the ELM of Eq. 3, taken as the Moore-Penrose solution (Zhao et al., Eq. 5). For y =
h β + ε with β ~ N(0, I / α) and ε ~ N(0, σ²) (Eq. 7), it is the posterior mean of Eq. 8-9 at λ = α
σ². The covariance of Eq. 8 is S = σ² (HᵀH + λ I)⁻¹, so the variance of Eq. 10 is

    σ² (1 + h (HᵀH + λ I)⁻¹ hᵀ)

The second term is the row's leverage. It also gives the error that a training row would have had if
it were left out, as its residual over 1 - leverage, with no further fit. An intercept is left
unpenalised by centring H and Y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.observations import Observations
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.threads import blas_threads_for
from stable_elm._runtime.values import cached_property, changed
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.layers.feature_map import FeatureMap
from stable_elm.models.layers.layer import Layer
from stable_elm.models.solvers.eigensystem import Eigensystem, roundoff_of
from stable_elm.models.solvers.evidence import Prior, Spectrum
from stable_elm.models.solvers.leave_one_out import LeaveOneOutPath
from stable_elm.models.solvers.posterior import Posterior, Tuning

_STEADY = 100  # times round-off; at such a penalty, Cholesky's factor is as good as eigenvectors
_WIDEST_SQUARE_ROOT = 4096  # features, at which a square root takes 128 MiB


@dataclass(frozen=True)
class LinearPosterior(Posterior):
    """mean = (φ - centre) coef + offset, with (scatter + penalty · I)⁻¹ = root rootᵀ.

    With fewer rows than features, ``root`` has only as many columns as the rows span, and
    the directions outside it keep their prior variance.
    """

    features: FeatureMap
    centre: Array
    offset: Array
    coef: Array
    known_root: Array | None  # None if it follows from the moments
    weight: float
    fit_intercept: bool
    moments: Moments | None = None
    known_mixed_coef: Array | None = None  # as saved, so that a mean needs no factorisation

    @cached_property
    def root(self) -> Array:
        if self.known_root is not None:
            return self.known_root
        assert self.moments is not None
        moments = self.moments if self.fit_intercept else self.moments.about_zero()
        with blas_threads_for(self.width):
            return Factor.of(moments.matrix[:, : self.width], 1.0, self.tuning.penalty).root

    @property
    def width(self) -> int:
        return self.features.width

    @cached_property
    def intercept(self) -> Array:
        intercept: Array = self.offset - self.centre @ self.coef
        return intercept

    def evaluate(self, ops: Ops, x: Value) -> Value:
        """The mean of Eq. 3 and 9."""
        features = self.features.before_mixing(ops, x)
        if features.dtype == np.float32:
            return self._in_single_precision(features)
        return features @ self.mixed_coef + self.intercept

    @cached_property
    def mixed_coef(self) -> Array:
        known = self.known_mixed_coef
        return self.features.with_mixing(self.coef) if known is None else known

    def _in_single_precision(self, features: Array) -> Array:
        """The product is of centred features and unit-sized coefficients."""
        centre, coef, size, offset = self._single_precision
        features -= centre
        return (features @ coef) * size + offset

    @cached_property
    def _single_precision(self) -> tuple[Array, Array, Array, Array]:
        centre = self.centre.astype(np.float32)
        size = np.maximum(np.abs(self.coef).max(axis=0), 1e-300)
        coef = (self.coef / size).astype(np.float32)
        return centre, coef, size, self.intercept + centre @ self.coef

    def in_precision(self, dtype: str) -> Self:
        """A quicker twin for scoring the learned rows."""
        centre, root = self.centre.astype(dtype), self.root.astype(dtype)
        return changed(
            self, features=self.features.in_precision(dtype), centre=centre, known_root=root
        )

    def affine_parts(self, layer: Layer) -> tuple[Array, Array, Array]:
        """W, β and D of y = g(x̃ W) β + x̃ D, with x̃ = [x - offset | 1], for fast paths."""
        weights, coef = layer.unscaled_weights, self.coef[: layer.n_units]
        direct = np.zeros((len(weights), coef.shape[1]))
        direct[-1] = self.intercept
        if layer.direct_links:
            direct[:-1] = self.coef[layer.n_units :] / layer.scaling.scale[:, None]
        if layer.is_affine:
            return weights[:, :0], coef[:0], direct + weights @ coef
        return weights, coef, direct

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """Eq. 9, and Eq. 10 over σ²."""
        mean, leverage, unexplained = self._terms(ops, x)
        return mean, 1 + self.tuning.unit * (leverage + unexplained)

    def _terms(self, ops: Ops, x: Value) -> tuple[Value, Value, Value]:
        """The mean, the leverage, and the variance that no amount of data would remove."""
        features, remainder = self.features.with_remainder(ops, x)
        centred, penalty = features - self.centre, self.tuning.penalty
        projected = centred @ self.root
        leverage = ops.row_squares(projected) + self.fit_intercept / self.weight
        if self._is_thin and penalty > 0:
            leverage += ops.row_squares(self._outside_root(centred, projected)) / penalty
        return centred @ self.coef + self.offset, leverage, remainder / penalty if penalty else 0.0

    def _outside_root(self, centred: Value, projected: Value) -> Value:
        """The part of the features that no training row spans."""
        return centred - (projected / row_squares(self.root.T)) @ self.root.T

    def covariance(self, A: Array, B: Array) -> Array:
        penalty, features = self.tuning.penalty, [self.features(rows) for rows in (A, B)]
        centred = [feature - self.centre for feature in features]
        a, b = (part @ self.root for part in centred)
        latent = a @ b.T + self.fit_intercept / self.weight
        if self._is_thin and penalty > 0:
            a, b = self._outside_root(centred[0], a), self._outside_root(centred[1], b)
            latent += a @ b.T / penalty
        if isinstance(self.features, InducingFeatures) and penalty > 0:
            kernel = self.features.kernel
            exact = kernel.evaluate(NUMPY, kernel.embed(NUMPY, A), kernel.embed(NUMPY, B))
            latent += (exact - features[0] @ features[1].T) / penalty
        return self.tuning.unit * latent

    def learned_root(self, X: Array) -> Array:
        level = np.full((len(X), 1), (self.fit_intercept / self.weight) ** 0.5)
        return (
            np.hstack([(self.features(X) - self.centre) @ self.root, level]) * self.tuning.unit**0.5
        )

    @property
    def _is_thin(self) -> bool:
        return self.known_root is not None and self.known_root.shape[1] < self.width

    def held_out(self, learned: Rows, left_out: Array) -> HeldOut:
        """Taking ``left_out`` off a row's weight divides its residual by 1 - that · leverage."""

        def terms(X: Array) -> tuple[Array, ...]:
            mean, leverage, unexplained = self._terms(NUMPY, X)
            return mean, leverage, unexplained + np.zeros_like(leverage)

        mean, leverage, unexplained = map_rows(terms, learned.X, 2 * strip_rows(self.width))
        spare = 1 - left_out[:, None] * leverage
        known = spare[:, 0] > 1e-10  # an interpolated row says nothing about new ones
        spare[~known] = 1
        means, weights = learned.Y - (learned.Y - mean) / spare, learned.weights
        variance = 1 + self.tuning.unit * (leverage / spare + unexplained)
        return HeldOut(learned.Y, means, variance[:, 0], weights * known, weights / left_out)

    @property
    def is_updatable(self) -> bool:
        """A thin root must be made square, which takes a penalty and width² numbers."""
        return not self._is_thin or (self.tuning.penalty > 0 and self.width <= _WIDEST_SQUARE_ROOT)

    def updated(self, news: Moments, fade: float) -> Self:
        """Potter's square-root form of recursive least squares, for a few rows at once."""
        p, root, weight = self.width, self.root, self.weight * fade + news.weight
        if self._is_thin:
            axes, prior = root / np.linalg.norm(root, axis=0), self.tuning.penalty**-0.5
            root = (root - prior * axes) @ axes.T + prior * np.eye(p)
        # As in Chan's formula, the scatter gains the batch's own, and a row for the means' gap.
        share = self.fit_intercept * news.weight / weight
        gap = news.mean - np.concatenate([self.centre, self.offset])
        rows = gap[None] * (news.weight * (1 - share) / fade) ** 0.5
        if len(news.matrix):
            rows = np.concatenate([news.matrix / fade**0.5, rows])
        # For one such row r with a = r root, the root becomes root (I - aᵀa / (s + √s)), where
        # s = 1 + a·a, and the coefficients move by root aᵀ · error / s.
        projected, errors = rows[:, :p] @ root, rows[:, p:] - rows[:, :p] @ self.coef
        if len(rows) > 1:  # turned so that they do not interact
            turn = np.linalg.svd(projected, full_matrices=False)[0].T
            projected, errors = turn @ projected, turn @ errors
        directions, sizes = root @ projected.T, 1 + row_squares(projected)
        new_root = np.dot(directions / -(sizes + np.sqrt(sizes)), projected)
        new_root += root
        if fade != 1:
            new_root *= fade**-0.5
        return changed(
            self,
            tuned=self.tuning.faded(fade),
            centre=self.centre + share * gap[:p],
            offset=self.offset + share * gap[p:],
            coef=self.coef + np.dot(directions / sizes, errors),
            known_root=new_root,
            known_mixed_coef=None,
            weight=weight,
        )


def solve_linear(
    features: FeatureMap,
    moments: Moments,
    observations: Callable[[], Observations],
    prior: Prior,
    dtype: str,
    learned: Callable[[], tuple[Rows, Array]] | None = None,
) -> LinearPosterior:
    """A chosen penalty needs the eigenvalues, and a given one only Cholesky's factor.

    ``learned`` gives some of the rows, each with the weight of one observation of it.
    """
    p, solved = features.width, moments if prior.fit_intercept else moments.about_zero()

    def posterior(
        tuning: Tuning | Callable[[], Tuning], coef: Array, root: Array | None
    ) -> LinearPosterior:
        centre, offset = solved.mean[:p], solved.mean[p:]
        return LinearPosterior(
            tuning,
            features,
            centre,
            offset,
            coef,
            root,
            moments.weight,
            prior.fit_intercept,
            moments,
        )

    def tuned() -> tuple[Tuning, Eigensystem]:
        system = Eigensystem.of(solved, p, dtype)
        system = system.resolved() if prior.fixed_penalty == 0 else system
        floor = max(system.roundoff, 1e-13 * system.values.max(initial=0.0))
        spectrum = Spectrum(system.values, system.cross**2, system.total, 0.0, floor, p)
        path = learned and partial(_leave_one_out_path, features, solved, system, prior, learned)
        # `asked` is the penalty of the user or the criterion. Round-off may call for a larger one.
        spectrum, asked, unit, is_raised = prior.tune(spectrum, observations(), path)
        penalty = max(asked, system.roundoff) if asked else 0.0
        noise = prior.choose_noise(spectrum, penalty, unit, moments.mean[p:])
        return Tuning(penalty, penalty - asked, noise, unit, is_raised), system

    if (given := prior.fixed_penalty) and not (solved.is_root or prior.least_penalty):
        trace = np.full(1, solved.matrix.trace())  # no eigenvalue is larger
        if given > _STEADY * roundoff_of(trace, solved, p, float(np.finfo(dtype).eps)):
            system = solved.matrix[:, :p].copy()
            system.flat[:: p + 1] += given
            _, coef, failed = lapack.dposv(system.T, solved.matrix[:, p:], overwrite_a=True)
            if not failed:
                return posterior(lambda: tuned()[0], coef, None)
    tuning, eigen = tuned()
    is_steady = not solved.is_root and tuning.penalty > _STEADY * eigen.roundoff
    root = None if is_steady else eigen.basis.vectors / np.sqrt(eigen.values + tuning.penalty)
    return posterior(tuning, eigen.coefficients(tuning.penalty), root)


def _leave_one_out_path(
    features: FeatureMap,
    moments: Moments,
    system: Eigensystem,
    prior: Prior,
    learned: Callable[[], tuple[Rows, Array]],
) -> LeaveOneOutPath:
    (rows, left_out), p, vectors = learned(), features.width, system.basis.vectors
    centre, offset, base = moments.mean[:p], moments.mean[p:], prior.fit_intercept / moments.weight
    projections = map_rows(lambda X: (features(X) - centre) @ vectors, rows.X, strip_rows(p))
    return LeaveOneOutPath(projections, system.cross, rows.Y - offset, rows.weights, left_out, base)
