"""Uniform samples of rows that are the same in memory, from files and on a cluster."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._core.arrays import Array, Rows
from stable_elm._core.fingerprints import position_keys


def smallest(keys: Array, size: int) -> Array:
    """Positions of the ``size`` smallest keys, in their original order."""
    if len(keys) <= size:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, size)[size])  # keys never tie


@dataclass(frozen=True)
class Sample:
    """The distinct rows with the smallest keys, each with the weight of all its copies.

    The keys come from the rows' contents, so neither their order nor copying changes the sample.
    """

    rows: Rows
    size: int
    is_complete: bool = True

    @classmethod
    def of(cls, rows: Rows, size: int) -> Self:
        rows = rows.identified()
        if len(rows) == 1:
            return cls(rows.copied(), size)
        keys, enough = rows.keys, size
        while enough < len(keys):  # among copies, more rows are needed to hold `size` keys
            lowest = rows[np.flatnonzero(keys <= np.partition(keys, enough)[enough])].merged()
            if len(lowest) > size:
                break
            enough *= 8
        else:
            lowest = rows.merged()
        return cls(lowest[smallest(lowest.keys, size)].copied(), size, len(lowest) <= size)

    def merge(self, other: Self) -> Self:
        both = self.of(self.rows.joined(other.rows), self.size)
        return replace(
            both, is_complete=both.is_complete and self.is_complete and other.is_complete
        )


def thinned(rows: Rows, size: int) -> Rows:
    return rows if len(rows) <= size else rows[smallest(position_keys(2**40, len(rows)), size)]


def shuffled_positions(n_rows: int) -> Array:
    """A fixed shuffle. Splits that need no seed add nothing to the variation between seeds."""
    return np.argsort(position_keys(2**41, n_rows))


def shuffled_columns(X: Array, span: slice) -> Array:
    """A copy in which every row has another row's values in the columns of ``span``."""
    shuffled, order = X.copy(), shuffled_positions(len(X))
    shuffled[order, span] = X[np.roll(order, 1), span]
    return shuffled
