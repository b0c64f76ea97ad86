"""Least squares, ridge and Bayesian linear read-outs (He et al., Eq. 3 and 7-10)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stable_elm._core.arrays import EPSILON, Array, Rows, row_squares
from stable_elm._core.features import FeatureMap, InducingFeatures
from stable_elm._core.moments import Moments
from stable_elm._core.observations import Observations
from stable_elm._core.row_pass import map_rows, strip_rows
from stable_elm._readouts.calibration import HeldOut
from stable_elm._readouts.evidence import Prior, Spectrum
from stable_elm._readouts.posterior import Posterior, Tuning
from stable_elm._readouts.weighted_check import Probe

_WIDEST_SQUARE_ROOT = 4096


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
    root: Array
    weight: float
    fit_intercept: bool

    @property
    def width(self) -> int:
        return self.features.width

    @cached_property
    def intercept(self) -> Array:
        intercept: Array = self.offset - self.centre @ self.coef
        return intercept

    def mean(self, X: Array) -> Array:
        if isinstance(self.features, InducingFeatures):
            return self.features.similarities(X) @ self.basis_coef + self.intercept
        features = self.features(X)
        if features.dtype == np.float64:
            return features @ self.coef + self.intercept
        # In float32 the product is of centred features and unit-sized coefficients.
        centre, coef, size, offset = self._single_precision
        features -= centre
        return (features @ coef) * size + offset

    @cached_property
    def basis_coef(self) -> Array:
        """Coefficients on the raw similarities to the inducing rows."""
        assert isinstance(self.features, InducingFeatures)
        return self.features.whitener @ self.coef

    @cached_property
    def _single_precision(self) -> tuple[Array, Array, Array, Array]:
        centre = self.centre.astype(np.float32)
        size = np.maximum(np.abs(self.coef).max(axis=0), 1e-300)
        coef = (self.coef / size).astype(np.float32)
        return centre, coef, size, self.intercept + centre @ self.coef

    def mean_and_spread(self, X: Array) -> tuple[Array, Array]:
        mean, leverage, unexplained = self._evaluate(X)
        return mean, 1 + self.tuning.unit * (leverage + unexplained)

    def _evaluate(self, X: Array) -> tuple[Array, Array, Array]:
        """The mean, the leverage, and the variance that no amount of data would remove."""
        unexplained = np.zeros(len(X))
        if isinstance(self.features, InducingFeatures):
            features, remainder = self.features.with_remainder(X)
            unexplained += remainder / self.tuning.penalty
        else:
            features = self.features(X)
        centred = features - self.centre
        projected = centred @ self.root
        leverage = row_squares(projected) + self.fit_intercept / self.weight
        if self._is_thin and self.tuning.penalty > 0:
            outside = centred - (projected / row_squares(self.root.T)) @ self.root.T
            leverage += row_squares(outside) / self.tuning.penalty
        return centred @ self.coef + self.offset, leverage, unexplained

    @property
    def _is_thin(self) -> bool:
        return bool(self.root.shape[1] < self.root.shape[0])

    def held_out(self, learned: Rows, left_out: Array) -> HeldOut:
        """Taking ``left_out`` off a row's weight divides its residual by 1 - that · leverage."""
        mean, leverage, unexplained = self._evaluate(learned.X)
        spare = 1 - left_out * leverage
        known = spare > 1e-10  # an interpolated row says nothing about new ones
        spare[~known] = 1
        means = learned.Y - (learned.Y - mean) / spare[:, None]
        spread, weights = 1 + self.tuning.unit * (leverage / spare + unexplained), learned.weights
        return HeldOut(learned.Y, means, spread, weights * known, weights / left_out)

    @property
    def is_updatable(self) -> bool:
        """A thin root must be made square, which takes a penalty and width² numbers."""
        return not self._is_thin or (self.tuning.penalty > 0 and self.width <= _WIDEST_SQUARE_ROOT)

    def updated(self, row: Rows, fade: float) -> Self:
        """Potter's square-root form of recursive least squares."""
        tuning, row_weight = self.tuning.faded(fade), float(row.weights[0])
        weight = self.weight * fade + row_weight
        root = self.root
        if self._is_thin:
            axes, prior = root / np.linalg.norm(root, axis=0), self.tuning.penalty**-0.5
            root = (root - prior * axes) @ axes.T + prior * np.eye(self.width)
        share = self.fit_intercept * row_weight / weight
        pull = row_weight * (1 - share) / fade
        gap, target_gap = self.features(row.X)[0] - self.centre, row.Y[0] - self.offset
        projected = gap @ root
        direction, size = root @ projected * pull, 1 + pull * projected @ projected
        new_root = np.multiply.outer(direction / -(size + np.sqrt(size)), projected)
        new_root += root
        if fade != 1:
            new_root /= np.sqrt(fade)
        return replace(
            self,
            tuning=tuning,
            centre=self.centre + share * gap,
            offset=self.offset + share * target_gap,
            coef=self.coef + np.outer(direction / size, target_gap - gap @ self.coef),
            root=new_root,
            weight=weight,
        )


def solve_linear(
    features: FeatureMap,
    moments: Moments,
    observations: Observations,
    prior: Prior,
    dtype: str,
    learned: Callable[[], tuple[Rows, Array]] | None = None,
) -> LinearPosterior:
    """One eigendecomposition serves the penalty search, the coefficients and the variances.

    ``learned`` gives some of the rows, each with the weight of one observation of it.
    """
    p, target_mean = features.width, moments.mean[features.width :]
    if not prior.fit_intercept:
        moments = moments.about_zero()
    values, vectors, cross, total = _decompose(moments, p)
    roundoff = _roundoff(values, moments, p, float(np.finfo(dtype).eps))
    values = np.maximum(values, 0)
    if prior.fixed_penalty == 0:  # Moore-Penrose: drop what cannot be told from round-off
        kept = values > roundoff
        values, vectors, cross = values[kept], vectors[:, kept], cross[kept]
    floor = max(roundoff, 1e-13 * values.max(initial=0.0))

    def probe() -> Probe:
        assert learned is not None
        rows, left_out = learned()
        centre, offset = moments.mean[:p], moments.mean[p:]
        projections = map_rows(lambda X: (features(X) - centre) @ vectors, rows.X, strip_rows(p))
        base = prior.fit_intercept / moments.weight
        return Probe(projections, cross, rows.Y - offset, rows.weights, left_out, base)

    spectrum, asked, unit, is_raised = prior.tune(
        Spectrum(values, cross**2, total, 0.0, floor, p), observations, learned and probe
    )
    penalty = max(asked, roundoff) if asked else 0.0
    noise = prior.choose_noise(spectrum, penalty, unit, target_mean)
    return LinearPosterior(
        Tuning(penalty, penalty - asked, noise, unit, is_raised),
        features,
        centre=moments.mean[:p],
        offset=moments.mean[p:],
        coef=vectors @ (cross / (values + penalty)[:, None]),
        root=vectors / np.sqrt(values + penalty),
        weight=moments.weight,
        fit_intercept=prior.fit_intercept,
    )


def _decompose(moments: Moments, p: int) -> tuple[Array, Array, Array, Array]:
    """Eigenvalues and vectors of the feature scatter, their cross-moments, and Σy²."""
    spread = moments.spread
    if moments.is_root:
        vectors, singular, left = np.linalg.svd(spread[:, :p].T, full_matrices=False)
        targets = spread[:, p:]
        return singular**2, vectors, singular[:, None] * (left @ targets), (targets**2).sum(axis=0)
    values, vectors = np.linalg.eigh(spread[:p, :p])
    return values, vectors, vectors.T @ spread[:p, p:], np.maximum(np.diag(spread)[p:], 0)


def _roundoff(values: Array, moments: Moments, p: int, eps: float) -> float:
    """The size of eigenvalue that round-off alone could have made."""
    top = values.max(initial=0.0)
    uncentred = top + moments.weight * moments.mean[:p] @ moments.mean[:p]
    # The usual rank rule for a pseudo-inverse, and the features' own last digits.
    in_features = uncentred * max(EPSILON * max(p, min(moments.count, 1e4)), eps) ** 2
    in_products = max(
        8 * EPSILON * top, eps * values.sum() / np.sqrt(p), -4 * values.min(initial=0)
    )
    return float(max(in_features, 0 if moments.is_root else in_products, 1e-300))


def condition_number(moments: Moments, p: int) -> float:
    """κ of the weighted feature matrix. From a scatter it cannot be seen past about 1e8."""
    raw = moments.about_zero()
    if raw.is_root:
        singular = np.linalg.svd(raw.spread[:, :p], compute_uv=False)[: round(moments.count)]
    else:
        values = np.linalg.eigvalsh(raw.spread[:p, :p])
        singular = np.sqrt(np.maximum(values, EPSILON * values[-1]))
    return float(singular.max() / singular.min()) if singular.all() and len(singular) else np.inf
