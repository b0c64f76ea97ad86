"""Means of the inputs over windows of lags."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags

# Each window is about a third as wide as it is old, since an old effect is a smeared one.
EDGES = (0, 1, 2, 4, 7, 11, 16, 23, 32, 44, 60, 82, 112, 152, 206, 280, 380, 515, 700)


class Window(NamedTuple):
    channel: int
    first: int
    stop: int


def bank(n_inputs: int, dead_time: int, max_lag: int) -> list[Window]:
    """Windows that tile the lags below ``max_lag``, which is one of the edges."""
    edges = [dead_time + edge for edge in EDGES if edge <= max_lag]
    return [Window(channel, *ends) for channel in range(n_inputs) for ends in pairwise(edges)]


def features_of(windows: list[Window], n_inputs: int, n_outputs: int) -> tuple[Lags, LagFeatures]:
    first, stop = min(window.first for window in windows), max(window.stop for window in windows)
    means = sparse.lil_array((len(windows), (stop - first) * n_inputs))
    for row, window in enumerate(windows):
        lags = np.arange(window.first, window.stop)
        means[row, (lags - first) * n_inputs + window.channel] = 1 / len(lags)
    return Lags((), tuple(range(first, stop))), LagFeatures.of(
        means, np.zeros((n_outputs, means.shape[1]))
    )


def windows_in(lags: Lags, features: LagFeatures, n_inputs: int) -> list[Window]:
    ends = [
        features.positions[start:stop][[0, -1]]
        for start, stop in pairwise(features.starts[: features.n_features + 1])
    ]
    return [
        Window(int(a % n_inputs), lags.inputs[a // n_inputs], lags.inputs[b // n_inputs] + 1)
        for a, b in ends
    ]


class Means:
    """Of any window at the measured times, from running sums of the standardised inputs."""

    def __init__(self, u: Array, times: Array) -> None:
        varies = np.fmax.reduce(u) > np.fmin.reduce(u)
        scaled = (u - np.nanmean(u, axis=0)) / np.where(varies, np.nanstd(u, axis=0), np.inf)
        self._sums = np.pad(np.nancumsum(scaled, axis=0), [(1, 0), (0, 0)])
        self._ends = times[:, None] + 1

    def __call__(self, windows: list[Window]) -> Array:
        """(times, windows), each standardised; zeros where a window does not vary."""
        channel, first, stop = np.array(windows, dtype=int).reshape(-1, 3).T
        sums = self._sums[self._ends - first, channel] - self._sums[self._ends - stop, channel]
        sums -= sums.mean(axis=0)
        deviation = sums.std(axis=0)
        return sums / np.where(deviation > 1e-7, deviation, np.inf)
