"""A bounded record of which rows were learned, and with what weight: a bottom-k sketch.

Moments cannot tell 1,000 rows from ten copies of 100, yet the noise and the penalty depend on how
many distinct observations there were. So each row is hashed to a key, and the k rows with the
smallest keys are kept. Copies share a key, in whatever batch they come. If the k-th key lies a
share p of the way through the keys' range, there were about k / p distinct rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import row_keys
from stable_elm._numerics.observations import Observations, observations_per_row
from stable_elm._runtime.values import cached_property, changed

SKETCH_SIZE = 4000
FORGOTTEN = 1e-30
_MOST_UNSORTED = 256  # entries that wait to be merged, so that adding one row is cheap
_SAMPLING_SLACK = 0.05  # three standard errors of a count from TALLY_SIZE rows


@dataclass(frozen=True)
class BottomKSketch:
    """Fingerprints of the distinct rows with the smallest keys, with the totals of their copies.

    A row is here if key / 2⁶⁴ < ``limit`` · freshness, on which its copies in any batch agree. So
    tallies merge exactly, and are complete up to ``SKETCH_SIZE`` rows and a fair sample beyond.
    """

    hashes: Array  # (n, 2)
    weights: Array
    copies: Array
    freshness: Array  # what forgetting has left of the latest copy
    weight: float  # of all the rows that the entries stand for
    limit: float | None = None  # None while no row is left out
    combinations: int = 0  # as `input_combinations` gives them
    unknown_count: float = 0.0  # rows with no fingerprints: of format 1, or distilled from
    unknown_weight: float = 0.0
    is_distinct: bool = False  # known to hold no copies and all its rows, so it needs no sorting

    @classmethod
    def of(cls, rows: Rows, freshness: Array | None = None) -> Self:
        """``rows`` have their weights faded already."""
        hashes = rows.identified().hashes
        assert hashes is not None
        freshness = np.ones(len(rows)) if freshness is None else freshness
        total = float(rows.weights.sum())
        sketch = cls(hashes, rows.weights, rows.n_copies * freshness, freshness, total)
        return (
            sketch._reduced
            if len(rows) > SKETCH_SIZE or len(freshness) > 1 > freshness[0]
            else sketch
        )

    @classmethod
    def of_unknown_rows(cls, count: float, weight: float) -> Self:
        none = np.empty(0)
        return cls(np.empty((0, 2), np.uint64), none, none, none, 0.0, None, 0, count, weight)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def keys(self) -> Array:
        return row_keys(self.hashes)

    def concealed(self) -> Self:
        """With the same keys. The hash of a lone number can be undone, but not a sum of two.

        Only targets that take few values need a hash of their own, to count repeats.
        """
        if 2 * len(np.unique(self.hashes[:, 1])) <= len(self):
            return self
        sums = self.hashes.sum(axis=1)
        return replace(self, hashes=np.column_stack([np.zeros_like(sums), sums]))

    def faded(self, factor: float) -> Self:
        if factor == 1:
            return self
        return changed(
            self,
            weights=self.weights * factor,
            copies=self.copies * factor,
            freshness=self.freshness * factor,
            weight=self.weight * factor,
            limit=self.limit and min(self.limit / factor, 1 / FORGOTTEN),
            unknown_weight=self.unknown_weight * factor,
        )

    def merge(self, later: Self) -> Self:
        limits = [part.limit for part in (self, later) if part.limit is not None]
        both = type(self)(
            np.concatenate([self.hashes, later.hashes]),
            np.concatenate([self.weights, later.weights]),
            np.concatenate([self.copies, later.copies]),
            np.concatenate([self.freshness, later.freshness]),
            self.weight + later.weight,
            min(limits, default=None),
            max(self.combinations, later.combinations),
            self.unknown_count,
            self.unknown_weight,
        )
        return both._reduced if len(both) > SKETCH_SIZE + _MOST_UNSORTED else both

    @cached_property
    def _reduced(self) -> Self:
        """In the order of the keys, with copies merged and the limit applied."""
        order = np.argsort(self.keys, kind="stable")
        keys = self.keys[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        freshness = np.maximum.reduceat(self.freshness[order], starts)
        ranks = keys[starts] / 2**64 / np.maximum(freshness, FORGOTTEN)
        kept, limit = (freshness > FORGOTTEN) & (ranks < (self.limit or np.inf)), self.limit
        if kept.sum() > SKETCH_SIZE:
            limit = float(np.partition(ranks[kept], SKETCH_SIZE)[SKETCH_SIZE])
            kept &= ranks < limit
        return replace(
            self,
            hashes=self.hashes[order[starts[kept]]],
            weights=np.add.reduceat(self.weights[order], starts)[kept],
            copies=np.add.reduceat(self.copies[order], starts)[kept],
            freshness=freshness[kept],
            limit=limit,
        )

    @cached_property
    def _rows_per_entry(self) -> Array:
        if self.limit is None:
            return np.ones(len(self))
        rows: Array = 1 / np.minimum(self.limit * self.freshness, 1)
        # The known total makes the count exact for equal weights, unless one heavy row sways it.
        factor = self.weight / (rows @ self.weights)
        return rows * np.clip(factor, 1 - _SAMPLING_SLACK, 1 + _SAMPLING_SLACK)

    @cached_property
    def _per_row(self) -> Array:
        typical = float(np.average(self._rows_per_entry, weights=self.freshness))
        return observations_per_row(
            self.hashes, self.weights, self.copies, self.combinations, typical
        )

    @property
    def n_distinct(self) -> float:
        return self.unknown_count + (float(self._reduced._rows_per_entry.sum()) if len(self) else 0)

    @property
    def observations(self) -> Observations:
        counts, weights = np.empty(0), np.empty(0)
        if len(self):
            reduced = self if self.is_distinct else self._reduced
            counts = reduced._rows_per_entry * reduced._per_row
            weights = reduced.weights / reduced._per_row
        if self.unknown_count:
            counts = np.r_[counts, self.unknown_count]
            weights = np.r_[weights, self.unknown_weight / self.unknown_count]
        return Observations(counts, weights)

    def single_weights(self, rows: Rows) -> Array:
        """For learned, distinct rows: the weight of one observation, copies elsewhere included."""
        reduced, keys = self._reduced, rows.keys
        at = np.minimum(np.searchsorted(reduced.keys, keys), len(reduced) - 1)
        singles, is_known = (reduced.weights / reduced._per_row)[at], reduced.keys[at] == keys
        # The rows that the tally holds show how the others stand to their own weights.
        factor = np.median((singles / rows.weights)[is_known]) if is_known.any() else 1.0
        return np.where(is_known, singles, factor * rows.weights)
