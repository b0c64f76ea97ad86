"""The yardstick for every kind of plant model: runs through whole held-out quarters."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.narx.records import Record

N_FOLDS = 4
N_SETTLING = 50  # measured samples before a run
RUNAWAY = 30  # in standard deviations; a run is held here, where its error already rules it out
_MOST_SAMPLES_PER_FOLD = 8000
_REPEATS, _SHORTEST_QUARTERED = 0.9, 400  # a correlation, and a period

# From a stretch of samples, and the number of those that start the run, all of its outputs.
Runner = Callable[[Array, Array, int], Array]


class Stretch(NamedTuple):
    fold: int
    first: int  # of the measured samples
    start: int
    stop: int


@dataclass(frozen=True)
class Folds:
    """The records end to end, cut into contiguous quarters.

    Where the inputs repeat, one repeat would give away the next, so each repeat is quartered.
    """

    u: Array
    y: Array
    records: list[slice]
    period: int | None
    fold_of: Array  # each sample
    stretches: list[Stretch]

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
        for own in (own for own in spans if own.start + lead < own.stop):
            inner = cuts[(own.start + lead < cuts) & (cuts < own.stop)]
            for start, stop in pairwise([own.start + lead, *inner, own.stop]):
                stretches.append(Stretch(int(fold_of[start]), start - lead, start, stop))
        return cls(u, y, spans, period, fold_of, sorted(stretches)).at_most(_MOST_SAMPLES_PER_FOLD)

    def at_most(self, n_samples: int, folds: Iterable[int] = range(N_FOLDS)) -> Self:
        left, kept = dict.fromkeys(folds, n_samples), []
        for own in self.stretches:
            if n_taken := min(own.stop - own.start, left.get(own.fold, 0)):
                kept.append(own._replace(stop=own.start + n_taken))
                left[own.fold] -= n_taken
        return replace(self, stretches=kept)

    @property
    def scale(self) -> Array:
        return scale_of(self.y)

    def samples(self, own: Stretch) -> tuple[Array, Array, int]:
        return self.u[own.first : own.stop], self.y[own.first : own.stop], own.start - own.first

    def errors(self, runner_without: Callable[[int], Runner]) -> Array:
        """Of all the stretches, fold by fold."""
        limit = RUNAWAY * self.scale
        with np.errstate(all="ignore"):
            errors = np.vstack(list(self._errors(runner_without)))
        return np.clip(np.where(np.isnan(errors), np.inf, errors), -limit, limit)

    def _errors(self, runner_without: Callable[[int], Runner]) -> Iterator[Array]:
        for fold in sorted({own.fold for own in self.stretches}):
            runner = runner_without(fold)
            for u, y, n in (self.samples(own) for own in self.stretches if own.fold == fold):
                yield (y - runner(u, y, n))[n:]

    def relative(self, errors: Array) -> float:
        return relative_rmse(errors, self.scale)


def scale_of(y: Array) -> Array:
    deviation = y.std(axis=0)
    return np.where(deviation > 0, deviation, 1.0)


def relative_rmse(errors: Array, scale: Array) -> float:
    """In standard deviations, over all outputs."""
    return float(np.sqrt(np.mean((errors / scale) ** 2)))


def lagged_products(signal: Array) -> Array:
    spectrum = abs(np.fft.rfft(signal, 2 * len(signal), axis=0)) ** 2
    return np.fft.irfft(spectrum, axis=0)[: len(signal)]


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


def correlation_time(errors: Array) -> float:
    """How many consecutive errors are worth one independent error, for the slowest output."""
    times = [1.0]
    for products in lagged_products(errors).T:
        if products[0] > 0:
            n_lags = int(np.argmax(np.append(products, 0) < 0.05 * products[0]))
            times.append(2 * products[:n_lags].sum() / products[0] - 1)
    return float(max(times))


def correlation_times(errors: Array) -> Array:
    """For each output."""
    return np.array([correlation_time(own[:, None]) for own in errors.T])
