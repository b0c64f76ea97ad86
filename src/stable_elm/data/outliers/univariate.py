"""The one outlier test: which values lie beyond a gap that no real tail would leave.

In a tail of index ξ, the furthest of n values lies about n^ξ typical distances from the centre, and
the next value passes it by a factor r with probability r^(-1/ξ). So the other values give ξ, and ξ
gives the gap that chance leaves once in a thousand columns. A heavy tail needs a wide one.

The test says only that a value is far. What then becomes of it is for its callers: the screen of a
table, the screen of a plant's record, and AutoELM's screen of residuals.
"""

import re
from itertools import pairwise

import numpy as np

from stable_elm._numerics.arrays import Array

FEWEST_TO_JUDGE = 8
REMEDY = "If they are real, set drop_outliers=False (--keep-outliers)."
MOST_OUTLIERS = 2  # a third distinct far value makes them a real group
LEAST_TARGET_RATIO, LEAST_INPUT_RATIO = 5.0, 15.0  # inputs often have real, long tails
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


def _gap_ratio(extent: float, typical: float, n_values: float, least: float) -> float:
    """The factor by which a value must pass ``extent``, the furthest of n others."""
    index = np.log(max(extent, typical) / typical) / np.log(max(n_values, 2))
    least *= max(_VALUES_TO_SHOW_A_TAIL / max(n_values, FEWEST_TO_JUDGE), 1)
    return float(np.clip(np.exp(min(_LOG_ODDS * index, 50)), least, _ABSURD_RATIO))


def beyond_gap(sizes: Array, most: int, least_ratio: float, n_values: float | None = None) -> Array:
    """Whether each size is among the largest, up to ``most``, that stand beyond such a gap.

    ``n_values`` is how many values the sizes stand for, if they are a sample.
    """
    ordered, n_values = np.sort(sizes), n_values or len(sizes)
    typical = max(ordered[len(ordered) // 2], 1e-300)
    most = min(most, len(sizes) // 2 - 1) if n_values >= FEWEST_TO_JUDGE else 0
    for n_far in range(most, 0, -1):
        extent = ordered[-n_far - 1]
        if 0 < extent < ordered[-n_far] / _gap_ratio(extent, typical, n_values, least_ratio):
            return sizes >= ordered[-n_far]
    return np.zeros(len(sizes), bool)


def outliers_among(distinct: Array, n_values: float, least_ratio: float) -> tuple[Array, Array]:
    """Among sorted distinct values, the far ones: those that are codes, and the others.

    A code is spelled as one, or is absurdly large, as netCDF's 9.97e36 is.
    """
    none = distinct[:0], distinct[:0]
    if _thins_out(distinct):
        return none
    is_code = np.zeros(len(distinct), bool)
    for end in {*range(len(distinct))[:_N_ENDS], *range(len(distinct))[-_N_ENDS:]}:
        is_code[end] = is_spelled_as_code(distinct[end])
    if len(body := distinct[~is_code]) < 2:
        return none
    offsets = distinct - (body[len(body) // 2] / 2 + body[(len(body) - 1) // 2] / 2)
    sizes, is_far = np.abs(offsets[~is_code]), np.zeros(len(distinct), bool)
    is_far[~is_code] = beyond_gap(sizes, MOST_OUTLIERS, least_ratio, n_values)
    usual, typical = offsets[~is_code & ~is_far], max(np.sort(sizes)[len(sizes) // 2], 1e-300)

    # Its spelling speaks against a code, so a narrower gap will do, on its own side alone.
    for at in np.flatnonzero(is_code):
        extent = max(usual.max() if offsets[at] > 0 else -usual.min(), typical)
        ratio = max(_gap_ratio(extent, typical, n_values, least_ratio) ** 0.25, _LEAST_CODE_RATIO)
        is_code[at] = abs(offsets[at]) > ratio * extent
    is_absurd = is_far & (np.abs(offsets) > _ABSURD_RATIO * np.abs(usual).max())
    return distinct[is_code | is_absurd], distinct[is_far & ~is_absurd]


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
    ordered = np.concatenate([probe.T, low[:, None], high[:, None]], axis=1)
    ordered.sort()
    gaps = ordered[:, 1:] - ordered[:, :-1]
    is_wide = gaps > 0.35 * (high - low)[:, None]
    if np.count_nonzero(is_wide):
        distances = np.abs(ordered - ordered[:, ordered.shape[1] // 2, None])
        is_wide &= gaps > np.minimum(distances[:, 1:], distances[:, :-1])
    return is_wide.any(axis=1) & ((low != 0) | (high != 1))
