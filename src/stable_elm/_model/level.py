"""An offset on the outputs, which follows a drifting level from a few measurements."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, warn

_FADE = 0.7  # so that lone values come to move the level by 0.3 of their error
_OUTLYING = 5.0  # deviations from the batch's median error


@dataclass(frozen=True)
class Level:
    offset: Array  # per output
    weight: Array  # of the measurements on which it rests

    @classmethod
    def unmoved(cls, n_outputs: int) -> Self:
        return cls(np.zeros(n_outputs), np.zeros(n_outputs))

    def after(self, errors: Array, weights: Array, deviation: Array, forgetting: float) -> Self:
        """``errors`` are measured less predicted, with this offset in; NaN where not measured.

        By default a batch counts evenly, and each of its values fades the earlier batches.
        """
        offset, weight = self.offset.copy(), self.weight.copy()
        for j, column in enumerate(errors.T):
            if not (n := np.count_nonzero(is_known := ~np.isnan(column) & (weights > 0))):
                continue
            shares = weights[is_known] * forgetting ** np.arange(n)[::-1]
            weight[j] = weight[j] * (_FADE if forgetting == 1 else forgetting) ** n + shares.sum()
            offset[j] += shares @ _winsorized(column[is_known], deviation[j]) / weight[j]
        return type(self)(offset, weight)


def _winsorized(errors: Array, deviation: float) -> Array:
    centre = np.median(errors)
    gaps = abs(errors - centre)
    is_outlier = gaps > _OUTLYING * max(deviation, 1.4826 * np.median(gaps), 1e-9 * abs(centre))
    if n_far := np.count_nonzero(is_outlier):
        warn(
            f"{n_far} of the {len(errors)} measurements lie far from the level that the others "
            f"show, by up to {gaps.max():.4g}, so they do not move the offset. Check them.",
            DataWarning,
        )
    return np.where(is_outlier, centre, errors)
