"""Telling when a plant is at rest. Forgetting then would trade its dynamics for one set point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array


@dataclass(frozen=True)
class SteadyStateDetector:
    """The signals [y | u] when the plant last moved, and the samples since then."""

    anchor: Array
    bands: Array  # a signal that stays this close has not moved
    n_still: int = 0

    def after(self, signals: Array) -> tuple[Self, Array]:
        """And for each sample, how many before it have stayed within the bands of the anchor."""
        anchor, n_still, counts = self.anchor, self.n_still, np.empty(len(signals), dtype=int)
        for t, sample in enumerate(signals):
            n_still += 1
            if np.count_nonzero(np.abs(sample - anchor) > self.bands):
                anchor, n_still = sample.copy(), 0
            counts[t] = n_still
        return type(self)(anchor, self.bands, n_still), counts
