"""Random effects of whole numbers that act as names, such as a store's or a school's.

Neighbouring values have nothing in common there, which no smooth unit can follow.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns
from stable_elm._numerics.fingerprints import fingerprints, row_keys
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._runtime.values import cached_property
from stable_elm.models.calibration.held_out import HeldOut


@dataclass(frozen=True)
class RandomEffect(Part):
    """It evaluates to [variance in units of the noise | effect on each target]."""

    column: int
    values: Array  # sorted
    table: Array  # a row for each value, and a last one for any other

    def evaluate(self, ops: Ops, x: Value) -> Value:
        cells = x[:, self.column : self.column + 1]
        if ops is NUMPY:
            at = np.searchsorted(self.values[:-1], cells[:, 0])
            return self.table[np.where(self.values[at] == cells[:, 0], at, -1)]
        return ops.equal(cells, self.values) @ self._changes + self.table[-1]

    @cached_property
    def _changes(self) -> Array:
        return self.table[:-1] - self.table[-1]


@dataclass(frozen=True)
class RandomEffects(Part):
    """It evaluates to what is added to the predictions."""

    lookups: tuple[RandomEffect, ...]
    keys: Array  # sorted, of the learned rows that may yet be scored
    left_out: Array  # for each of those, what the lookups would give without it
    strength: float = 1.0  # fades with forgetting

    def without_rows(self) -> Self:
        return replace(self, keys=self.keys[:0], left_out=self.left_out[:0])

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def with_classes(self, width: int) -> Self:
        lookups = [
            replace(lookup, table=pad_columns(lookup.table, 1 + width)) for lookup in self.lookups
        ]
        return replace(self, lookups=tuple(lookups), left_out=pad_columns(self.left_out, 1 + width))

    def _summed(self, ops: Ops, x: Value) -> Value:
        first, *others = (lookup.evaluate(ops, x) for lookup in self.lookups)
        return self.strength * sum(others, first)

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self._summed(ops, x)[:, 1:]

    def corrected(self, ops: Ops, x: Value, mean: Value, variance: Value) -> tuple[Value, Value]:
        summed = self._summed(ops, x)
        return mean + summed[:, 1:], variance + summed[:, :1]

    def unseen(self, X: Array, targets: Array) -> Array:
        """The lookups' sum, with each row left out if it was learned."""
        summed = self._summed(NUMPY, X)
        is_learned = np.isin(keys := keys_of(X, targets), self.keys)
        at = np.searchsorted(self.keys, keys[is_learned])
        summed[is_learned] = self.strength * self.left_out[at]
        return summed

    def corrected_held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        summed = self.unseen(X, held_out.targets)
        means, variance = held_out.means + summed[:, 1:], held_out.variance + summed[:, 0]
        return replace(held_out, means=means, variance=variance)


def keys_of(X: Array, targets: Array) -> Array:
    return row_keys(fingerprints(X.astype(float), targets.astype(float)))
