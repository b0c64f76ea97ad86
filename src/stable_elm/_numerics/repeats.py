"""How long a signal keeps one value, which tells a frozen instrument from a quiet one."""

import numpy as np

from stable_elm._numerics.arrays import Array

_FEWEST_ROWS = 20
_FEW_VALUES = 1 / 12  # the chance that two unrelated rows agree


def run_lengths(X: Array) -> Array:
    """For each cell, the rows up to it that have had its value without a break."""
    rows = np.arange(len(X))[:, None]
    is_new = np.vstack([np.ones_like(X[:1], bool), X[1:] != X[:-1]])
    return rows + 1 - np.maximum.accumulate(np.where(is_new, rows, 0), axis=0)


def longest_holds(X: Array, thinning: float = 1.0) -> Array:
    """Each column's longest run, in rows of a table of which X holds one in ``thinning``.

    0 where a run would say nothing: the column takes few values, as a switch does.
    """
    if len(X) < _FEWEST_ROWS:
        return np.zeros(X.shape[1], int)
    holds, repeats = np.ones(X.shape[1], int), np.mean(X[1:] == X[:-1], axis=0)
    if len(columns := np.flatnonzero(repeats)):
        signals, repeats = np.ascontiguousarray(X.T[columns]), repeats[columns]
        counts, firsts = _runs(np.sort(signals, axis=1))
        chance = np.add.reduceat(counts * (counts - 1), firsts) / (len(X) * (len(X) - 1))
        # Thinning shortens the runs that come from holding a value, but not those of chance.
        factor = np.where(repeats > 2 * chance + 3 / len(X), thinning, 1)
        longest = np.maximum.reduceat(*_runs(signals))
        holds[columns] = np.ceil(longest * factor) * (chance < _FEW_VALUES)
    return holds


def _runs(signals: Array) -> tuple[Array, Array]:
    """The lengths of the runs in all the rows, and the position of each row's first."""
    is_new = np.ones(signals.shape, bool)
    np.not_equal(signals[:, 1:], signals[:, :-1], out=is_new[:, 1:])
    starts = np.flatnonzero(is_new)
    firsts = np.searchsorted(starts, np.arange(len(signals)) * signals.shape[1])
    return np.diff(starts, append=signals.size), firsts
