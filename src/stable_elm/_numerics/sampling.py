"""Uniform samples of rows that are the same in memory, from files and on a cluster."""

from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import position_keys


def smallest(keys: Array, size: int) -> Array:
    """Positions of the ``size`` smallest keys, in their original order."""
    if len(keys) <= size:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, size)[size])  # keys never tie


class Keyed(Protocol):
    """Rows with an evenly distributed key each. Copies, and only those, share a key."""

    @property
    def keys(self) -> Array: ...

    def __len__(self) -> int: ...

    def __getitem__(self, positions: Array, /) -> Self: ...

    def joined(self, other: Self, /) -> Self: ...

    def merged(self) -> Self: ...

    def copied(self) -> Self: ...


K = TypeVar("K", bound=Keyed)


@dataclass(frozen=True)
class Sample(Generic[K]):
    """The distinct rows with the smallest keys, each with the weight of all its copies.

    It does not depend on how the rows were cut into chunks. With keys that come from the rows'
    contents, neither does it depend on their order or on copying.
    """

    rows: K
    size: int
    is_complete: bool = True

    @classmethod
    def of(cls, rows: K, size: int) -> Self:
        if len(rows) <= size:
            return cls((rows.merged() if len(rows) > 1 else rows).copied(), size)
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


def subsample(rows: Rows, size: int) -> Rows:
    return rows if len(rows) <= size else rows[smallest(position_keys(2**40, len(rows)), size)]


def shuffled_positions(n_rows: int) -> Array:
    """A fixed shuffle. Splits that need no seed add nothing to the variation between seeds."""
    return np.argsort(position_keys(2**41, n_rows))


def shuffled_columns(X: Array, span: slice | Array) -> Array:
    """A copy in which every row has another row's values in the columns of ``span``."""
    shuffled, order = X.copy(), shuffled_positions(len(X))
    shuffled[:, span] = X[:, span][np.roll(order, 1)[np.argsort(order)]]
    return shuffled
