"""A drifting level, followed from a few measurements by a bank of Kalman filters.

An error is e = b + v: a level b, which wanders or decays, and white noise v. How far to trust one
measurement depends on the sizes of the two, which are unknown. So one filter runs for each guess
at them, and they are weighted by how well each has predicted (multiple-model adaptive estimation).
Errors are in units of the held-out error, and times in usual intervals between measurements.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.domain.domain import ABSURD

_NOISES = (0.04, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 12.0)
# For each filter: the variance of v; b's first variance, its gain in an interval, and its decay.
_NOISE, _FIRST_VARIANCE, _GROWTH, _RATE = np.array(
    [
        *product(_NOISES[3:6], [0.01], [1e-4], [0.0]),  # the level stays
        *product(_NOISES, [1.0], (0.001, 0.01, 0.1, 1.0, 10.0), [0.0]),  # it wanders
        *((v, 1 - v, 0.0, rate) for v, rate in product(_NOISES[:3], (1 / 2, 1 / 8, 1 / 32))),
    ]
).T
N_FILTERS = len(_NOISE)
_SWITCHING = 0.002  # the chance, at each measurement, that another filter has become the right one
_DEGREES = 6.0  # of the Student's t by which the filters are judged
_LONGEST_GAP = 30.0  # a wandering level is taken to stop there
_GROSS, _LEAST_VARIANCE = 5.0, 0.5  # deviations, of a variance that is at least this
_FEWEST_TO_SHOW_NOISE, _MOST_TRAINED = 5, 300
_MOST_FOLLOWED = 1000  # of a batch's values; the filters would have forgotten any earlier ones


def _predicted(ops: Ops, bank: Value, gap: Value) -> tuple[Value, Value, Value]:
    """Each filter's mean, variance and weight, ``gap`` intervals after the last measurement.

    A row of ``bank`` holds those three for one output, and then any innovation that was left out.
    """
    mean, variance, weight = (bank[:, i * N_FILTERS : (i + 1) * N_FILTERS] for i in range(3))
    decay = ops.exp(gap * -_RATE)
    gained = (1 - decay * decay) * _FIRST_VARIANCE + ops.minimum(gap, _LONGEST_GAP) * _GROWTH
    return mean * decay, variance * decay * decay + gained, weight


def forecast(ops: Ops, bank: Value, gap: Value) -> tuple[Value, Value]:
    """The level, and the variance of a new error about it."""
    mean, variance, weight = _predicted(ops, bank, gap)
    level = ops.row_sums(weight * mean)
    return level, ops.row_sums(weight * (variance + _NOISE + (mean - level) * (mean - level)))


def conditioned(ops: Ops, bank: Value, gap: Value, error: Value, extra_noise: Value) -> Value:
    """On one more error. A gross one is left out, unless the one before it was much the same."""
    mean, variance, weight = _predicted(ops, bank, gap)
    level, total = forecast(ops, bank, gap)
    innovation, suspect = error - level, bank[:, 3 * N_FILTERS :]
    limit = _GROSS**2 * (ops.maximum(total, _LEAST_VARIANCE) + extra_noise)
    is_far = 1.0 * ops.greater(innovation * innovation, limit)
    is_jump = is_far * ops.greater(ops.abs(innovation), 2 * ops.abs(innovation - suspect))
    is_used = 1 - is_far + is_jump
    # After a jump the old level says nothing, and the first of the two values counts after all.
    mean = mean + is_jump * (level + suspect - mean)
    variance = variance + is_jump * (_NOISE - variance)
    residual, S = is_used * (error - mean), variance + _NOISE + extra_noise
    ratio = residual * residual / ((_DEGREES - 2) * S)
    deviance = ops.log(S) + (_DEGREES + 1) * ops.log(1 + ratio)  # -2 log t(residual), of variance S
    odds = weight * ops.exp(-0.5 * is_used * deviance)
    weight = (1 - _SWITCHING) * odds / ops.row_sums(odds) + _SWITCHING / N_FILTERS
    gain = is_used * variance / S
    parts = [mean + gain * residual, (1 - gain) * variance, weight, (1 - is_used) * innovation]
    return ops.join(parts)


@dataclass(frozen=True)
class BiasFilter:
    """Arrays have a row for each output."""

    offset: Array  # that has been added to the outputs, in the user's units
    bank: Array | None = None  # its means are of the model as it now stands
    unit: Array | None = None  # of the errors
    interval: float = 1.0  # in samples
    age: int = 0  # samples since the last measurement

    @classmethod
    def untrained(cls, offset: Array, unit: Array, interval: float = 1.0) -> Self:
        """With nothing known of the errors' order, they are most likely white."""
        weights = np.where(_NOISE == 1, 1, 0.1) * np.where(_FIRST_VARIANCE < 0.1, 10, 1)
        bank = _bank_of(np.tile(weights / weights.sum(), (len(unit), 1)))
        return cls(offset, bank, np.maximum(unit, 1e-150), interval)

    @classmethod
    def trained(cls, errors: Array, gaps: Array, unit: Array) -> Self:
        """On held-out errors in time order, with the samples between one and the next."""
        errors, gaps = errors[-_MOST_TRAINED:], np.r_[np.median(gaps), gaps][-_MOST_TRAINED:]
        level = cls.untrained(np.zeros(len(unit)), unit, float(np.median(gaps)))
        assert level.bank is not None
        assert level.unit is not None
        bank = level.bank
        for error, gap in zip(errors / level.unit, gaps / level.interval, strict=True):
            bank = conditioned(NUMPY, bank, gap, error[:, None], 0.0)
        return replace(level, bank=bank).restarted()

    def restarted(self) -> Self:
        """With what it knows of the filters, and nothing of the level."""
        assert self.bank is not None
        return replace(self, bank=_bank_of(self.bank[:, 2 * N_FILTERS : 3 * N_FILTERS]), age=0)

    def after(
        self, errors: Array, extra_noise: Array, forgetting: float, is_at_once: bool = False
    ) -> tuple[Self, Array]:
        """With the further shift that the model must take, which is not added to ``offset``.

        ``errors`` has a row for each sample, with NaN where it was not measured. ``forgetting``
        multiplies the weight of the earlier values at each new one. A table's rows have no times,
        so they come ``is_at_once``: one interval after the last batch.
        """
        assert self.bank is not None
        assert self.unit is not None
        if not len(rows := np.flatnonzero(~np.isnan(errors).all(axis=1))):
            return replace(self, age=self.age + len(errors)), np.zeros(len(self.unit))
        banks, left_out = self.bank[:, None].copy(), set[int]()
        for bank, column, noise in zip(banks, (errors / self.unit).T, extra_noise.T, strict=True):
            times = np.flatnonzero(~np.isnan(column))[-_MOST_FOLLOWED:]
            gaps = np.diff(times, prepend=-1 - self.age) / self.interval
            gaps = 1.0 * (times == times[:1]) if is_at_once else gaps
            noise = noise + _excess_noise(column[times])
            for i, (t, gap) in enumerate(zip(times, gaps, strict=True)):
                bank[:, N_FILTERS : 2 * N_FILTERS] /= forgetting
                later = conditioned(NUMPY, bank, gap, column[t], noise[t])
                if later[0, -1]:
                    left_out.add(int(t))
                elif i and _has_jumped(bank, later):
                    left_out.discard(times[i - 1])
                bank[:] = later
        if left_out:
            warn(
                f"The measurements in rows {listing(sorted(left_out))} lie far from the level so "
                "far, so they do not move it. Two such values in a row would.",
                DataWarning,
            )
        shift = forecast(NUMPY, bank := banks[:, 0], 0.0)[0]
        bank[:, :N_FILTERS] -= shift
        return replace(self, bank=bank, age=int(len(errors) - 1 - rows[-1])), shift[
            :, 0
        ] * self.unit


def without_absurd(measured: Array, predicted: Array, ranges: Array) -> Array:
    """NaN for values so far from their predictions that not even a second could confirm them."""
    if (is_absurd := (ranges > 0) & (abs(measured - predicted) > ABSURD * ranges)).any():
        warn(
            f"Left out the measurements {listing(measured[is_absurd].tolist())}: they miss by over "
            f"{ABSURD:g} times the range that the model learned. Check them, and their units.",
            DataWarning,
        )
    return np.where(is_absurd, np.nan, measured)


def _bank_of(weights: Array) -> Array:
    zeros = np.zeros(weights.shape)
    return np.hstack([zeros, zeros + _FIRST_VARIANCE, weights, zeros[:, :1]])


def _excess_noise(errors: Array) -> float:
    """The variance of a batch's scatter, beyond any that the filters expect."""
    if len(errors) < _FEWEST_TO_SHOW_NOISE:
        return 0.0
    # Median gaps of normal values, to their median and to each other. A drift inflates the first.
    gaps = (
        np.median(abs(errors - np.median(errors))) / 0.674,
        np.median(abs(np.diff(errors))) / 0.954,
    )
    return max(float(min(gaps)) ** 2 - _NOISES[-1], 0.0)


def _has_jumped(bank: Array, later: Array) -> bool:
    """Whether the level has followed an innovation that was left out."""
    if not (suspect := bank[0, -1]):
        return False
    return bool((forecast(NUMPY, later, 0.0)[0] - forecast(NUMPY, bank, 0.0)[0]) / suspect > 0.5)
