"""A table model's domain, and the rows that leave it.

A later date is no extrapolation in itself, so the range of a time is open at its upper end.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import listing
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import ExtrapolationWarning, warn
from stable_elm.data.domain.domain import Domain
from stable_elm.data.encoding.inputs import Inputs

# In widths of the range. These only decide on warnings.
_DRIFT_MARGIN = 0.5
_FAR_MARGIN = 1.0
_OPEN = 1e30  # beyond any time, and finite in single precision


@dataclass(frozen=True)
class OutsideRule:
    margin: float = 0.25  # beyond a column's range, in widths of it
    least_share: float = 0.25  # of its weight that a row must keep, to count as remembered
    usual_share: float = 0.995  # of the training rows, whose variance counts as usual
    open_columns: tuple[int, ...] = ()  # the encoded ones that hold a time


@dataclass(frozen=True)
class KnownRange(Domain):
    """By encoded column."""

    inputs: Inputs
    seen: ColumnSummary
    remembered: ColumnSummary | None  # with the weights that forgetting left; None without any
    rule: OutsideRule

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        seen: ColumnSummary,
        remembered: ColumnSummary | None,
        rule: OutsideRule,
    ) -> Self:
        return cls(seen.low, seen.high, rule.margin, inputs, seen, remembered, rule)

    def limits(self, margin: float) -> tuple[Array, Array]:
        """A column that never varied has no margin. A token names a thing, and so has no range."""
        (low, high), is_token = self.seen.limits(margin), self.inputs.is_token
        high[list(self.rule.open_columns)] = _OPEN
        return np.where(is_token, -1.0, low), np.where(is_token, 2.0**24, high)

    def outside(self, ops: Ops, x: Value) -> Value:
        low, high = self._remembered_within(self.margin)
        return ops.row_max(ops.maximum(ops.greater(low, x), ops.greater(x, high)))

    def warn_of(self, X: Array) -> None:
        if self.remembered is None and self.seen.holds(X, X):
            return
        low, high = self.quiet_limits
        if not np.count_nonzero(is_outside := (low > X) | (high < X)):
            return
        is_far, mark = self.is_beyond(X, _FAR_MARGIN), "outside_training (--flag-outside) marks"
        for is_flagged, where in (
            (is_far, "far outside the training range"),
            (is_outside & ~is_far, "where the model has forgotten its rows"),
        ):
            if columns := _columns(self.inputs, is_flagged):
                warn(f"Values of {columns} lie {where}; {mark} the rows.", ExtrapolationWarning)

    @cached_property
    def quiet_limits(self) -> tuple[Array, Array]:
        return self._remembered_within(_FAR_MARGIN)

    def _remembered_within(self, margin: float) -> tuple[Array, Array]:
        """A row of weight w that is still remembered has w (x - mean)² within the scatter."""
        (low, high), left = self.limits(margin), self.remembered
        if left is None:
            return low, high
        n_rows = left.weight * self.seen.n_rows / self.seen.weight
        reach = left.deviation * np.sqrt(n_rows / self.rule.least_share) + 1e-9 * np.abs(left.mean)
        reach = np.where(self.inputs.is_token, np.inf, reach)
        high = np.where(high == _OPEN, high, np.minimum(high, left.mean + reach))
        return np.maximum(low, left.mean - reach), high


def warn_of_drift(inputs: Inputs, frozen_on: ColumnSummary, batch: ColumnSummary) -> None:
    if frozen_on.holds(batch.low, batch.high):
        return
    is_beyond = frozen_on.outside(np.array([batch.low, batch.high]), _DRIFT_MARGIN)
    if columns := _columns(inputs, is_beyond):
        warn(
            f"Values of {columns} lie far outside the range on which the scaling was frozen, "
            "where hidden units may saturate. Fit again on rows that cover that range.",
            ExtrapolationWarning,
        )


def _columns(inputs: Inputs, is_flagged: Array) -> str:
    is_flagged = is_flagged.max(axis=0) & ~inputs.is_token
    return listing(inputs.columns_of(is_flagged)) if is_flagged.any() else ""
