"""The random effect of a column of names: a store's number, or a level that came after the fit.

Neighbouring values have nothing in common there, which no smooth unit can follow. Each value gets
the mean of its rows' errors, shrunk towards 0 as if k more rows had shown no error (Henderson's
best linear unbiased predictor). For rows of total weight w,

    effect = Σ weight · (observed - expected) / (w + k),    variance = noise / (w + k)

The probability of a class is instead multiplied by the ratio of observed to expected counts.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, pad_columns
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.terms.base import Term, keys_of, looked_up

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels

_PRIOR_ROWS = 0.1  # of a late level, which the frozen kernel knows nothing of
_PRIOR_EVENTS = 0.5


@dataclass(frozen=True)
class RandomEffect(Term):
    start: int  # a row's value is the largest in the encoded columns from start to stop
    stop: int
    values: Array  # sorted
    weights: Array  # of each value's rows, in observations
    observed: Array  # (values, t): the sums of their targets
    expected: Array  # the sums that were predicted without this term
    prior_rows: float  # k
    unseen_variance: float
    keys: Array  # of learned rows that may yet be scored
    left_out: Array  # [variance | effects] of those, each without its fold
    first_late: int | None = None  # the values from this on are learned as they come
    is_ratio: bool = False

    @classmethod
    def of_late_levels(cls, column: int, first: int, n_targets: int, is_ratio: bool) -> Self:
        """Before any has come. The column holds each level's number."""
        none, sums, keys = np.zeros(0), np.zeros((0, n_targets)), np.zeros(0, np.uint64)
        tables = none, none, sums, sums, _PRIOR_ROWS, 0.0, keys, sums
        return cls(column, column + 1, *tables, first, is_ratio)

    @cached_property
    def _table(self) -> Array:
        """[variance | effects] for each value, and last for any other."""
        variance = 1 / (self.weights[:, None] + self.prior_rows)
        table = np.c_[variance, (self.observed - self.expected) * variance]
        if self.is_ratio:  # the first column only tells that the value is known
            ratios = (self.observed + _PRIOR_EVENTS) / (self.expected + _PRIOR_EVENTS)
            table = np.c_[np.ones(len(ratios)), ratios]
        unseen = np.r_[self.unseen_variance, np.zeros(self.observed.shape[1])]
        return np.vstack([np.where(self.weights[:, None] > 0, table, unseen), unseen])

    def _found(self, ops: Ops, x: Value) -> Value:
        cells = ops.row_max(x[:, self.start : self.stop])
        if ops is NUMPY:
            at = np.searchsorted(self.values[:-1], cells[:, 0])
            return self._table[np.where(self.values[at] == cells[:, 0], at, -1)]
        return (
            ops.equal(cells, self.values) @ (self._table - self._table[-1])[:-1] + self._table[-1]
        )

    def mean(self, ops: Ops, x: Value, mean: Value) -> Value:
        found = self._found(ops, x)
        if not self.is_ratio:
            return mean + found[:, 1:]
        chances = _positive(ops, mean) * (found[:, 1:] + 1 - found[:, :1])
        return mean + found[:, :1] * (chances / ops.row_sums(chances) - mean)

    def mean_and_variance(
        self, ops: Ops, x: Value, mean: Value, variance: Value, noise: Array
    ) -> tuple[Value, Value]:
        variance = variance if self.is_ratio else variance + self._found(ops, x)[:, :1]
        return self.mean(ops, x, mean), variance

    def held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        found = self._found(NUMPY, X)
        is_learned, at = looked_up(keys_of(X, held_out.targets), self.keys)
        found[is_learned] = self.left_out[at]
        means, variance = held_out.means + found[:, 1:], held_out.variance + found[:, 0]
        return replace(held_out, means=means, variance=variance)

    def learn(self, batch: Batch) -> Self:
        """Forgetting takes each effect back towards 0."""
        if batch.fade == 1:
            return self
        names = "weights", "observed", "expected", "left_out"
        return replace(self, **{name: getattr(self, name) * batch.fade for name in names})

    def is_late(self, X: Array) -> Array:
        return X[:, self.start] >= (self.first_late or np.inf)

    def with_late_rows(self, rows: Rows, predicted: Array) -> Self:
        """Their weights count observations."""
        assert self.first_late
        if self.is_ratio:
            predicted = _positive(NUMPY, predicted)
            predicted /= predicted.sum(axis=1, keepdims=True)
        at = rows.X[:, self.start].astype(int) - self.first_late
        n_values = max(at.max() + 1, len(self.values))

        def added(sums: Array, more: Array) -> Array:
            sums = np.concatenate([sums, np.zeros((n_values - len(sums), *sums.shape[1:]))])
            np.add.at(sums, at, (rows.weights * more.T).T)
            return sums

        return replace(
            self,
            values=self.first_late + np.arange(n_values, dtype=float),
            weights=added(self.weights, np.ones(len(at))),
            observed=added(self.observed, rows.Y),
            expected=added(self.expected, predicted),
        )

    def without_rows(self) -> Self:
        return replace(self, keys=self.keys[:0], left_out=self.left_out[:0])

    def with_classes(self, labels: "Labels") -> Self:
        return replace(
            self,
            observed=pad_columns(self.observed, labels.width),
            expected=pad_columns(self.expected, labels.width),
            left_out=pad_columns(self.left_out, 1 + labels.width),
        )


def _positive(ops: Ops, scores: Value) -> Value:
    return ops.maximum(scores, 0.0) + 0.01
