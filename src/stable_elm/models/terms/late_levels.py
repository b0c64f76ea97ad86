"""The effects of levels that first came in a later batch, when the kernel was already frozen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, pad_columns
from stable_elm._numerics.ops import NUMPY, Ops, Value

_PRIOR_ROWS, _PRIOR_EVENTS = 0.1, 0.5


@dataclass(frozen=True)
class LateLevels:
    """Of one category. A number moves by a level's mean error; a class's odds, by a ratio."""

    column: int  # that holds the level's number
    first: int  # the number of the first such level
    observed: Array  # (levels, 1 + t): the weight of its rows, and the sums of their targets
    expected: Array  # (levels, t): the sums that were predicted, without these effects

    def has(self, X: Array) -> Array:
        return X[:, self.column] >= self.first

    def _looked_up(self, ops: Ops, x: Value, table: Array) -> Value:
        numbers = self.first + np.arange(len(table), dtype=float)
        cells = x[:, self.column : self.column + 1]
        if ops is not NUMPY:
            return ops.equal(cells, numbers) @ table
        at = np.searchsorted(numbers[:-1], cells[:, 0])
        return table[at] * (numbers[at, None] == cells)

    def effects(self, ops: Ops, x: Value) -> Value:
        """[variance in units of the noise | effect on each target]."""
        variance = 1 / (self.observed[:, :1] + _PRIOR_ROWS)
        table = np.c_[variance, (self.observed[:, 1:] - self.expected) * variance]
        return self._looked_up(ops, x, table * (self.observed[:, :1] > 0))

    def reweighted(self, ops: Ops, x: Value, scores: Value) -> Value:
        ratios = (self.observed[:, 1:] + _PRIOR_EVENTS) / (self.expected + _PRIOR_EVENTS)
        found = self._looked_up(ops, x, np.c_[np.ones(len(ratios)), ratios])
        chances = positive(ops, scores) * (found[:, 1:] + 1 - found[:, :1])
        return scores + found[:, :1] * (chances / ops.row_sums(chances) - scores)

    def after(self, rows: Rows, predicted: Array, fade: float) -> Self:
        """``rows`` all have such a level, and their weights count observations."""
        at = rows.X[:, self.column].astype(int) - self.first
        n_more = max(int(at.max(initial=-1)) + 1 - len(self.observed), 0)
        observed, expected = (
            np.pad(pad_columns(sums * fade, width), [(0, n_more), (0, 0)])
            for sums, width in (
                (self.observed, 1 + rows.Y.shape[1]),
                (self.expected, rows.Y.shape[1]),
            )
        )
        np.add.at(observed, at, rows.weights[:, None] * np.c_[np.ones(len(at)), rows.Y])
        np.add.at(expected, at, rows.weights[:, None] * predicted)
        return replace(self, observed=observed, expected=expected)

    def with_classes(self, n_targets: int) -> Self:
        observed = pad_columns(self.observed, 1 + n_targets)
        return replace(self, observed=observed, expected=pad_columns(self.expected, n_targets))


def positive(ops: Ops, scores: Value) -> Value:
    return ops.maximum(scores, 0.0) + 0.01
