"""A fitted soft sensor."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array, slices
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.narx.gaps import bridged, flagged, unbroken
from stable_elm.narx.lagged import Lagged
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.sensor.windows import windows_in
from stable_elm.narx.view import View

_CELLS_AT_ONCE = 2**21
_MOST_WINDOWS_TOLD = 12


@dataclass(frozen=True, kw_only=True)
class Sensor(Lagged):
    """It has no output lags. Its tail holds the inputs since the last gap, and zeros as outputs."""

    view: View

    is_sensor: ClassVar[bool] = True

    @property
    def description(self) -> str:
        windows, labels = (
            windows_in(self.lags, self.view, self.channels.n_inputs),
            self.channels.input_labels,
        )
        kind = f"{'linear' if self.is_linear else 'nonlinear'} soft sensor on"
        if len(windows) > _MOST_WINDOWS_TOLD:
            span = f"{self.lags.inputs[0]} to {self.lags.depth}"
            return f"{kind} the means of {len(windows)} windows, within lags {span}"
        parts = (
            f"{labels[channel]} at lags "
            + ", ".join(f"{a} to {b - 1}" if b > a + 1 else str(a) for _, a, b in own)
            for channel, own in groupby(sorted(windows), key=lambda own: own.channel)
        )
        return f"{kind} the means of {'; '.join(parts)}"

    def _answers(self, answer: Callable[[Array], Array], u: Array, start: int) -> Array:
        """From sample ``start`` on; NaN where a window meets a gap."""
        features = features_at(self.lags, self.view, u, np.arange(start, len(u)))
        found = np.full((len(features), self.channels.n_outputs), np.nan)
        if (is_whole := ~np.isnan(features).any(axis=1)).any():
            found[is_whole] = answer(features[is_whole])
        return found

    @property
    def _offset(self) -> Array:
        return self.view.constants[self.view.n_features :]

    def run(self, u: Array, y_initial: Array) -> Array:
        later = self._answers(self.estimator._state.mean, u, len(y_initial))
        return np.vstack([y_initial, later + self._offset])

    def band(
        self, u: Array, run: Array, start: int, coverage: float, n_trajectories: int
    ) -> tuple[Array, Array]:
        deviation = self.band_factor * self._answers(self.estimator._state.deviation, u, start)
        reach = np.pad(ndtri((1 + coverage) / 2) * deviation, [(start, 0), (0, 0)])
        return run - reach, run + reach

    def _learned(self, record: Record, new_record: bool, forgetting: float) -> Self:
        n_new, record = len(record.y), record if new_record else record.after(self.tail)
        record = replace(record, u=bridged(record.u, self.channels.input_labels))
        times = measured_times(record.y[-n_new:], self.channels) + len(record.y) - n_new
        X = features_at(self.lags, self.view, record.u, times[times >= self.lags.depth])
        is_whole = ~np.isnan(X).any(axis=1)
        if n_lost := len(times) - np.count_nonzero(is_whole):
            warn(
                f"{n_lost} measurements are not learned: each needs the {self.lags.depth} samples "
                "before it, and comes too soon after a gap or the start of the record.",
                DataWarning,
            )
        estimator = copy.copy(self.estimator)
        if is_whole.any():
            y = record.y[times[times >= self.lags.depth]] - self._offset
            estimator._partial_fit(X[is_whole], y[is_whole], None, forgetting, is_derived=True)
        return replace(self._passed(record), estimator=estimator)

    def _passed(self, samples: Record) -> Self:
        return replace(self, tail=tail_of(samples, self.lags.depth))


def tail_of(record: Record, depth: int) -> Record:
    latest = record.last(depth)
    tail = latest.last(int(unbroken(latest.u)[-1])) if len(latest.u) else latest
    return replace(tail, y=np.zeros_like(tail.y))


def features_at(lags: Lags, view: View, u: Array, times: Array) -> Array:
    features, no_outputs = np.empty((len(times), view.n_features)), u[:, :0]
    for part in slices(len(times), max(_CELLS_AT_ONCE // view.n_lags, 1)):
        features[part] = view(lags.regressors(u, no_outputs, times[part]))[0]
    return features


def measured_times(y: Array, channels: Channels) -> Array:
    is_missing = np.isnan(y)
    if (is_partial := is_missing.any(axis=1) & ~is_missing.all(axis=1)).any():
        raise ValueError(
            f"Sample {int(np.argmax(is_partial))} has some outputs but lacks "
            f"{flagged(is_missing[is_partial][:1], channels.output_labels)}. Identify one sensor "
            "for each output that is measured at its own times."
        )
    return np.flatnonzero(~is_missing[:, 0])
