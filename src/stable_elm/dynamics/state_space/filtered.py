"""A system's step and its extended Kalman filter, in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm.dynamics.base import Dynamics, Tracker
from stable_elm.dynamics.state_space.observer import Observer
from stable_elm.dynamics.state_space.system import System, loops, plain


@dataclass(frozen=True)
class FilteredSystem(Dynamics):
    """The memory is the mean of [x⁺; y], standardised, and then its covariance."""

    inputs: Scaling
    outputs: Scaling
    observer: Observer

    @property
    def system(self) -> System:
        return self.observer.system

    @property
    def n_states(self) -> int:
        return self.system.n_states

    def _in_user_units(self, y: Value) -> Value:
        return y * self.outputs.scale + self.outputs.offset

    def step(self, ops: Ops, x: Value, u: Value, noise: Value = 0.0) -> tuple[Value, Value]:
        both = self.system.evaluate(ops, ops.join([x, self.inputs.evaluate(ops, u)])) + noise
        return both[:, : self.n_states], self._in_user_units(both[:, self.n_states :])

    @property
    def first_memory(self) -> Array:
        return np.r_[self.observer.mean, self.observer.covariance.ravel()]

    def observe(self, ops: Ops, memory: Value, y: Value) -> Value:
        """With c the covariance's column of an output: mean += c e / s, covariance -= c cᵀ / s."""
        size, y = len(self.observer.mean), self.outputs.evaluate(ops, y)
        mean, covariance = memory[:, :size], memory[:, size:]
        for j, at in enumerate(range(self.n_states, size)):
            column = covariance[:, at * size : (at + 1) * size]
            variance = column[:, at : at + 1]
            gain = column / ops.where(ops.greater(variance, 0.0), variance, np.inf)
            mean = mean + gain * (y[:, j : j + 1] - mean[:, at : at + 1])
            covariance = covariance - ops.times_transposed(gain, column, 1)
        return ops.join([mean, covariance])

    def advance(self, ops: Ops, memory: Value, u: Value) -> tuple[Value, Value]:
        """covariance = J P Jᵀ + noise, for the state's covariance P and the slopes J."""
        n, size = self.n_states, len(self.observer.mean)
        cells = np.arange(size * size).reshape(size, size)
        point = ops.join([memory[:, :n], self.inputs.evaluate(ops, u)])
        P = ops.join([memory[:, size + row[0] : size + row[0] + n] for row in cells[:n]])
        mean, J = self.system.evaluate(ops, point), self.system.mean_slopes(ops, point, P)
        spread = ops.times_transposed(ops.times_transposed(J, P, n), J, n)
        covariance = ops.columns(spread, np.maximum(cells, cells.T).ravel())  # exactly symmetric
        covariance = covariance + self.observer.noise.ravel()
        return ops.join([mean, covariance]), self._in_user_units(mean[:, n:])

    @property
    def one_step_deviation(self) -> Array:
        return np.sqrt(np.diag(self.observer.noise)[self.n_states :]) * self.outputs.scale

    @property
    def n_initial(self) -> int:
        return 2 * self.n_states

    @property
    def is_linear(self) -> bool:
        return self.system.is_linear

    def states(self, u: Array, y: Array, times: Array) -> Array:
        inputs = self.inputs(np.vstack([u[: times.max()], u[:1]]))  # the last has no effect
        return self.observer.states(inputs, self.outputs(y))[times]

    def run(self, u: Array, y_initial: Array) -> Array:
        x = self.state_after(u, y_initial)
        with np.errstate(all="ignore"):
            later = self._in_user_units(self.system.run(x, self.inputs(u[len(y_initial) :]))[1])
        return np.vstack([y_initial, later])

    def tracker(self) -> Tracker:
        compiled, parts, noise = loops().track, self.system.parts, plain(self.observer.noise)
        n, k, m, size = self.n_states, self.n_outputs, self.n_inputs, len(noise)
        inputs, outputs, unmeasured = self.inputs, self.outputs, np.full((1, k), np.nan)

        def track(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            memory, sample, measured = memory.copy(), np.empty(k + m), unmeasured
            sample[k:], mean = u, memory[:size]
            if y_previous is not None:
                measured = (np.full((1, k), y_previous) - outputs.offset) / outputs.scale
                if np.isnan(measured).any():  # which the filter would take for no measurement
                    mean[:] = np.nan
            now = (sample[None, k:] - inputs.offset) / inputs.scale
            compiled(parts, noise, mean, memory[size:].reshape(size, size), now, measured)
            sample[:k] = mean[n:] * outputs.scale + outputs.offset
            return memory, sample

        return track

    def sampled_states(self, u: Array, y: Array, n_runs: int, rng: np.random.Generator) -> Array:
        mean, covariance = self.observer.belief_after(self.inputs(u), self.outputs(y))
        return mean + rng.standard_normal((n_runs, len(mean))) @ _root(covariance)

    def sampled_noise(
        self, u: Array, run: Array, span: slice, n_runs: int, rng: np.random.Generator
    ) -> Array:
        root = _root(self.observer.noise)
        return (rng.standard_normal((n_runs, span.stop - span.start, len(root))) @ root).swapaxes(
            0, 1
        )

    def centred(self, runs: Array, free_run: Array) -> Array:
        """The filter's noise, passed through a nonlinearity, adds a bias."""
        return runs - runs.mean(axis=0) + free_run


def _root(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
    return (axes * np.sqrt(np.maximum(variances, 0))).T
