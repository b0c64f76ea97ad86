"""Small regressions on a signal's lags, by which records and residuals are tested."""

import numpy as np
from scipy.special import fdtrc

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised


def lags_of(signal: Array, n_lags: int, first: int = 1) -> Array:
    """From sample ``n_lags`` on, a column for each of the lags up to that."""
    times = np.arange(n_lags, len(signal))[:, None] - np.arange(first, n_lags + 1)
    return signal[times].reshape(len(times), -1)


def left_by(target: Array, *columns: Array) -> tuple[Array, int]:
    """The residuals of a regression, and their degrees of freedom."""
    X = np.column_stack([np.ones(len(target)), *map(standardised, columns)])
    coef, _, rank, _ = np.linalg.lstsq(X, target, 1e-9)
    return target - X @ coef, len(target) - int(rank)


def variance_left(target: Array, *columns: Array) -> float:
    residuals, degrees = left_by(target, *columns)
    return float(residuals @ residuals / max(degrees, 1))


def adds_to(target: Array, known: Array, added: Array) -> float:
    """The F test's p-value."""
    (old, free_before), (new, free) = left_by(target, known), left_by(target, known, added)
    before, after = old @ old, new @ new
    if not free_before > free > 0 or before <= after:
        return 1.0
    ratio = (before - after) / (free_before - free) / max(after / free, 1e-300)
    return float(fdtrc(free_before - free, free, ratio))
