"""Estimating the state from measured outputs, by an extended Kalman filter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.gradients import jacobian
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.recording import Recorder
from stable_elm.dynamics.state_space.shooting import MultipleShooting, Signals
from stable_elm.dynamics.state_space.system import System, loops, plain

_WINDOW, _TUNING_SAMPLES = 250, 2000
_LEAST_LOG, _STRIDES, _MOST_SWEEPS = -30, (4, 2, 1), 5  # of a variance
_LARGEST = 1e100


@dataclass(frozen=True)
class Observer:
    """Vectors and matrices are of [x⁺; y]. ``mean`` and ``covariance`` hold before any sample."""

    system: System
    noise: Array
    mean: Array
    covariance: Array

    @classmethod
    def tuned(cls, shots: MultipleShooting, signals: Signals, error: Array) -> "Observer":
        """The noise is the mix of a few shapes that makes the one-step errors most likely."""
        system, states, k = shots.system, shots.states(signals), signals.y.shape[1]
        n, u = system.n_states, shots.of_segments(signals.u)
        sampled = np.linspace(0, len(u) - 1, 50, dtype=int)
        points, ops = np.hstack([states, u])[sampled], Recorder()
        rows = system.evaluate(NUMPY, points)
        slopes = jacobian(system.evaluate(ops, ops.input(points.shape[1])), points)
        centred, moves = states - states.mean(axis=0), rows[:, :n] - states[sampled]
        shapes = [np.pad(rows.T @ rows / len(rows), (0, k)) for rows in (centred, moves)]
        by_input, by_channel = slopes[:, :, n:].mean(axis=0), system.M[:, system.Z.shape[1] :]
        shapes += [slope @ slope.T for slope in (by_input, by_channel)]
        shapes += [np.diag(row) for row in np.eye(n + k)[n:]]
        start = cls(system, shapes[0], np.pad(states.mean(axis=0), (0, k)), shapes[0])
        windows, size = signals.segments(_WINDOW, _TUNING_SAMPLES), np.log(np.mean(error**2))

        def mixed(logs: Array) -> "Observer":
            return replace(start, noise=np.tensordot(np.exp(logs), shapes, 1))

        def deviance(logs: Array) -> float:
            tried = mixed(logs)
            total = sum(
                tried._tracked(signals.u[window], signals.y[window])[1] for window in windows
            )
            return float(np.nan_to_num(total, nan=_LARGEST, posinf=_LARGEST)) / _TUNING_SAMPLES

        first = np.maximum(size - np.r_[7, 3, 3, 3, np.full(k, 2)], _LEAST_LOG)
        return mixed(_compass_search(deviance, first))

    def track(
        self, mean: Array, covariance: Array, u: Array, y_previous: Array
    ) -> tuple[Array, float]:
        """Updates ``mean`` and ``covariance`` in place."""
        signals = plain(u), plain(y_previous)
        return loops().track(self.system.parts, plain(self.noise), mean, covariance, *signals)

    def _tracked(self, u: Array, y: Array) -> tuple[Array, float]:
        return self.track(self.mean.copy(), self.covariance.copy(), u, previous(y)[: len(u)])

    def states(self, u: Array, y: Array) -> Array:
        """At each sample of ``u``, given the outputs before it."""
        return self._tracked(u, y)[0][:, : self.system.n_states]

    def belief_after(self, u: Array, y: Array) -> tuple[Array, Array]:
        """The mean and covariance of the state that follows the outputs ``y``."""
        mean, covariance, n = self.mean.copy(), self.covariance.copy(), self.system.n_states
        self.track(mean, covariance, u[: len(y)], previous(y)[:-1])
        loops().condition(mean, covariance, plain(y[-1]), np.empty(len(mean)))
        return mean[:n], covariance[:n, :n]


def _compass_search(cost: Callable[[Array], float], logs: Array) -> Array:
    """The likelihood is too rough for gradients, since a filter can lose the state.

    Powell's method finds a likelier filter, but one from which free runs start worse.
    """
    least = cost(logs)
    for stride in _STRIDES:
        moves = stride * np.vstack([-np.eye(len(logs)), np.eye(len(logs))])
        for _ in range(_MOST_SWEEPS):
            before = least
            for move in moves:
                tried = np.clip(logs + move, _LEAST_LOG, 1)
                if (value := cost(tried)) < least:
                    logs, least = tried, value
            if least > before - 1e-3:
                break
    return logs


def previous(y: Array) -> Array:
    return np.vstack([np.full(y.shape[1], np.nan), y])
