"""Targets far beyond all the others, told apart from the real tail of a skewed target.

A real tail thins out by degrees, however heavy it is. Gross errors stand beyond a gap.
"""

from collections.abc import Callable

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import fingerprints, row_keys

FEWEST_ROWS_TO_JUDGE = 30
_WILD_DISTANCE = 5  # in widths of the central 90% of the targets
MOST_SHARE = 0.05
_MOST_WILD_ROWS = 20_000
_PILE_SHARE = 0.3
_TAIL_ROWS, _FEWEST_TAIL_ROWS = 20, 8
_LEAST_TAIL_INDEX = 0.1
_CHANCE = 1e-3
_EXPLAINED_SHARE = 0.1
_FEWEST_REAL_ZEROS = 3


def fences(targets: Array) -> Array:
    """The two values between which no target is wild."""
    with np.errstate(over="ignore"):
        low, median, high = np.quantile(targets, [0.05, 0.5, 0.95])
        return np.nan_to_num(median + _WILD_DISTANCE * (high - low) * np.array([-1, 1]))


def piles_up(targets: Array) -> bool:
    """Whether one value, such as 0 for no claim, holds much of a target."""
    return bool(np.unique(targets, return_counts=True)[1].max() > _PILE_SHARE * len(targets))


def beyond_gap(sizes: Array, most: int) -> Array:
    """Whether each size is among the largest, up to ``most``, that stand beyond a gap.

    In a tail of index ξ the logarithm of the largest size exceeds the next by an exponential
    with mean ξ, and later gaps are smaller. Hill's estimate of ξ from the next k sizes makes
    the chance of a gap g at most (1 + g / kξ)⁻ᵏ.
    """
    logs = np.log(np.sort(sizes[sizes > 0])[::-1])
    for n in range(min(most, len(logs) - 2 * _FEWEST_TAIL_ROWS), 0, -1):
        if (gap := logs[n - 1] - logs[n]) > _LEAST_TAIL_INDEX:
            k = min(_TAIL_ROWS, (len(logs) - n) // 2)
            index = max(np.mean(logs[n : n + k] - logs[n + k]), _LEAST_TAIL_INDEX)
            if (1 + gap / (k * index)) ** -k < _CHANCE:
                return sizes >= np.sort(sizes)[-n]
    return np.zeros(len(sizes), dtype=bool)


def stand_apart(values: Array) -> Array:
    """Whether each value is wild, where nothing else is known of its row."""
    if len(values) < 2 or piles_up(values):
        return np.zeros(len(values), dtype=bool)
    distances = np.abs(values - np.median(values))
    # The inner quantiles, which a few errors among a few dozen values cannot reach.
    usual = np.quantile(distances, 0.8)
    if len(values) < 2 * FEWEST_ROWS_TO_JUDGE:  # too few to show a tail
        return distances > 8 * _WILD_DISTANCE * usual
    n_far = np.sum(distances > 2 * _WILD_DISTANCE * usual)
    return beyond_gap(distances, min(int(n_far), max(int(MOST_SHARE * len(values)), 2)))


def share_a_cause(X: Array, all_X: Array) -> bool:
    """Whether these rows lie in a narrower range of some input than chance would allow."""
    m = len(np.unique(X, axis=0))
    is_within = (X.min(axis=0) <= all_X) & (all_X <= X.max(axis=0))
    share = max(float(is_within.mean(axis=0).min()), 1 / len(all_X))
    return m > 2 and X.shape[1] * m * share ** (m - 1) < _CHANCE


def wild_rows(batch: Batch, column: int, known: Array) -> Rows:
    """The batch's rows whose target in ``column`` is wild, wherever they stand.

    ``known`` holds targets that were learned before. The result has that one target.
    """
    targets = np.r_[known, batch.sample.Y[:, column]]
    centre, fence = float(np.median(targets)), fences(targets)[1]
    # Where most targets are equal, the errors must be few among the others.
    share = MOST_SHARE * (np.mean(targets != centre) / 2 if piles_up(targets) else 1)
    most = int(np.clip(share * (len(known) + batch.n_distinct), 1, _MOST_WILD_ROWS))
    n_kept = most + 2 * _TAIL_ROWS + 1

    def furthest(rows: Rows) -> Rows:
        rows = rows[np.flatnonzero(rows.Y[:, 0] != centre)].merged()
        order = np.argsort(rows.Y[:, 0], kind="stable")
        return rows[np.union1d(order[:n_kept], order[-n_kept:])].copied()

    far = batch.source.fold(
        lambda rows, _: furthest(rows.with_targets(rows.Y[:, [column]].astype(float))),
        lambda a, b: furthest(a.joined(b)),
        "Looking for gross errors",
    )
    assert far is not None
    offsets, is_wild = np.r_[far.Y[:, 0], known] - centre, np.zeros(len(far), dtype=bool)
    # Each side has a tail of its own, unless it holds too few values to show one.
    for distances in (offsets, -offsets, np.abs(offsets)):
        n_far = int(np.sum(distances > fence - centre))
        is_wild |= beyond_gap(distances, min(most, n_far))[: len(far)]
    return far[is_wild]


def unexplained(wild: Rows, median: float, predict: Callable[[Array], Array]) -> Rows:
    """The wild rows of which a model of the others foresees next to nothing."""
    if len(wild) == 0:
        return wild
    return wild[((predict(wild.X) - median) / (wild.Y - median))[:, 0] < _EXPLAINED_SHARE]


def without_real_zeros(outliers: Rows) -> Rows:
    """Zeros that recur belong to a zero-inflated target, however far they are from the rest."""
    is_zero = outliers.Y[:, 0] == 0
    return outliers[~is_zero] if is_zero.sum() >= _FEWEST_REAL_ZEROS else outliers


def among(rows: Rows, others: Rows) -> Array:
    found = np.isin(rows.Y[:, 0], others.Y)
    own, known = (row_keys(fingerprints(each.X, each.Y)) for each in (rows[found], others))
    found[found] = np.isin(own, known)
    return found


def without(batch: Batch, column: int, outliers: Rows) -> Batch:
    """``outliers`` have the one target of ``column``."""

    def kept(rows: Rows) -> Rows:
        return rows[~among(rows.with_targets(rows.Y[:, [column]]), outliers)]

    return Batch.survey(batch.source.map(kept), len(batch.sample), batch.forgetting)
