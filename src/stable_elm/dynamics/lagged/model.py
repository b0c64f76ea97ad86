"""A NARX model's step: a regressor on lagged samples."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.state import state_of
from stable_elm._runtime.values import cached_property
from stable_elm.dynamics.base import Dynamics, Tracker
from stable_elm.dynamics.lagged import folded
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records.record import Record
from stable_elm.models.fitted import Fitted


@dataclass(frozen=True)
class LagModel(Dynamics):
    """y[t] = f(lags). The state is the last ``depth`` samples [y | u], oldest first."""

    lags: Lags
    estimator: Any
    features: LagFeatures | None = None  # None where f sees the lags themselves
    near_estimator: Any = None  # on the same lags, and better up to `near_horizon` samples ahead
    near_horizon: int = 0

    @property
    def regressor(self) -> Fitted:
        return state_of(self.estimator)

    @property
    def _stride(self) -> int:
        return self.n_outputs + self.n_inputs

    @property
    def n_states(self) -> int:
        return self.lags.depth * self._stride

    @cached_property
    def _positions(self) -> Array:
        """Of the lags in [x | u]."""
        positions = self.lags.positions(self.n_inputs, self.n_outputs, self._stride)
        return np.where(positions < self.n_states, positions, positions - self.n_outputs)

    def step(self, ops: Ops, x: Value, u: Value, noise: Value = 0.0) -> tuple[Value, Value]:
        y = self._output(ops, ops.columns_across(x, u, self._positions))
        y = y if isinstance(noise, float) else y + noise
        return ops.join([x[:, self._stride :], y, u]) if self.n_states else x, y

    def _output(self, ops: Ops, lags: Value) -> Value:
        if self.features is None:
            return self.regressor.evaluate(ops, lags)
        if self.is_linear:  # one product, however many features there are
            return ops.affine(lags, self._affine)
        features, baseline = self.features.evaluate(ops, lags)
        return baseline + self.regressor.evaluate(ops, features)

    @cached_property
    def _affine(self) -> Array:
        return affine_map(self.regressor, self.features)

    def coefficients(self) -> tuple[Array, Array, Array]:
        """a (lags, outputs, outputs), b (lags, outputs, inputs) and c in y = Σ a y + Σ b u + c."""
        return *by_lag(self._affine[:-1], self.lags, self.n_inputs), self._affine[-1]

    @property
    def one_step_deviation(self) -> Array:
        return self.regressor.deviation(self.regressor.seen.mean[None])[0]

    @property
    def n_initial(self) -> int:
        return self.lags.depth

    @cached_property
    def is_linear(self) -> bool:
        parts = self.regressor.layer_and_read_out
        return parts is not None and parts[0].is_affine

    @property
    def feeds_back(self) -> bool:
        return bool(self.lags.outputs)

    @property
    def description(self) -> str:
        return (
            f"{'linear' if self.is_linear else 'nonlinear'} model with output lags "
            f"{_span(self.lags.outputs)} and input lags {_span(self.lags.inputs)}"
        )

    def verify(self) -> None:
        width, features = len(self._positions), self.features
        if features and (features.matrix.shape[1], features.n_outputs) != (width, self.n_outputs):
            raise ValueError("the lags do not match their features")
        widths = {model.estimator.n_features_in_ for model in (self, self.for_horizon(1))}
        if widths != {features.n_features if features else width}:
            raise ValueError("the lags do not match the regressor")

    def observe(self, ops: Ops, memory: Value, y: Value) -> Value:
        if not (self.n_states and self.reads_outputs):
            return memory
        at = self.n_states - self._stride
        return ops.join([memory[:, :at], y, memory[:, at + self.n_outputs :]])

    def for_horizon(self, horizon: int) -> Self:
        return (
            replace(self, estimator=self.near_estimator) if horizon <= self.near_horizon else self
        )

    def states(self, u: Array, y: Array, times: Array) -> Array:
        earlier = times[:, None] + np.arange(-self.lags.depth, 0)
        return np.concatenate([y[earlier], u[earlier]], axis=2).reshape(len(times), -1)

    def memory_after(self, u: Array, y: Array) -> Array:
        return self.state_after(u, y)

    def kept(self, samples: Record) -> Record:
        return samples.last(self.n_initial)

    def _transition(self, stride: int) -> folded.Transition:
        positions = self.lags.positions(self.n_inputs, self.n_outputs, stride)
        if self.regressor.layer_and_read_out is None:
            return lambda window, y: np.copyto(y, self._output(NUMPY, window[None, positions])[0])
        n_cells = self.lags.depth * stride + self._stride + 1
        return folded.transition(self.regressor, self.features, positions, n_cells)

    def run(self, u: Array, y_initial: Array) -> Array:
        return folded.run(self._transition(self._stride + 1), self.lags.depth, u, y_initial)

    def tracker(self) -> Tracker:
        return folded.tracker(self._transition(self._stride), self.n_inputs, self.n_outputs)

    def sampled_noise(
        self, u: Array, run: Array, span: slice, n_runs: int, rng: np.random.Generator
    ) -> Array:
        """With the regressor's own deviation at each sample of the free run."""
        rows = self.lags.regressors(u, run, np.arange(span.start, span.stop))
        deviation = self.regressor.deviation(self.features(rows)[0] if self.features else rows)
        return deviation[:, None] * rng.standard_normal((len(rows), n_runs, self.n_outputs))

    def state_scale(self, swings: Array) -> Array:
        return np.tile(swings, self.lags.depth)

    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        slopes = self.slopes(x, u, outputs_only=True)[1][:, self._positions].T
        a, b = by_lag(slopes, self.lags, self.n_inputs)
        return observer_form(a, b, self.lags)

    def examples(self, samples: Record, times: Array) -> tuple[Array, Array]:
        """The regressor's own inputs and targets at these samples."""
        X, y = self.lags.regressors(samples.u, samples.y, times), samples.y[times]
        X, baseline = self.features(X) if self.features else (X, 0.0)
        return X, y - baseline

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        times = n_past + np.flatnonzero(is_learned)
        if not len(times := times[times >= self.lags.depth]):
            return self
        X, y = self.examples(samples, times)
        estimator, near = (  # learning replaces a copy's state
            model and copy.copy(model)._partial_fit(X, y, None, forgetting, is_derived=True)
            for model in (self.estimator, self.near_estimator)
        )
        return replace(self, estimator=estimator, near_estimator=near)

    def shifted(self, shift: Array) -> Self:
        lags_by = np.zeros(len(self._positions))
        lags_by[: len(self.lags.outputs) * len(shift)] = np.tile(shift, len(self.lags.outputs))
        features = self.features or LagFeatures.plain(len(lags_by), len(shift))
        return replace(self, features=features.shifted(lags_by, shift))


def regression_rows(records: list[Record], lags: Lags) -> tuple[Array, Array]:
    X = [lags.regressors(r.u, r.y, np.arange(lags.depth, len(r.y))) for r in records]
    return np.vstack(X), np.vstack([record.y[lags.depth :] for record in records])


def _span(lags: tuple[int, ...]) -> str:
    is_range = len(lags) > 2 and lags == tuple(range(lags[0], lags[-1] + 1))
    return f"{lags[0]} to {lags[-1]}" if is_range else ", ".join(map(str, lags)) or "none"


def affine_map(regressor: Fitted, features: LagFeatures | None) -> Array:
    """A linear regressor's outputs are [lags | 1] times this."""
    assert regressor.layer_and_read_out is not None
    layer, posterior = regressor.layer_and_read_out
    direct = posterior.affine_parts(layer)[2]
    direct = np.vstack([direct[:-1], direct[-1] - layer.scaling.offset @ direct[:-1]])
    return features.folded(direct) if features else direct


def by_lag(slopes: Array, lags: Lags, n_inputs: int) -> tuple[Array, Array]:
    """a and b, from the slopes (regressors, outputs)."""
    k, cut = slopes.shape[1], len(lags.outputs) * slopes.shape[1]
    a = slopes[:cut].reshape(len(lags.outputs), k, k).transpose(0, 2, 1)
    return a, slopes[cut:].reshape(len(lags.inputs), n_inputs, k).transpose(0, 2, 1)


def observer_form(a: Array, b: Array, lags: Lags) -> tuple[Array, ...]:
    """The observer canonical form, with one block of states for each lag."""
    k, m, depth = a.shape[1], b.shape[2], max(lags.depth, 1)
    by_output, by_input = np.zeros((depth + 1, k, k)), np.zeros((depth + 1, k, m))
    by_output[list(lags.outputs)], by_input[list(lags.inputs)] = a, b
    feedback, through = by_output[1:].reshape(depth * k, k), by_input[0]
    transition = np.eye(depth * k, k=k)
    transition[:, :k] = feedback
    drive = by_input[1:].reshape(depth * k, m) + feedback @ through
    return transition, drive, np.eye(k, depth * k), through
