"""Where a model has seen data: the one record of it, for tables and for plants."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array

ABSURD = 10.0  # widths beyond the range, at which a value is no measurement


@dataclass(frozen=True)
class Domain:
    """Each column's range. Margins are in widths of it."""

    low: Array
    high: Array
    margin: float  # beyond this a row extrapolates

    def including(self, values: Array) -> Self:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    @property
    def widths(self) -> Array:
        """A column that never moved may yet move by its own size, or by 1."""
        return np.where(self.high > self.low, self.high - self.low, np.maximum(abs(self.high), 1))

    def limits(self, margin: float) -> tuple[Array, Array]:
        width = np.where(self.high > self.low, self.high - self.low, np.abs(self.high) + 1e-12)
        return self.low - margin * width, self.high + margin * width

    @property
    def plausible(self) -> tuple[Array, Array]:
        return self.low - ABSURD * self.widths, self.high + ABSURD * self.widths

    def is_beyond(self, values: Array, margin: float, first: int = 0) -> Array:
        """Of each value, in the columns from ``first`` on. A blank is not."""
        low, high = (limit[first:] for limit in self.limits(margin))
        return (values < low) | (values > high)
