"""Page's CUSUM tests. Each gives, row by row, whether its alarm is on.

A NaN is a row that was not measured: it leaves the test as it stands.
"""

from itertools import accumulate

import numpy as np

from stable_elm._numerics.arrays import Array

_SHIFT = 1.5  # in standard deviations: the size that the test is quickest to find
# In log likelihood ratio. A steady stream then passes it about once in 200,000 rows.
_EVIDENCE = 11.25
_CEILING = 1.5  # times the limit, so that an alarm ends soon after its cause


def _passes(evidence: Array, limit: float) -> Array:
    """Sᵗ = max(0, Sᵗ⁻¹ + evidence). The alarm goes on above the limit, and off below half of it."""
    ceiling, steps = _CEILING * limit, np.nan_to_num(evidence).tolist()
    sums = np.array(list(accumulate(steps, lambda s, e: min(max(s + e, 0), ceiling), initial=0.0)))
    is_decided = (sums > limit) | (sums < limit / 2)
    latest = np.maximum.accumulate(np.where(is_decided, np.arange(len(sums)), 0))
    return (sums[latest] > limit)[1:]


def has_risen(z: Array, n_tests: int, correlation_time: float = 1.0) -> Array:
    """Whether the mean of standard normal scores has moved up. ``n_tests`` share the rate."""
    return _passes(_SHIFT * (z - _SHIFT / 2) / correlation_time, _EVIDENCE + np.log(n_tests))


def is_too_often(
    happened: Array, chance: Array | float, odds: float, n_tests: int, correlation_time: float = 1.0
) -> Array:
    """Whether an event of this ``chance`` now has ``odds`` times the odds."""
    evidence = happened * np.log(odds) - np.log1p(chance * (odds - 1))
    return _passes(evidence / correlation_time, _EVIDENCE + np.log(n_tests))


def persists(flags: Array, n_rows: int) -> Array:
    """Whether a flag has been up for so many rows; each row without it takes half a row off."""
    if not flags.any():
        return flags
    return _passes(np.where(flags, 1.0, -0.5), n_rows - 0.25)
