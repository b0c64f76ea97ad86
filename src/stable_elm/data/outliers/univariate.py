"""Which values of one column cannot be measurements, judged by that column alone.

A real tail thins out by degrees, or its far values vary. A code for "no data", or a slip of the
hand, is one or two distinct values beyond a gap.
"""

import re
from itertools import pairwise

import numpy as np

from stable_elm._numerics.arrays import Array

FEWEST_TO_JUDGE = 8
MOST_OUTLIERS = 2  # a third distinct far value makes them a real group
_LEAST_CODE_RATIO = 3.0
_LOG_ODDS = 7.0  # a real tail leaves so wide a gap about once in e⁷ = 1,100 columns
_ABSURD_RATIO = 1e9
_VALUES_TO_SHOW_A_TAIL = 40
_N_ENDS = 4
_REPEATED_DIGITS = re.compile(r"-?(9{2,}[78]?(\.9+)?|9\.9{2,}|8{3,}|7{3,})|-999\.25|-1000+")
_INTEGER_LIMITS = {float(2**bits - less) for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1)}


def is_spelled_as_code(value: float) -> bool:
    """Such as -9999, 888 or 65535."""
    return abs(value) in _INTEGER_LIMITS or bool(_REPEATED_DIGITS.fullmatch(f"{value:.15g}"))


def gap_ratio(extent: float, typical: float, n_values: float, least: float) -> float:
    """The factor by which a value must pass the furthest of n, for a real tail not to explain it.

    In a tail of index ξ, the furthest of n values lies near n^ξ typical distances from the
    centre. The next value exceeds it by a factor r with probability r^(-1/ξ).
    """
    index = np.log(extent / typical) / np.log(max(n_values, 2))
    least *= max(_VALUES_TO_SHOW_A_TAIL / max(n_values, FEWEST_TO_JUDGE), 1)
    return float(np.clip(np.exp(min(_LOG_ODDS * index, 50)), least, _ABSURD_RATIO))


def outliers_among(distinct: Array, n_values: float, least_ratio: float) -> tuple[Array, Array]:
    """Among sorted distinct values: the codes, and the outliers, which another column may explain.

    ``n_values`` is how many values these stand for, if they are a sample.
    """
    if _thins_out(distinct):
        return distinct[:0], distinct[:0]
    is_code = np.zeros(len(distinct), bool)
    for end in {*range(len(distinct))[:_N_ENDS], *range(len(distinct))[-_N_ENDS:]}:
        is_code[end] = is_spelled_as_code(distinct[end])
    if len(body := distinct[~is_code]) < 2:
        return distinct[:0], distinct[:0]
    centre = body[len(body) // 2] / 2 + body[(len(body) - 1) // 2] / 2
    sizes = np.sort(np.abs(body - centre))
    typical = max(sizes[len(sizes) // 2], 1e-300)

    def needed(extent: float) -> float:
        return gap_ratio(max(extent, typical), typical, n_values, least_ratio)

    offsets, limit = distinct - centre, np.inf
    for n_outliers in range(MOST_OUTLIERS, 0, -1) if n_values >= FEWEST_TO_JUDGE else ():
        extent = sizes[-n_outliers - 1] if len(sizes) > 2 * n_outliers + 1 else np.inf
        if 0 < extent < np.inf and sizes[-n_outliers] > needed(extent) * extent:
            limit = sizes[-n_outliers]
            break
    is_outlier = ~is_code & (np.abs(offsets) >= limit)
    usual = offsets[~is_code & ~is_outlier]
    # Its spelling speaks against a code, so a narrower gap will do, on its own side alone.
    extents = np.maximum(np.where(offsets[is_code] > 0, usual.max(), -usual.min()), typical)
    ratios = [max(needed(extent) ** 0.25, _LEAST_CODE_RATIO) for extent in extents]
    is_code[is_code] = np.abs(offsets[is_code]) > ratios * extents
    is_absurd = is_outlier & (np.abs(offsets) > _ABSURD_RATIO * np.abs(usual).max())
    is_plausible = is_code & (distinct > 0) & (distinct < 1000)  # 99 may well be a price
    return distinct[is_code & ~is_plausible | is_absurd], distinct[
        is_outlier & ~is_absurd | is_plausible
    ]


def _thins_out(distinct: Array) -> bool:
    """A quick answer for most columns: neither end has even the narrowest gap that counts."""
    if len(distinct) <= 4 * (n := _N_ENDS + MOST_OUTLIERS + 1):
        return False
    centre = float(distinct[len(distinct) // 2])
    return all(
        abs(outer - centre) < _LEAST_CODE_RATIO * abs(inner - centre)
        for end in (distinct[:n], distinct[: -n - 1 : -1])
        for outer, inner in pairwise(end.tolist())
    )


def may_hold_outliers(probe: Array, low: Array, high: Array) -> Array:
    """A quick look at all columns: whether some rows leave a wide gap on the way to either end."""
    ordered = np.sort(np.vstack([probe, low, high]), axis=0)
    gaps, distances = np.diff(ordered, axis=0), np.abs(ordered - ordered[len(ordered) // 2])
    is_wide = (gaps > 0.35 * (high - low)) & (gaps > np.minimum(distances[1:], distances[:-1]))
    return is_wide.any(axis=0) & ((low != 0) | (high != 1))
