"""Which samples are held out: whole quarters of a plant's records, or the future of a series."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm.dynamics.records.autocorrelation import lagged_products
from stable_elm.dynamics.records.prepare import fewest_samples
from stable_elm.dynamics.records.record import Record

N_FOLDS = 4
N_SETTLING = 50  # measured samples before a run
RUNAWAY = 30  # in standard deviations; a run is held here, where its error already rules it out
_MOST_SAMPLES_PER_FOLD = 8000
_REPEATS, _SHORTEST_QUARTERED = 0.9, 400  # a correlation, and a period

_CUTS, _ORIGINS_PER_CUT, _SHORTEST_HORIZON = (0.55, 0.7, 0.85), 8, 8


class Stretch(NamedTuple):
    fold: int
    first: int  # of the measured samples
    start: int
    stop: int


@dataclass(frozen=True)
class Splits:
    u: Array
    y: Array
    stretches: list[Stretch]

    @property
    def scale(self) -> Array:
        return scale_of(self.y)

    @property
    def n_measured(self) -> int:
        """Before the first run."""
        return self.stretches[0].start - self.stretches[0].first

    def samples(self, stretch: Stretch) -> tuple[Array, Array, int]:
        """The inputs, the outputs, and how many of those start the run."""
        span = slice(stretch.first, stretch.stop)
        return self.u[span], self.y[span], stretch.start - stretch.first


@dataclass(frozen=True)
class RollingOrigins(Splits):
    """Forecasts from later origins. A fold is the number of samples that its model may learn."""

    season: int

    @classmethod
    def of(cls, record: Record, season: int, horizon: int | None) -> Self:
        n, horizon = len(record.y), horizon or max(season, _SHORTEST_HORIZON)
        cuts = {max(int(share * n), fewest_samples(season)) for share in _CUTS}
        stretches = [
            Stretch(cut, 0, origin, min(origin + horizon, n))
            for cut, end in pairwise([*sorted(cut for cut in cuts if cut < n - 2), n - 1])
            for origin in np.unique(np.linspace(cut, end, _ORIGINS_PER_CUT, False, dtype=int))
        ]
        return cls(record.u, record.y, stretches, season)

    def before(self, cut: int) -> Record:
        return Record(self.u[:cut], self.y[:cut])

    @property
    def naive_score(self) -> float:
        """The RMSE of repeating the last season, in standard deviations."""
        errors = [
            y[n:] - repeated(y[:n], self.season, len(y) - n)
            for _, y, n in map(self.samples, self.stretches)
        ]
        return root_mean_square(np.vstack(errors) / self.scale)


def repeated(past: Array, season: int, n_samples: int) -> Array:
    """The last season, over and over."""
    return past[len(past) - season + np.arange(n_samples) % season]


@dataclass(frozen=True)
class BlockedFolds(Splits):
    """The records end to end, cut into contiguous quarters.

    Where the inputs repeat, one repeat would give away the next, so each repeat is quartered.
    """

    records: list[slice]
    period: int | None
    fold_of: Array  # each sample

    @classmethod
    def of(cls, records: list[Record], n_initial: int = 0) -> Self:
        lengths = [len(record.y) for record in records]
        spans = [slice(end - n, end) for n, end in zip(lengths, np.cumsum(lengths), strict=True)]
        lead = max(n_initial, min(N_SETTLING, int(np.median(np.repeat(lengths, lengths))) // 8))
        u, y = (np.vstack([getattr(record, name) for record in records]) for name in "uy")
        period = _period(u[spans[int(np.argmax(lengths))]])
        fold_of = np.arange(len(y)) * N_FOLDS // len(y)
        if period and period >= _SHORTEST_QUARTERED:
            fold_of = np.concatenate([np.arange(n) % period for n in lengths]) * N_FOLDS // period
        cuts, stretches = np.flatnonzero(np.diff(fold_of)) + 1, []
        for span in (span for span in spans if span.start + lead < span.stop):
            inner = cuts[(span.start + lead < cuts) & (cuts < span.stop)]
            for start, stop in pairwise([span.start + lead, *inner, span.stop]):
                stretches.append(Stretch(int(fold_of[start]), start - lead, start, stop))
        return cls(u, y, sorted(stretches), spans, period, fold_of).at_most(_MOST_SAMPLES_PER_FOLD)

    def at_most(self, n_samples: int, folds: Iterable[int] = range(N_FOLDS)) -> Self:
        left, kept = dict.fromkeys(folds, n_samples), []
        for stretch in self.stretches:
            if n_taken := min(stretch.stop - stretch.start, left.get(stretch.fold, 0)):
                kept.append(stretch._replace(stop=stretch.start + n_taken))
                left[stretch.fold] -= n_taken
        return replace(self, stretches=kept)


def scale_of(y: Array) -> Array:
    deviation = np.nanstd(y, axis=0)
    return np.where(np.nanmax(y, axis=0) > np.nanmin(y, axis=0), deviation, 1.0)


def _period(u: Array) -> int | None:
    """The first lag at which all the inputs, once they have moved on, are back where they were."""
    u = u[:, np.ptp(u, axis=0) > 0]
    if not u.size:
        return None
    products = lagged_products(u - u.mean(axis=0)) / np.arange(len(u), 0, -1)[:, None]
    likeness = (products / products[0]).min(axis=1)[: int(0.55 * len(u))]
    is_back = (likeness > _REPEATS) & (np.minimum.accumulate(likeness) < 0.5)
    if not is_back.any():
        return None
    first = int(np.argmax(is_back))
    return first + int(np.argmax(likeness[first : first + first // 2]))
