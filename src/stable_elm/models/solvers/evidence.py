"""Choosing the penalty and the noise, by evidence or generalised cross-validation (GCV).

He et al. fix α and σ² by hand. Here the data choose, unless the user does. For n observations,
eigenvalues s of the centred scatter, and a penalty λ, the two criteria are

    -2 log evidence = Σ log(1 + s / λ) + n log σ² + (‖Y - Hβ‖² + λ ‖β‖²) / σ²
    GCV             = ‖Y - Hβ‖² / (n - 1.4 Σ s / (s + λ))²

The evidence is the probability of the targets with the weights integrated out (MacKay). Its first
term charges for flexibility, and its best σ² has a closed form. The Bayesian families use it. GCV
(Golub, Heath and Wahba) estimates the leave-one-out error and assumes no prior, so the plain ELM
uses that. Both depend on the data only through a `Spectrum`, from either solver.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.observations import Observations
from stable_elm.models.solvers.leave_one_out import LeaveOneOutPath

_GCV_CHARGE = 1.4  # extra cost per degree of freedom; plain GCV can favour interpolation
_STEPS = np.arange(-8, 9)
_MOST_RECOUNTS = 40  # only a guard: the count and the penalty settle in a few turns


@dataclass(frozen=True)
class Spectrum:
    """A ridge problem in the eigenbasis of the feature scatter. It scores any penalty in O(k)."""

    values: Array  # (k,) eigenvalues
    energy: Array  # (k, t) squared cross-moments of each eigenvector with each target
    total: Array  # (t,) sums of squared targets
    count: float  # observations, less one for an intercept
    floor: float  # the least penalty that round-off leaves meaningful
    width: float  # number of features

    @property
    def least_useful_penalty(self) -> float:
        """Far below the last eigenvalue of a rank-deficient problem, only round-off changes."""
        resolved = self.values[self.values > self.floor]
        is_deficient = len(resolved) < self.width - 1
        return max(self.floor, 1e-5 * float(resolved.min()) * is_deficient)

    def misfit(self, penalties: Array) -> Array:
        """Residual plus penalty term at the optimum, per penalty and target."""
        return self._left_of_total(1 / (self.values + penalties[:, None]))

    def residual_and_freedom(self, penalties: Array) -> tuple[Array, Array]:
        """‖Y - Hβ‖² per penalty and target, and `freedom`."""
        gains = 1 / (self.values + penalties[:, None])
        return self._left_of_total(gains * (1 + penalties[:, None] * gains)), gains @ self.values

    def freedom(self, penalties: Array) -> Array:
        """The effective number of parameters, Σ s / (s + λ): the trace of the hat matrix."""
        freedom: Array = (1 / (self.values + penalties[:, None])) @ self.values
        return freedom

    def _left_of_total(self, gains: Array) -> Array:
        left: Array = np.maximum(self.total - gains @ self.energy, 1e-14 * self.total + 1e-300)
        return left


class Choice(NamedTuple):
    spectrum: Spectrum  # with its count of observations
    penalty: float
    unit: float
    is_raised: bool  # by the check of uneven weights


@dataclass(frozen=True)
class Prior:
    """What the user fixed. None leaves a value to the data; penalty = noise / signal."""

    fit_intercept: bool
    criterion: str = "evidence"  # or one of the `baselines`, which have no single penalty
    penalty: float | None = None
    noise: float | None = None
    signal: float | None = None
    least_penalty: float = 0.0  # as raised on rows that are no longer at hand

    @property
    def fixed_penalty(self) -> float | None:
        if self.noise is not None and self.signal is not None:
            return self.noise / self.signal
        return self.penalty

    def tune(
        self,
        spectrum: Spectrum,
        observations: Observations,
        path: Callable[[], LeaveOneOutPath] | None,
    ) -> Choice:
        """Uneven weights are worth more observations to a more flexible fit.

        So their number and the penalty are found in turn, from a middling fit on.
        """
        if self.criterion == "leave_one_out" and self.penalty is None and path:
            best = path().best_penalty(spectrum.values, spectrum.floor)[1]
            return replace(self, penalty=best).tune(spectrum, observations, None)
        charge = _GCV_CHARGE if self.criterion == "gcv" else 1.0

        def effective(penalty: float) -> tuple[float, float]:
            freedom = spectrum.freedom(np.array([max(penalty, spectrum.floor)]))[0]
            return observations.effective(charge * freedom + self.fit_intercept)

        count = observations.effective(observations.counts @ observations.presence / 2)[0]
        for _ in range(_MOST_RECOUNTS):
            chosen = self.choose_penalty(replace(spectrum, count=count - self.fit_intercept))
            before, (count, weight) = count, effective(chosen)
            if abs(count / before - 1) < 1e-3:
                break
        penalty = max(chosen, self.least_penalty)
        is_open = self.fixed_penalty is None and self.noise is None
        if path and is_open and not observations.are_even:
            penalty = path().safer_penalty(spectrum.values, penalty)
        if penalty > chosen:
            count, weight = effective(penalty)
        spectrum = replace(spectrum, count=count - self.fit_intercept)
        return Choice(spectrum, penalty, self.unit(weight), penalty > chosen)

    def unit(self, weight: float) -> float:
        """A noise variance that the user fixed is that of a row of weight 1."""
        return weight if self.noise is None else 1.0

    def choose_penalty(self, spectrum: Spectrum) -> float:
        """A search on nested fixed grids, so that round-off in the data cannot move the result."""
        if self.fixed_penalty is not None:
            return self.fixed_penalty
        top = float(spectrum.values.max(initial=0.0))
        if top <= spectrum.floor or not spectrum.total.any() or spectrum.count <= 0:
            return max(top, 1.0)
        # Four points a decade, up to 10⁴ times the top eigenvalue, where the fit is a constant.
        grid = np.arange(np.ceil(4 * np.log10(spectrum.least_useful_penalty / top)), 17) / 4
        losses = self.loss(spectrum, top * 10**grid)
        best = grid[_best_position(losses, spectrum)]
        for step in (1 / 32, 1 / 256):
            near = np.minimum(np.maximum(best + step * _STEPS, grid[0]), grid[-1])
            best = near[np.argmin(self.loss(spectrum, top * 10**near))]
        return float(top * 10**best)

    def loss(self, spectrum: Spectrum, penalties: Array) -> Array:
        """-2 log evidence, or log GCV, summed over the targets that vary."""
        varying, n = spectrum.total > 0, spectrum.count
        if self.criterion == "gcv":
            residual, freedom = spectrum.residual_and_freedom(penalties)
            spare = np.maximum(n - _GCV_CHARGE * freedom, 1e-100)
            terms = np.log(residual) - 2 * np.log(spare)[:, None]
        else:
            noise = self._noise(spectrum, penalties)
            occam = np.log1p(spectrum.values / penalties[:, None]).sum(axis=1, keepdims=True)
            terms = occam + n * np.log(noise) + spectrum.misfit(penalties) / noise
        loss: Array = terms @ varying
        return loss

    def choose_noise(
        self, spectrum: Spectrum, penalty: float, unit: float, target_mean: Array
    ) -> Array:
        """σ² of one observation, for each target, at this penalty."""
        if self.noise is None and spectrum.count < 0.5:  # one row says nothing of the noise
            return np.where(target_mean == 0, 1.0, target_mean**2)
        noise: Array = self._noise(spectrum, np.array([max(penalty, spectrum.floor)]))[0]
        return noise / unit

    def _noise(self, spectrum: Spectrum, penalties: Array) -> Array:
        every_target = np.ones((len(penalties), len(spectrum.total)))
        if self.noise is not None:
            return self.noise * every_target
        if self.signal is not None:
            return self.signal * penalties[:, None] * every_target
        return spectrum.misfit(penalties) / spectrum.count


def _best_position(losses: Array, spectrum: Spectrum) -> int:
    """The least loss, unless it comes from interpolating rows that differ only by round-off.

    Those are fitted exactly by any interpolant, which both criteria reward without bound.
    The sign is a spectrum that runs out above the floor; the best interior dip is taken then.
    """
    if best := int(np.argmin(losses)):
        return best
    dips = 1 + np.flatnonzero((losses[1:-1] < losses[:-2]) & (losses[1:-1] <= losses[2:]))
    rank, resolved = spectrum.freedom(spectrum.floor * np.array([1.0, 100.0]))
    has_run_out = rank - resolved < max(0.5, 0.01 * rank) and rank < spectrum.width - 1.5
    if has_run_out and len(dips):
        return int(dips[np.argmin(losses[dips])])
    return best
