"""Spikes, steps and a late start, which a series' differences would otherwise repeat."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.records.record import Record

_JUMP = 8.0  # times the size that holds 80% of the changes; about 10 deviations
_MOST_JUMPS, _MOST_SHARE = 6, 0.01  # any more are the series' own habit
_GAP = 2.5  # times the largest of the other changes
_MOSTLY_STILL = 0.7
_SHORTEST_WAIT, _SHORTEST_SERIES = 4, 10


def _excess(signal: Array, season: int) -> Array:
    """Each change, less the median of those at its place in the season."""
    changes = np.diff(signal, axis=0)
    n_seasons = -(-len(changes) // season)
    padded = np.pad(changes, [(0, -len(changes) % season), (0, 0)], constant_values=np.nan)
    folded = padded.reshape(n_seasons, season, -1)
    # Of two changes that disagree, the smaller is the more likely one.
    tie_break = np.where(np.isfinite(folded).sum(axis=0) % 2, np.nan, 0.0)
    usual = np.nanmedian(np.vstack([folded, tie_break[None]]), axis=0)
    return changes - np.tile(usual, (n_seasons, 1))[: len(changes)]


def jump_limits(signal: Array, season: int) -> Array:
    """From the gaps between changes a season apart, which no median has flattered."""
    changes = np.diff(signal, axis=0)
    gaps = abs(changes[season:] - changes[:-season]) / np.sqrt(2)
    return _JUMP * np.quantile(gaps, 0.8, axis=0) + 1e-9 * abs(signal).max(axis=0)


def jumps(u: Array, z: Array, season: int, limits: Array) -> Array:
    """What to take from each change of z. A spike is two jumps that add up to nothing."""
    if len(z) < season + 3:
        return np.zeros_like(z[1:])
    excess = _excess(z, season)
    n_most = min(max(_MOST_JUMPS, int(_MOST_SHARE * len(z))), len(excess) - 1)
    is_jump = abs(excess) > np.maximum(limits, _GAP * np.sort(abs(excess), axis=0)[-n_most - 1])
    if u.shape[1]:  # a pulse of an input explains a jump, then or one sample later
        pulses = (abs(_excess(u, season)) > jump_limits(u, season) / 2).any(axis=1)
        is_jump[np.convolve(pulses, [1, 1])[:-1] > 0] = False
    taken = excess * is_jump
    for column, limit in zip(taken.T, limits, strict=True):
        at = np.flatnonzero(column)
        for first, second in pairwise(at):
            if second - first <= 2 and abs(net := column[first] + column[second]) < limit:
                column[[first, second]] -= net / 2
    return taken


def jump_notes(taken: Array, first: int = 1) -> tuple[tuple[str, type[UserWarning]], ...]:
    if not len(at := np.flatnonzero(taken.any(axis=1))):
        return ()
    text = (
        f"The series jumps at samples {listing((first + at).tolist())}, far more than elsewhere. "
        "Forecasts leave out a spike, and go on from a step without repeating it."
    )
    return ((text, DataWarning),)


def without(z: Array, taken: Array) -> Array:
    """The earlier values move to the latest level.

    Only the next value can tell whether a jump at the very end is a step. Until then it counts as
    a spike, unless the series moves by steps alone, as a list price does.
    """
    moved = z + np.vstack([np.cumsum(taken[::-1], axis=0)[::-1], 0 * z[:1]])
    if not taken[-1:].any():
        return moved
    is_spike = ~taken[-3:-1].any(axis=0) & (np.mean(z[1:] == z[:-1], axis=0) < _MOSTLY_STILL)
    return moved - taken[-1] * is_spike


def since_launch(record: Record) -> Record:
    """Without the zeros or blanks before a series began. A short start is padded, to be fitted."""
    is_idle = (np.nan_to_num(record.y) == 0).any(axis=1)
    if is_idle.all() or not (first := int(np.argmin(is_idle))):
        return record
    idle_runs = np.diff(np.flatnonzero(np.diff(is_idle[first:], prepend=0, append=0)))[::2]
    if first < _SHORTEST_WAIT + 2 * idle_runs.max(initial=0):  # such runs are the series' habit
        return record
    warn(f"The series begins at sample {first}, so the earlier ones are left out.", DataWarning)
    start, y = max(min(first, len(record.y) - _SHORTEST_SERIES), 0), record.y.copy()
    y[:first] = y[first]
    return replace(record, y=y).part(start, len(y))
