"""Values far beyond all the others, told apart from the real tail of a skewed distribution.

A real tail thins out by degrees, however heavy it is. Gross errors stand beyond a gap.
"""

import numpy as np

from stable_elm._numerics.arrays import Array

FEWEST_ROWS_TO_JUDGE = 30
_WILD_DISTANCE = 5  # in widths of the central 90% of the values
_MOST_SHARE = 0.05
_PILE_SHARE = 0.3
_TAIL_ROWS, _FEWEST_TAIL_ROWS = 20, 8
_LEAST_TAIL_INDEX = 0.1
_CHANCE = 1e-3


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
    """Whether each value is an outlier, where nothing else is known of its row."""
    if len(values) < 2 or piles_up(values):
        return np.zeros(len(values), dtype=bool)
    distances = np.abs(values - np.median(values))
    # The inner quantiles, which a few errors among a few dozen values cannot reach.
    usual = np.quantile(distances, 0.8)
    if len(values) < 2 * FEWEST_ROWS_TO_JUDGE:  # too few to show a tail
        return distances > 8 * _WILD_DISTANCE * usual
    n_far = np.sum(distances > 2 * _WILD_DISTANCE * usual)
    return beyond_gap(distances, min(int(n_far), max(int(_MOST_SHARE * len(values)), 2)))
