"""A check of the penalty by leave-one-out error, for rows of uneven weight.

Evidence and GCV take all rows to be equally hard to predict. The heavy rows of a rare class are
not: both criteria then favour a spike at each, which only leaving the row out exposes.
"""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.observations import Observations

_FACTORS = 10 ** (np.arange(33) / 4)


@dataclass(frozen=True)
class Probe:
    """Learned rows in the eigenbasis of the feature scatter."""

    projections: Array  # (n, k) of the centred features
    cross: Array  # (k, t) moments of each eigenvector with each target
    targets: Array  # (n, t) centred
    weights: Array
    left_out: Array  # the weight of one observation of each row
    intercept_leverage: float

    def safer_penalty(self, values: Array, penalty: float) -> float:
        """A larger penalty if it lowers the weighted error by more than chance would."""
        counts, squares = self.weights / self.left_out, self.projections**2
        shares = counts * Observations(counts, self.left_out).capped().weights
        shares /= shares.sum()
        scale = np.maximum(shares @ self.targets**2, 1e-300)

        def losses(penalty: float) -> Array:
            gains = 1 / (values + penalty)
            residuals = self.targets - self.projections @ (gains[:, None] * self.cross)
            spare = 1 - self.left_out * (squares @ gains + self.intercept_leverage)
            return (residuals**2 / scale).sum(axis=1) / np.maximum(spare, 1e-10) ** 2

        penalties = penalty * _FACTORS[: 1 + np.sum(penalty * _FACTORS < 100 * values.max())]
        trials = np.array(list(map(losses, penalties)))
        best = int(np.argmin((trials @ shares).round(9)))
        savings = trials[0] - trials[best]
        is_clear = shares @ savings > np.sqrt(shares**2 / counts @ savings**2)
        return float(penalties[best]) if is_clear else penalty
