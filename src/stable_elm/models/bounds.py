"""The values that the targets can take."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array, whole_columns
from stable_elm._numerics.ops import Ops, Value
from stable_elm.data.batch import Batch
from stable_elm.data.targets import RealTargets

_FEWEST_ZEROS, _PILE_SHARE = 3, 0.02


@dataclass(frozen=True)
class Bounds:
    low: Array  # (t,), with infinities for open sides
    high: Array
    is_stated: bool  # by the user; otherwise a floor at 0, which the data may lift

    @classmethod
    def stated(cls, given: Any, n_targets: int) -> Self | None:
        try:
            low, high = (
                _side(side, default, n_targets)
                for side, default in zip(given, (-np.inf, np.inf), strict=True)
            )
        except (TypeError, ValueError):
            raise ValueError(
                "target_bounds must be (low, high), where each is a number, None for an open side, "
                f"or a list of those for the {n_targets} target(s); got {given!r}."
            ) from None
        if not (low < high).all():
            raise ValueError(f"target_bounds must have low below high; got {given!r}.")
        return cls(low, high, True) if np.isfinite([low, high]).any() else None

    @classmethod
    def floor(cls, batch: Batch) -> Self | None:
        """At 0, for counts and amounts that pile up there."""
        Y, copies = batch.sample.Y, batch.sample.n_copies
        n_zeros = copies @ (Y == 0)
        piles_up = (n_zeros >= _PILE_SHARE * copies.sum()) | whole_columns(Y)
        low = np.where(piles_up & (n_zeros >= _FEWEST_ZEROS), 0.0, -np.inf)
        return cls(low, np.full(len(low), np.inf), False).lifted(batch.target_range[0])

    @classmethod
    def from_sides(cls, sides: Any, is_stated: bool) -> Self:
        low, high = sides
        return cls(_side(low, -np.inf, len(low)), _side(high, np.inf, len(low)), is_stated)

    @property
    def sides(self) -> list[list[float | None]]:
        """With None where they are open, since a model file holds no infinity."""
        return [[x if np.isfinite(x) else None for x in side] for side in (self.low, self.high)]

    def lifted(self, least: Array) -> Self | None:
        """Without any floor that these least values pass."""
        if self.is_stated:
            return self
        low = np.where(least < self.low, -np.inf, self.low)
        return replace(self, low=low) if np.isfinite(low).any() else None

    def check(self, ends: Array, targets: RealTargets) -> None:
        """``ends`` holds the least and the largest value of each target."""
        if self.is_stated and (is_out := (ends < self.low) | (ends > self.high)).any():
            side, column = np.argwhere(is_out)[0]
            unnamed = "y" if targets.width == 1 else f"Column {column} of y"
            name = f"Target {targets.names[column]!r}" if targets.names else unnamed
            raise ValueError(
                f"{name} holds {float(ends[side, column])!r}, outside its target_bounds "
                f"[{self.low[column]:g}, {self.high[column]:g}]. Mend it, or widen the bounds."
            )

    def evaluate(self, ops: Ops, values: Value) -> Value:
        fault = values * 0.0  # NaN, so that a bound cannot hide an overflow
        for limits, held_to in ((self.low, ops.maximum), (self.high, ops.minimum)):
            if (is_closed := np.isfinite(limits)).any():
                held = held_to(values, np.where(is_closed, limits, 0.0))
                values = held if is_closed.all() else ops.where(is_closed, held, values)
        return values + fault


def _side(side: Any, default: float, n_targets: int) -> Array:
    cells = [side] * n_targets if np.ndim(side) == 0 else list(side)
    if len(cells) != n_targets or any(isinstance(cell, str | bool) for cell in cells):
        raise ValueError
    return np.array([default if cell is None else float(cell) for cell in cells])
