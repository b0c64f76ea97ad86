"""Leave-one-out error in closed form: to choose a penalty, or to check one under uneven weights.

A ridge fit is linear in the targets, so a row's error when it is left out is its residual over 1 -
h, with h its leverage (Allen's PRESS). If p is the row's features in the eigenbasis of the scatter,
whose eigenvalues are s, then h = Σ p² / (s + λ). So the whole path over λ takes two matrix
products.

Evidence and GCV take all rows to be equally hard to predict. The heavy rows of a rare class are
not: both criteria then favour a spike at each, which only leaving the row out exposes.
"""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.observations import Observations
from stable_elm._numerics.paired_test import beats
from stable_elm._runtime.values import cached_property

_FACTORS = 10 ** (np.arange(33) / 4)
_ABOVE_ROUND_OFF, _TIE = 1000, 1.001  # these errors divide by 1 - leverage, which loses digits


@dataclass(frozen=True)
class LeaveOneOutPath:
    """Learned rows in the eigenbasis of the feature scatter."""

    projections: Array  # (n, k) of the centred features
    cross: Array  # (k, t) moments of each eigenvector with each target
    targets: Array  # (n, t) centred
    weights: Array
    left_out: Array  # the weight of one observation of each row
    intercept_leverage: float

    @cached_property
    def _counts(self) -> Array:
        return self.weights / self.left_out

    @cached_property
    def _shares(self) -> Array:
        shares = self._counts * Observations(self._counts, self.left_out).capped().weights
        return shares / shares.sum()

    def _losses(self, values: Array, penalties: Array) -> Array:
        """(penalties, rows): squared leave-one-out errors, over the targets' mean squares."""
        gains = 1 / (values[:, None] + penalties)
        spare = 1 - self.left_out[:, None] * (self.projections**2 @ gains + self.intercept_leverage)
        squares = np.zeros(spare.shape)
        for target, cross in zip(self.targets.T, self.cross.T, strict=True):
            residuals = target[:, None] - self.projections @ (gains * cross[:, None])
            squares += residuals**2 / max(self._shares @ target**2, 1e-300)
        return (squares / np.maximum(spare, 1e-10) ** 2).T

    def best_penalty(
        self, values: Array, floor: float, fixed: float | None = None
    ) -> tuple[float, float]:
        """The least error, and its penalty. Near ties go to the larger."""
        least = max(_ABOVE_ROUND_OFF * floor, 1e-300)
        top = max(float(values.max(initial=0.0)), least)
        penalties = top * 10 ** (np.arange(8, 4 * np.log10(least / top) - 1e-9, -1) / 4)
        penalties = penalties if fixed is None else np.array([max(fixed, least)])
        errors = self._losses(values, penalties) @ self._shares
        best = int(np.argmax(errors <= _TIE * errors.min()))
        return round(float(errors[best]), 9), float(penalties[best])

    def safer_penalty(self, values: Array, penalty: float) -> float:
        """A larger penalty if it lowers the weighted error by more than chance would."""
        counts, shares = self._counts, self._shares
        penalties = penalty * _FACTORS[: 1 + np.sum(penalty * _FACTORS < 100 * values.max())]
        trials = self._losses(values, penalties)
        best = int(np.argmin((trials @ shares).round(9)))
        return float(penalties[best]) if beats(trials[best], trials[0], counts, shares) else penalty
