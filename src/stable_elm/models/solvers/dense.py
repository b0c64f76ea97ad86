"""The dense Gaussian process (He et al., Eq. 11 and 15-19).

Training targets and a new one are jointly Gaussian, with the kernel as their covariance (Eq. 11).
With K the kernel among the training rows, k that between them and a new row, and A = K + σ² I, the
new target's posterior (Eq. 15) has

    mean     = k A⁻¹ Y                       (Eq. 16, and Eq. 18 for StaELM)
    variance = σ² + k(x, x) - k A⁻¹ kᵀ       (Eq. 19; Eq. 17 leaves out the σ²)

A row of weight w has the noise σ² / w. Leaving row i out gives it the error (A⁻¹Y)ᵢ / (A⁻¹)ᵢᵢ, so
one factorisation of A also gives every leave-one-out error (Rasmussen and Williams, "Gaussian
Processes for Machine Learning"). That takes N³ operations and N² numbers, so beyond a few thousand
rows `training_state` hands over to features.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.spectral import Eigenbasis
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.values import cached_property, changed
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.solvers.evidence import Prior, Spectrum
from stable_elm.models.solvers.leave_one_out import LeaveOneOutPath
from stable_elm.models.solvers.posterior import Posterior, Tuning

_LEAST_PENALTY = 1e-9  # kernels have unit diagonal; below this, variances lose their digits


class _Derived(NamedTuple):
    """What a model file leaves to be worked out again, since it is large."""

    embedded: Array
    factor: Factor
    whitened_ones: Array  # Rᵀ 1
    solved_ones: Array  # A⁻¹ 1

    @classmethod
    def of(cls, embedded: Array, factor: Factor) -> Self:
        ones = factor.root.sum(axis=0)
        return cls(embedded, factor, ones, factor.root @ ones)

    @property
    def root(self) -> Array:
        return self.factor.root


@dataclass(frozen=True)
class DensePosterior(Posterior):
    """mean = k(x, X) coef + offset, with A = K + penalty / weights and A⁻¹ = root rootᵀ.

    An intercept has a flat prior, which equals centring the features of a linear read-out.
    """

    kernel: Kernel
    groups: Replicates
    coef: Array
    offset: Array
    fit_intercept: bool
    at_hand: _Derived | None = None

    @property
    def width(self) -> int:
        return len(self.coef)

    @cached_property
    def embedded(self) -> Array:
        if self.at_hand:
            return self.at_hand.embedded
        return self.kernel.embed(NUMPY, self.groups.means.X)

    @cached_property
    def derived(self) -> _Derived:
        if self.at_hand:
            return self.at_hand
        require_memory(24 * self.width**2, "This model's variance", "Use a larger machine.")
        gram, weights = self.kernel.gram(self.embedded), self.groups.means.weights
        return _Derived.of(self.embedded, Factor.of(gram, weights, self.tuning.penalty))

    def solved_with(self, derived: _Derived) -> Self:
        """coef = A⁻¹ (Y - offset), where the offset is the generalised least-squares mean."""
        targets, offset = self.groups.means.Y, np.zeros(self.groups.means.Y.shape[1])
        if self.fit_intercept:
            precision = derived.whitened_ones @ derived.whitened_ones
            offset = targets[0] + derived.solved_ones @ (targets - targets[0]) / precision
        coef = derived.factor.solve(targets - offset)
        return replace(self, coef=coef, offset=offset, at_hand=derived)

    @property
    def misfit(self) -> Array:
        """The residual plus the penalty's term, of which the noise is a fixed share."""
        of_means = np.sum(self.coef * (self.groups.means.Y - self.offset), axis=0)
        return self.tuning.penalty * of_means + self.groups.scatter.sum(axis=0)

    @property
    def rows(self) -> Rows:
        """Those of `held_out`, in its order."""
        return self.groups.members

    def for_targets(self, groups: Replicates) -> Self:
        """The same system, solved for other targets at the same inputs."""
        other = replace(self, groups=groups).solved_with(self.derived)
        noise = self.tuning.noise * (other.misfit + 1e-300) / (self.misfit + 1e-300)
        return replace(other, tuned=replace(self.tuning, noise=np.maximum(noise, 1e-300)))

    def evaluate(self, ops: Ops, x: Value) -> Value:
        """The mean of Eq. 16 and 18."""
        return self._mean_and_similarities(ops, self.kernel.embed(ops, x))[0]

    def _mean_and_similarities(self, ops: Ops, embedded: Value) -> tuple[Value, Value]:
        stored = self.kernel.stored(ops, self.groups.means.X) if ops.has_tables else self.embedded
        similarities = self.kernel.evaluate(ops, embedded, stored)
        return similarities @ self.coef + self.offset, similarities

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """With Eq. 19 over σ². An intercept adds the variance of its own estimate."""
        embedded = self.kernel.embed(ops, x)
        mean, similarities = self._mean_and_similarities(ops, embedded)
        whitened, ones = (
            ops.times_upper(similarities, self.derived.root),
            self.derived.whitened_ones,
        )
        latent = ops.maximum(self.kernel.diagonal(ops, embedded) - ops.row_squares(whitened), 0.0)
        if self.fit_intercept:
            latent += ops.row_squares(1 - whitened @ ones[:, None]) / (ones @ ones)
        return mean, 1 + self.tuning.unit * latent / self.tuning.penalty

    def covariance(self, A: Array, B: Array) -> Array:
        embedded = [self.kernel.embed(NUMPY, rows) for rows in (A, B)]
        a, b = (
            NUMPY.times_upper(self.kernel.evaluate(NUMPY, part, self.embedded), self.derived.root)
            for part in embedded
        )
        latent, ones = self.kernel.evaluate(NUMPY, *embedded) - a @ b.T, self.derived.whitened_ones
        if self.fit_intercept:
            latent += np.outer(1 - a @ ones, 1 - b @ ones) / (ones @ ones)
        return self.tuning.unit * latent / self.tuning.penalty

    def held_out(self) -> HeldOut:
        """For every distinct row: leave its group out, then put back all but one observation."""
        members, single = self.groups.members, self.groups.observations.weights
        if self.fit_intercept and self.width == 1:
            return HeldOut(members.Y[:0], members.Y[:0], *np.empty((3, 0)))
        return self.without(single)

    def without(self, left_out: Array | None) -> HeldOut:
        """Each distinct row with this much of its weight left out; None for its whole group."""
        means, members = self.groups.means, self.groups.members
        _, factor, ones, solved_ones = self.derived
        precision = factor.precision
        if self.fit_intercept:
            precision = np.maximum(precision - solved_ones**2 / (ones @ ones), 1e-300)
        group = self.groups.group_of_member
        mean = (means.Y - self.coef / precision[:, None])[group]
        leverage = np.maximum(1 / (precision * self.tuning.penalty) - 1 / means.weights, 0)[group]
        if left_out is not None:  # the rest of the group comes back, as one more measurement
            kept_sum = (means.weights[:, None] * means.Y)[group] - left_out[:, None] * members.Y
            shrinkage = 1 + leverage * (means.weights[group] - left_out)
            mean = (mean + leverage[:, None] * kept_sum) / shrinkage[:, None]
            leverage = leverage / shrinkage
        variance = 1 + self.tuning.unit * leverage
        return HeldOut(members.Y, mean, variance, members.weights, self.groups.counts)

    def updated(self, news: Rows, fade: float) -> Self:
        """Border the factor with rows and columns for inputs that it does not hold yet."""
        tuning, old, n = self.tuning.faded(fade), self.derived, self.width
        embedded = np.concatenate([old.embedded, new := self.kernel.embed(NUMPY, news.X)])
        similarities = self.kernel.evaluate(NUMPY, new, embedded)
        np.fill_diagonal(similarities[:, n:], self.kernel.diagonal(NUMPY, new))
        whitened = NUMPY.times_upper(similarities[:, :n], old.root)
        corner = _corner(similarities[:, n:] - whitened @ whitened.T, news.weights, tuning.penalty)
        root = np.empty((len(embedded), len(embedded)), order="F")
        root[:n, :n], root[n:, :n], root[n:, n:] = old.root, 0, corner
        root[:n, n:] = old.root @ (whitened.T @ -corner)

        # A⁻¹ gains border · borderᵀ, and the offset moves so that the coefficients sum to 0.
        border, padding = root[:, n:], np.zeros((len(news), 1 + self.coef.shape[1]))
        ones = np.concatenate([old.whitened_ones, border.sum(axis=0)])
        solved_ones = np.concatenate([old.solved_ones, padding[:, 0]]) + border @ ones[n:]
        errors = corner.T @ (news.Y - similarities[:, :n] @ self.coef - self.offset)
        shift = self.fit_intercept * (ones[n:] @ errors) / (ones @ ones)
        coef = np.concatenate([self.coef, padding[:, 1:]]) + border @ errors
        return changed(
            self,
            tuned=tuning,
            groups=self.groups.with_new_inputs(news, fade),
            coef=coef - solved_ones[:, None] * shift,
            offset=self.offset + shift,
            at_hand=_Derived(embedded, Factor(root, tuning.penalty), ones, solved_ones),
        )


def _corner(latent: Array, weights: Array, penalty: float) -> Array:
    """The root for a few rows, whose covariance round-off may have left indefinite."""
    if len(latent) == 1:
        return (np.maximum(latent, 0) + penalty / weights) ** -0.5
    values, vectors = np.linalg.eigh(latent)
    return Factor.of((vectors * np.maximum(values, 0)) @ vectors.T, weights, penalty).root


def solve_dense(kernel: Kernel, groups: Replicates, prior: Prior) -> DensePosterior:
    """The posterior, at the penalty that the user fixed or that the prior's criterion chooses.

    A choice needs the kernel's eigenvalues. A fixed penalty needs one Cholesky factor alone.
    """
    means, embedded = groups.means, kernel.embed(NUMPY, groups.means.X)
    gram = kernel.gram(embedded)
    spectrum, asked, is_raised = None, prior.fixed_penalty, False
    if asked is None:
        spectrum, path = kernel_spectrum(gram, groups, prior)
        spectrum, asked, unit, is_raised = prior.tune(spectrum, groups.observations, path)
    factor = Factor.of(gram, means.weights, asked)
    penalty = factor.penalty
    tuning = Tuning(penalty, penalty - asked, np.empty(0), 1.0, is_raised)
    unsolved = DensePosterior(tuning, kernel, groups, means.Y, means.Y[0], prior.fit_intercept)
    solved = unsolved.solved_with(_Derived.of(embedded, factor))
    if spectrum is None:  # the misfit at this one penalty is all that the noise needs
        freedom = np.sum(1 - penalty * factor.precision / means.weights)
        count, weight = groups.observations.effective(float(freedom))
        nothing = np.empty((0, len(solved.offset)))
        spectrum = Spectrum(np.empty(0), nothing, solved.misfit, count - prior.fit_intercept, 0, 0)
        unit = prior.unit(weight)
    noise = prior.choose_noise(spectrum, penalty, unit, means.Y[0])
    return replace(solved, tuned=replace(tuning, noise=noise, unit=unit))


def kernel_spectrum(
    gram: Array, groups: Replicates, prior: Prior
) -> tuple[Spectrum, Callable[[], LeaveOneOutPath]]:
    """The spectrum that the kernel's features would have, from the weighted, centred Gram."""
    weights, targets = groups.means.weights, groups.means.Y
    scale = np.sqrt(weights)
    weighted = gram.copy()
    if prior.fit_intercept:
        shares = weights / weights.sum()
        targets = targets - targets[0]
        targets = targets - shares @ targets
        weighted -= shares @ weighted
        weighted -= (weighted @ shares)[:, None]
    weighted *= scale
    weighted *= scale[:, None]
    values, basis = Eigenbasis.of(weighted)
    values = np.maximum(values, 0)
    cross = np.sqrt(values)[:, None] * basis.coordinates(scale[:, None] * targets)
    total = weights @ targets**2 + groups.scatter.sum(axis=0)
    floor = _LEAST_PENALTY * float(weights.mean())
    count = float(groups.counts.sum()) - prior.fit_intercept

    def path() -> LeaveOneOutPath:
        members, group = groups.members, groups.group_of_member
        return LeaveOneOutPath(
            (basis.vectors * np.sqrt(values) / scale[:, None])[group],
            cross,
            members.Y + (targets - groups.means.Y)[group],
            members.weights,
            groups.observations.weights,
            prior.fit_intercept / weights.sum(),
        )

    return Spectrum(values, cross**2, total, count, floor, np.inf), path
