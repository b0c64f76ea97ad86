"""Finding a series' season."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.signal import detrend, find_peaks
from scipy.special import fdtrc

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm.dynamics.records.autocorrelation import lagged_products
from stable_elm.dynamics.records.prepare import season_means
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.seasonal.jumps import jump_limits, jumps, without

_COMMON = (4, 7, 12, 24, 52)
_MOST_PEAKS, _MOST_SAMPLES, LONGEST_SEASON = 5, 50_000, 2500
_FEWEST_SAMPLES, _CHANCE = 12, 0.01
_UNUSUAL_SEASON = 8.0  # in AIC: the price of a season that only the data suggest


def found_season(record: Record) -> int:
    """The season whose means add most to a short autoregression with a trend; 1 if none does.

    Inputs can repeat for reasons of their own, so with them only the calendar's seasons count.
    """
    record = record.last(_MOST_SAMPLES)
    season = _likeliest(record)
    if len(record.y) < _FEWEST_SAMPLES:
        return season
    # A spike or a step can hide a season, or pass for one. A season's own peaks come again.
    is_lone = 0 < np.count_nonzero((taken := _jumps(record, 1)).any(axis=1)) <= 2
    if not (is_lone or _jumps(record, season).any()):
        return season
    steadied = _likeliest(replace(record, y=without(record.y, taken)))
    return steadied if is_lone or steadied > 1 else season


def _jumps(record: Record, season: int) -> Array:
    return jumps(record.u, record.y, season, jump_limits(record.y, season))


def _likeliest(record: Record) -> int:
    if len(record.y) < _FEWEST_SAMPLES or not np.ptp(record.y, axis=0).any():
        return 1
    y = record.y[:, np.ptp(record.y, axis=0) > 0]
    y = np.where((y > 0).all(axis=0), np.log(np.maximum(y, 1e-300)), y)
    y, u = standardised(y), standardised(record.u) if record.u.size else record.u
    prices = (
        {} if u.size else dict.fromkeys(_peaks(y), _UNUSUAL_SEASON) | dict.fromkeys(_COMMON, 2.0)
    )
    prices |= dict.fromkeys(record.clock.customary_seasons if record.clock else (), 0.0)
    longest = min(len(y) // 2, LONGEST_SEASON)
    if not (seasons := [season for season in sorted(prices) if 1 < season <= longest]):
        return 1
    known = np.column_stack([y[1:-1], y[:-2], u[2:], u[1:-1], np.arange(len(y) - 2) / len(y)])
    fits = {season: _SeasonFit.of(y[2:], known, season) for season in [1, *seasons]}
    best = min(fits, key=lambda season: fits[season].aicc + prices.get(season, 0))
    # AICc shuts out a season that is seen only twice, however clear it is. An F test does not.
    chances = {
        season: fits[season].chance(fits[1])
        for season in seasons
        if prices[season] < _UNUSUAL_SEASON
    }
    is_clear = best == 1 and any(chance < _CHANCE / len(chances) for chance in chances.values())
    return min(chances, key=chances.__getitem__) if is_clear else best


def _peaks(y: Array) -> Iterable[int]:
    """Of the autocorrelation of the series and of its changes: the first, and the highest."""
    for signal in (detrend(y, axis=0), np.diff(y, axis=0)):
        likeness = lagged_products(signal - signal.mean(axis=0)).sum(axis=1)
        lags = find_peaks(likeness[: min(len(y) // 2, LONGEST_SEASON) + 2])[0]
        yield from lags[:1].tolist()
        yield from lags[np.argsort(-likeness[lags])[:_MOST_PEAKS]].tolist()


class _SeasonFit(NamedTuple):
    n: int
    p: int  # parameters, the variance included
    log_variance: float

    @classmethod
    def of(cls, y: Array, known: Array, season: int) -> Self:
        y, known = (signal - season_means(signal, season) for signal in (y, known))
        variances = np.mean((y - known @ np.linalg.lstsq(known, y, 1e-9)[0]) ** 2, axis=0)
        # Exact recursions would tie, so a trace of what the means alone leave decides between them.
        variances += 1e-12 * y.var(axis=0) + 1e-24
        return cls(len(y), season + known.shape[1] + 1, float(np.log(variances).mean()))

    @property
    def aicc(self) -> float:
        spare = self.n - self.p - 1
        return self.n * self.log_variance + 2 * self.p * self.n / spare if spare > 0 else np.inf

    def chance(self, plain: "_SeasonFit") -> float:
        added, spare = self.p - plain.p, self.n - self.p + 1
        gain = max(np.expm1(plain.log_variance - self.log_variance), 0)
        return float(fdtrc(added, spare, gain * spare / added)) if spare > 0 else 1.0
