"""A soft sensor: a NARX model with no output lags, on means over windows of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Self

import numpy as np
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array, slices
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.lagged.model import LagModel
from stable_elm.dynamics.records.prepare import SPARSE, unbroken
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.sensor.windows import windows_in

_CELLS_AT_ONCE = 2**21
_MOST_WINDOWS_TOLD = 12


@dataclass(frozen=True)
class SensorModel(LagModel):
    """Its outputs are NaN where a window meets a gap."""

    features: LagFeatures = field(kw_only=True)
    labels: tuple[str, ...] = field(kw_only=True)  # of the inputs

    gap_policy = SPARSE
    reads_outputs = False

    @property
    def description(self) -> str:
        windows, labels = windows_in(self.lags, self.features, self.n_inputs), self.labels
        kind = f"{'linear' if self.is_linear else 'nonlinear'} soft sensor on"
        if len(windows) > _MOST_WINDOWS_TOLD:
            span = f"{self.lags.inputs[0]} to {self.lags.depth}"
            return f"{kind} the means of {len(windows)} windows, within lags {span}"
        parts = (
            f"{labels[channel]} at lags "
            + ", ".join(f"{a} to {b - 1}" if b > a + 1 else str(a) for _, a, b in group)
            for channel, group in groupby(sorted(windows), key=lambda window: window.channel)
        )
        return f"{kind} the means of {'; '.join(parts)}"

    @property
    def windows(self) -> Array:
        stops = np.zeros(self.n_inputs, int)
        for channel, _, stop in windows_in(self.lags, self.features, self.n_inputs):
            stops[channel] = max(stops[channel], stop)
        return stops

    def _answers(self, answer: Callable[[Array], Array], u: Array, times: Array) -> Array:
        means = features_at(self.lags, self.features, u, times)
        answers = np.full((len(means), self.n_outputs), np.nan)
        if (is_whole := ~np.isnan(means).any(axis=1)).any():
            answers[is_whole] = answer(means[is_whole])
        return answers

    def deviations(self, u: Array, times: Array) -> Array:
        return self._answers(self.regressor.deviation, u, times)

    @property
    def _offset(self) -> Array:
        return self.features.constants[self.features.n_features :]

    def run(self, u: Array, y_initial: Array) -> Array:
        later = self._answers(self.regressor.mean, u, np.arange(len(y_initial), len(u)))
        return np.vstack([y_initial, later + self._offset])

    def tested(self, u: Array, y: Array, n_measured: int, horizon: int | None) -> Array:
        """Only where y was measured."""
        predicted, times = y.copy(), n_measured + measured_times(y[n_measured:])
        predicted[times] = self._answers(self.regressor.mean, u, times) + self._offset
        return predicted[n_measured:]

    def band(
        self, u: Array, run: Array, start: int, coverage: float, factor: Array
    ) -> tuple[Array, Array]:
        deviation = np.pad(self.deviations(u, np.arange(start, len(u))), [(start, 0), (0, 0)])
        half_width = ndtri((1 + coverage) / 2) * factor * deviation
        return run - half_width, run + half_width

    def kept(self, samples: Record) -> Record:
        """The inputs since the last gap, and zeros as outputs."""
        latest = samples.last(self.lags.depth)
        tail = latest.last(int(unbroken(latest.u)[-1])) if len(latest.u) else latest
        return replace(tail, y=np.zeros_like(tail.y))

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        is_measured = ~np.isnan(samples.y[n_past:, 0])
        lacks_history = is_measured & (unbroken(samples.u)[n_past:] <= self.lags.depth)
        if n_lost := np.count_nonzero(lacks_history):
            warn(
                f"{n_lost} measurements are not learned: each needs the {self.lags.depth} samples "
                "before it, and comes too soon after a gap or the start of the record.",
                DataWarning,
            )
        return super().learn(samples, n_past, is_learned & is_measured & ~lacks_history, forgetting)


def features_at(lags: Lags, features: LagFeatures, u: Array, times: Array) -> Array:
    means, no_outputs = np.empty((len(times), features.n_features)), u[:, :0]
    for part in slices(len(times), max(_CELLS_AT_ONCE // features.n_lags, 1)):
        means[part] = features(lags.regressors(u, no_outputs, times[part]))[0]
    return means


def measured_times(y: Array) -> Array:
    return np.flatnonzero(~np.isnan(y[:, 0]))
