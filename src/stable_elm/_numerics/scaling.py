"""Column summaries, and the input scaling that is frozen from them.

Random weights only suit inputs of about unit size, so every layer starts with z = (x - offset) /
scale. He et al. scale to [-1, 1] for regression and to [0, 1] for classes, and Zhao et al. to [0,
1]. The default here is zero mean and, on average, unit variance. Summaries merge as moments do, so
the scaling is the same whether the rows are in memory, in a stream or on a cluster.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import EPSILON, Array, slices
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._runtime import compiled
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.values import cached_property, changed

_LEAST_SHARE_OF_RANGE = 0.25
_WIDE = 100  # columns
SCALINGS = ("auto", "standard", "symmetric", "unit", "none")
_BLOCK_CELLS = 2**18
_FOLD = 32  # NumPy is slow along short rows, so this many are laid end to end


@dataclass(frozen=True)
class Scaling(Part):
    """z = (x - offset) / scale."""

    offset: Array
    scale: Array

    def evaluate(self, ops: Ops, x: Value) -> Value:
        if ops is NUMPY and len(x) % _FOLD == 0 and x.size > 1024 and x.flags.c_contiguous:
            return self._for_folded_rows._applied(x.reshape(-1, _FOLD * x.shape[1])).reshape(
                x.shape
            )
        return self._applied(x)

    def _applied(self, x: Value) -> Value:
        scaled = x - self.offset
        scaled /= self.scale
        return scaled

    @cached_property
    def _for_folded_rows(self) -> "Scaling":
        return Scaling(np.tile(self.offset, _FOLD), np.tile(self.scale, _FOLD))


def _column_moments(X: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Each column's ends, and the weighted sums of u and u², for u from 0 to 1 between them.

    From its least value a column cannot cancel badly, and in units of its span not overflow.
    """
    unit = np.array(X.T, float, order="C")  # NumPy is slow along short rows
    low, high = unit.min(axis=1), unit.max(axis=1)
    unit -= low[:, None]
    unit *= 1 / np.where(high > low, high - low, 1.0)[:, None]
    return low, high, unit @ weights, np.square(unit, out=unit) @ weights


@dataclass(frozen=True)
class ColumnSummary:
    """Weighted mean, standard deviation and range of each column."""

    n_rows: int
    weight: float
    mean: Array
    deviation: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> Self:
        if X.size <= _BLOCK_CELLS:
            return cls._of_block(X, weights)
        blocks = slices(len(X), max(_BLOCK_CELLS // X.shape[1] // _FOLD, 1) * _FOLD)
        return reduce(cls.merge, map_threads(lambda b: cls._of_block(X[b], weights[b]), blocks))

    @classmethod
    def of_row(cls, row: Array, weight: float) -> Self:
        return cls(1, weight, row, np.zeros(len(row)), row, row)

    @classmethod
    def _of_block(cls, X: Array, weights: Array) -> Self:
        if len(X) == 1:
            return cls.of_row(X[0].astype(float), float(weights[0]))
        weights = np.array(weights)
        if loops := compiled.loops():
            n, d = X.shape
            fold = _FOLD if n % _FOLD == 0 and d < _FOLD and not np.ptp(weights) else 1
            wide = np.ascontiguousarray(X, float).reshape(-1, fold * d)
            low, high, sums, squares = loops.column_moments(wide, weights[: len(wide)], d)
        else:
            low, high, sums, squares = _column_moments(X, weights)
        total, span = float(weights.sum()), high - low
        variance = np.maximum(squares / total - (mean := sums / total) ** 2, 0)
        return cls(len(X), total, low + span * mean, span * np.sqrt(variance), low, high)

    def merge(self, other: Self) -> Self:
        total = self.weight + other.weight
        mine, theirs = self.weight / total, other.weight / total
        gap = other.mean - self.mean
        within = mine**0.5 * self.deviation
        if other.n_rows > 1:
            within = np.hypot(within, theirs**0.5 * other.deviation)
        return type(self)(
            self.n_rows + other.n_rows,
            total,
            self.mean + theirs * gap,
            np.hypot(within, (mine * theirs) ** 0.5 * gap),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def beside(self, *others: Self) -> Self:
        """With further columns of the same rows."""
        names = "mean", "deviation", "low", "high"
        parts = (np.concatenate([getattr(one, name) for one in (self, *others)]) for name in names)
        return type(self)(self.n_rows, self.weight, *parts)

    def rounded_outwards(self) -> Self:
        """With a range whose ends are no row's exact values."""
        span = self.high - self.low
        steps = 2.0 ** np.floor(np.log2(np.where(span > 0, span / 32, 1.0)))
        low = np.where(span > 0, np.floor(self.low / steps) * steps, self.low)
        high = np.where(span > 0, np.ceil(self.high / steps) * steps, self.high)
        return changed(self, low=low, high=high)

    def faded(self, factor: float) -> Self:
        return changed(self, weight=self.weight * factor)

    @property
    def is_constant(self) -> Array:
        """Columns that vary by round-off at most."""
        constant: Array = self.high - self.low <= 4 * EPSILON * np.abs(self.mean)
        return constant

    def scaling(self, kind: str) -> Scaling:
        span = self.high - self.low
        if kind == "none":
            return Scaling(np.zeros_like(span), np.ones_like(span))
        if kind == "auto":
            return self._floored_scaling()
        offset, scale = {
            "standard": (self.mean, self.deviation),
            "symmetric": (self.low + span / 2, span / 2),
            "unit": (self.low, span),
        }[kind]
        own_size = np.where(self.mean == 0, 1.0, np.abs(self.mean))
        return Scaling(offset, np.where(self.is_constant, own_size, scale))

    def _floored_scaling(self) -> Scaling:
        """Standardising blows up a column that is nearly always 0, such as a pixel at the edge.

        So no scale is below a share of its range. Then all are rescaled to a mean variance of 1.
        """
        standard, is_constant = self.scaling("standard"), self.is_constant
        if is_constant.all():
            return standard
        floored = np.maximum(self.deviation, _LEAST_SHARE_OF_RANGE * (self.high - self.low))
        ratios = self.deviation[~is_constant] / floored[~is_constant]
        floored *= max(np.sqrt(ratios @ ratios / len(ratios)), 1e-3)
        # Among many columns, one that never varied is most likely another such pixel.
        idle = (
            np.maximum(standard.scale, floored.max()) if len(floored) >= _WIDE else standard.scale
        )
        return Scaling(self.mean, np.where(is_constant, idle, floored))

    def limits(self, margin: float) -> tuple[Array, Array]:
        """The range, with ``margin`` times its width added on each side."""
        slack = margin * (self.high - self.low) + 4 * EPSILON * np.abs(self.mean)
        return self.low - slack, self.high + slack

    def holds(self, low: Array, high: Array) -> bool:
        """Whether all these values lie within the range."""
        return not (np.count_nonzero(low < self.low) or np.count_nonzero(high > self.high))

    def outside(self, X: Array, margin: float) -> Array:
        low, high = self.limits(margin)
        beyond: Array = (low > X) | (high < X)
        return beyond


def standardised(X: Array) -> Array:
    return ColumnSummary.of(X, np.ones(len(X))).scaling("standard")(X)
