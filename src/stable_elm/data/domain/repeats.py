"""How long a signal keeps one value, which tells a frozen instrument from a quiet one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array

FEWEST_ROWS, _ROWS_TO_SHOW_SHUFFLING = 20, 1000
_LEAST_FROZEN, _NEVER = 8, 2**31 - 1
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_FEW_VALUES = 1 / 12  # the chance that two unrelated rows agree


def run_lengths(X: Array) -> Array:
    """For each cell, the rows up to it that have had its value without a break."""
    rows = np.arange(len(X))[:, None]
    is_new = np.vstack([np.ones_like(X[:1], bool), X[1:] != X[:-1]])
    return rows + 1 - np.maximum.accumulate(np.where(is_new, rows, 0), axis=0)


def frozen_after(holds: Array) -> Array:
    """The run of one value beyond which an input counts as frozen."""
    return np.where(holds > 0, _LEAST_FROZEN + 2 * holds, _NEVER)


def longest_holds(X: Array, thinning: float = 1.0, may_be_shuffled: bool = False) -> Array:
    """Each column's longest run, in rows of a table of which X holds one in ``thinning``.

    0 where a run would say nothing: the column takes few values, as a switch does.
    """
    if len(X) < FEWEST_ROWS:
        return np.zeros(X.shape[1], int)
    holds, repeats = np.ones(X.shape[1], int), np.mean(X[1:] == X[:-1], axis=0)
    if len(columns := np.flatnonzero(repeats)):
        signals, repeats = np.ascontiguousarray(X.T[columns]), repeats[columns]
        counts, firsts = _runs(np.sort(signals, axis=1))
        chance = np.add.reduceat(counts * (counts - 1), firsts) / (len(X) * (len(X) - 1))
        # Thinning shortens the runs that come from holding a value, but not those of chance.
        is_held = repeats > 2 * chance + 3 / len(X)
        longest = np.maximum.reduceat(*_runs(signals))
        if may_be_shuffled:  # then all the rows with one value may have come in a run
            longest = np.where(is_held, longest, np.maximum.reduceat(counts, firsts))
        factor = np.where(is_held | may_be_shuffled, thinning, 1)
        holds[columns] = np.ceil(longest * factor) * (chance < _FEW_VALUES)
    return holds


@dataclass(frozen=True)
class Repeats:
    """Of each column, across the batches of a stream."""

    digests: Array  # 16 bits of a hash of the last value, so that no row is kept
    lengths: Array  # of the run that it ends
    counts: Array  # of values that equal the one before
    n_rows: int

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.full(width, -1), np.zeros(width, int), np.zeros(width, int), 0)

    def after(self, X: Array) -> tuple[Self, Array]:
        """With the longest holds that these rows show."""
        ends = X[[0, -1]].astype(float).view(np.uint64)
        first, last = ((ends ^ ends >> 32) * _HASH_FACTOR >> 48).astype(int)
        carried = self.lengths * (first == self.digests)
        lengths = run_lengths(X) if len(X) > 1 else np.ones(X.shape, int)
        lengths = lengths + carried * (lengths > np.arange(len(X))[:, None])
        counts, n_rows = self.counts + (lengths > 1).sum(axis=0), self.n_rows + len(X)
        holds = lengths.max(axis=0)
        if n_rows <= _ROWS_TO_SHOW_SHUFFLING:  # shuffled runs of n leave about n repeats in all
            holds = np.maximum(holds, 3 * counts // 2 * (counts < 2 * _FEW_VALUES * n_rows))
        return type(self)(last, lengths[-1].copy(), counts, n_rows), holds


def _runs(signals: Array) -> tuple[Array, Array]:
    """The lengths of the runs in all the rows, and the position of each row's first."""
    is_new = np.ones(signals.shape, bool)
    np.not_equal(signals[:, 1:], signals[:, :-1], out=is_new[:, 1:])
    starts = np.flatnonzero(is_new)
    firsts = np.searchsorted(starts, np.arange(len(signals)) * signals.shape[1])
    return np.diff(starts, append=signals.size), firsts
