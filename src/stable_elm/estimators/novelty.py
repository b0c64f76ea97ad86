"""The range that a model has learned, and the rows that leave it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stable_elm._checks import listing
from stable_elm._core.arrays import Array
from stable_elm._core.scaling import ColumnSummary
from stable_elm._warnings import ExtrapolationWarning, warn
from stable_elm.tables.inputs import Inputs

# In widths of the range.
_NOVELTY_MARGIN = 0.25
_DRIFT_MARGIN = 0.5
_FAR_MARGIN = 1.0
_LEAST_SHARE_OF_A_ROW = 0.25


@dataclass(frozen=True)
class KnownRange:
    inputs: Inputs
    seen: ColumnSummary
    remembered: ColumnSummary | None  # with the weights that forgetting left; None without any

    def outside(self, X: Array) -> Array:
        is_beyond = self.seen.outside(X, _NOVELTY_MARGIN) | self._forgotten(X)
        return np.asarray(is_beyond.any(axis=1))

    def warn_of(self, X: Array) -> None:
        low, high = self._quiet_limits
        if not np.count_nonzero((low > X) | (high < X)):
            return
        is_far, mark = self.seen.outside(X, _FAR_MARGIN), "outside_training (--flag-outside) marks"
        for is_flagged, where in (
            (is_far, "far outside the training range"),
            (self._forgotten(X) & ~is_far, "where the model has forgotten its rows"),
        ):
            if columns := _columns(self.inputs, is_flagged):
                warn(f"Values of {columns} lie {where}; {mark} the rows.", ExtrapolationWarning)

    def _forgotten(self, X: Array) -> Array:
        low, high = self._remembered_limits
        return (low > X) | (high < X)

    @cached_property
    def _remembered_limits(self) -> tuple[Array, Array]:
        """A row of weight w that is still remembered has w (x - mean)² within the scatter."""
        left = self.remembered
        if left is None:
            return np.array(-np.inf), np.array(np.inf)
        n_rows = left.weight * self.seen.n_rows / self.seen.weight
        reach = left.deviation * np.sqrt(n_rows / _LEAST_SHARE_OF_A_ROW) + 1e-9 * np.abs(left.mean)
        return left.mean - reach, left.mean + reach

    @cached_property
    def _quiet_limits(self) -> tuple[Array, Array]:
        low, high = self.seen.limits(_FAR_MARGIN)
        return np.maximum(low, self._remembered_limits[0]), np.minimum(
            high, self._remembered_limits[1]
        )


def warn_of_drift(inputs: Inputs, frozen_on: ColumnSummary, batch: ColumnSummary) -> None:
    is_beyond = frozen_on.outside(np.array([batch.low, batch.high]), _DRIFT_MARGIN)
    if columns := _columns(inputs, is_beyond):
        warn(
            f"Values of {columns} lie far outside the range on which the scaling was frozen, "
            "where hidden units may saturate. Fit again on rows that cover that range.",
            ExtrapolationWarning,
        )


def _columns(inputs: Inputs, is_flagged: Array) -> str:
    return listing(inputs.columns_of(is_flagged.max(axis=0))) if is_flagged.any() else ""
