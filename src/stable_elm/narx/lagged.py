"""A fitted NARX model: regressors on lagged samples."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array, slices
from stable_elm.narx import dynamics, linear_system
from stable_elm.narx.bands import Sampled
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Record
from stable_elm.narx.state import Linearized, Step
from stable_elm.narx.view import View, Viewed

_WINDOW_CELLS = 2**21
_SETTLING_STEPS = 2000


@dataclass(frozen=True, kw_only=True)
class Lagged(Sampled):
    lags: Lags
    estimator: Any
    near_estimator: Any = None  # on the same lags, and better up to `reach` samples ahead
    reach: int = 0
    view: View | None = None

    @property
    def n_initial(self) -> int:
        return self.lags.depth

    @property
    def is_linear(self) -> bool:
        return linear_system.is_linear(self.estimator._state)

    @property
    def description(self) -> str:
        return (
            f"{'linear' if self.is_linear else 'nonlinear'} model with output lags "
            f"{_span(self.lags.outputs)} and input lags {_span(self.lags.inputs)}"
        )

    @property
    def one_step_deviation(self) -> Array:
        fitted = self.estimator._state
        return fitted.deviation(fitted.seen.mean[None])[0]

    def verify(self) -> None:
        width = self.width
        if self.view:
            is_right = (self.view.matrix.shape[1], self.view.n_outputs) == (
                width,
                self.channels.n_outputs,
            )
            width = self.view.n_features if is_right else -1
        if {self.estimator.n_features_in_, self.for_horizon(1).n_features_in_} != {width}:
            raise ValueError("the lags do not match the regressor")

    @property
    def feeds_back(self) -> bool:
        return bool(self.lags.outputs)

    @property
    def width(self) -> int:
        return self.lags.width(self.channels.n_inputs, self.channels.n_outputs)

    def on_lags(self, estimator: Any) -> Fitted | Viewed:
        return Viewed(estimator._state, self.view) if self.view else estimator._state

    def for_horizon(self, horizon: int) -> Any:
        return self.near_estimator if horizon <= self.reach else self.estimator

    def _transition(self, estimator: Any) -> dynamics.Transition:
        sizes = self.channels.n_inputs, self.channels.n_outputs
        return dynamics.transition(estimator._state, self.view, self.lags, *sizes)

    def run(self, u: Array, y_initial: Array) -> Array:
        return dynamics.simulate(self._transition(self.estimator), self.lags.depth, u, y_initial)

    def ahead(self, u: Array, y: Array, horizon: int) -> Array:
        lags, fitted = self.lags, self.on_lags(self.for_horizon(horizon))
        predicted, horizon = y.copy(), min(horizon, len(y) - lags.depth)
        starts = np.arange(lags.depth, len(y) - horizon + 1) if horizon else np.empty(0, int)
        with np.errstate(all="ignore"):
            for part in slices(len(starts), max(_WINDOW_CELLS // (lags.depth + horizon + 1), 1)):
                windows = (lags.windows(signal, starts[part], horizon) for signal in (u, y))
                runs = lags.free_run(lambda X, _: fitted.mean(X), *windows)
                predicted[starts[part] + horizon - 1] = runs[:, -1]
                if part.start == 0:
                    predicted[lags.depth : lags.depth + horizon] = runs[0]
        return predicted

    def trajectories(
        self, u: Array, run: Array, spans: list[slice], n: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Each gets noise of the one-step standard deviation at every step, and feeds it back."""
        fitted, lags, depth = self.on_lags(self.estimator), self.lags, self.lags.depth
        low, high = (own[: run.shape[1]] for own in self.envelope.limits(self.envelope.held_within))

        def continued(recent: Array, span: slice) -> Array:
            deviation = fitted.deviation(lags.regressors(u, run, np.arange(span.start, span.stop)))
            noise = deviation[:, None] * rng.standard_normal((len(deviation), n, run.shape[1]))
            runs = np.pad(recent, [(0, 0), (0, len(noise)), (0, 0)])
            inputs = np.broadcast_to(
                u[span.start - depth : span.stop], (*runs.shape[:2], u.shape[1])
            )
            lags.free_run(lambda X, t: np.clip(fitted.mean(X) + noise[t], low, high), inputs, runs)
            return runs

        runs = np.repeat(run[None, : spans[0].start if spans else 0], n, axis=0)
        for span in spans:
            runs = continued(runs[:, runs.shape[1] - depth :], span)
            yield runs[:, depth:]

    def memory_after(self, u: Array, y: Array) -> Array:
        recent = dynamics.history(u, y)[len(y) - self.lags.depth :]
        return np.pad(recent, [(1, 0), (0, 0)], constant_values=1)

    def stepping(self) -> Step:
        free, near = self._transition(self.estimator), self._transition(self.for_horizon(1))
        k = self.channels.n_outputs

        def step(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            samples = memory.copy()
            newest = samples[-1, :-1]
            samples[:-1], newest[k:] = memory[1:], u
            if y_previous is not None:
                samples[-2:-1, :k] = y_previous
            (free if y_previous is None else near)(samples.ravel(), newest[:k])
            return samples, newest

        return step

    @property
    def _swing(self) -> tuple[Array, Array]:
        """The centre and half-width of each output's range. x is the output in these terms."""
        low, high = (own[: self.channels.n_outputs] for own in self.envelope.limits(0))
        return (low + high) / 2, np.where(high > low, (high - low) / 2, 1)

    def settled(self, u: Array) -> list[Array]:
        (centre, swing), depth = self._swing, self.lags.depth
        run = self.run(np.tile(u, (depth + _SETTLING_STEPS, 1)), np.tile(centre, (depth, 1)))
        return [(run[-1] - centre) / swing, 0 * centre]

    def _slopes(self, x: Array, u: Array) -> tuple[Array, Array, Array]:
        """The next output, a and b, where every past sample is this one."""
        (centre, swing), fitted, depth = self._swing, self.on_lags(self.estimator), self.lags.depth
        inputs, outputs = (np.tile(own, (depth + 1, 1)) for own in (u, centre + swing * x))
        row = self.lags.regressors(inputs, outputs, np.array([depth]))
        return fitted.mean(row)[0], *linear_system.by_lag(
            fitted.gradient(row)[0].T, self.lags, len(u)
        )

    def at(self, x: Array, u: Array) -> Linearized:
        (centre, swing), (y, a, b) = self._swing, self._slopes(x, u)
        slopes = np.hstack([(a.sum(axis=0) - np.eye(len(x))) * swing, b.sum(axis=0)])
        return Linearized((y - centre) / swing - x, y, slopes / swing[:, None])

    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        return linear_system.state_space(*self._slopes(x, u)[1:], self.lags)

    def _learned(self, record: Record, new_record: bool, forgetting: float) -> Self:
        record = record if new_record else record.after(self.tail)
        # Learning replaces a copy's state.
        estimator, near, rest = copy.copy(self.estimator), copy.copy(self.near_estimator), self.rest
        if len(record.y) > self.lags.depth:
            X, y = regression_rows([record], self.lags)
            rest, is_moving = self._moving(np.hstack([y, record.u[self.lags.depth :]]), forgetting)
            X, y = as_viewed(self.view, X, y)
            for own in (estimator, near):
                if own is not None and is_moving.any():
                    own._partial_fit(X[is_moving], y[is_moving], None, forgetting, is_derived=True)
        tail = record.last(self.lags.depth)
        return replace(self, estimator=estimator, near_estimator=near, tail=tail, rest=rest)

    def _shifted(self, shift: Array) -> Self:
        lags_by = np.zeros(self.width)
        lags_by[: len(self.lags.outputs) * len(shift)] = np.tile(shift, len(self.lags.outputs))
        view = self.view or View.plain(self.width, len(shift))
        return replace(self, view=view.shifted(lags_by, shift))


def as_viewed(view: View | None, X: Array, y: Array) -> tuple[Array, Array]:
    """The regressor's own inputs and targets."""
    if view is None:
        return X, y
    features, baseline = view(X)
    return features, y - baseline


def regression_rows(records: list[Record], lags: Lags) -> tuple[Array, Array]:
    X = [lags.regressors(r.u, r.y, np.arange(lags.depth, len(r.y))) for r in records]
    return np.vstack(X), np.vstack([record.y[lags.depth :] for record in records])


def _span(lags: tuple[int, ...]) -> str:
    is_range = len(lags) > 2 and lags == tuple(range(lags[0], lags[-1] + 1))
    return f"{lags[0]} to {lags[-1]}" if is_range else ", ".join(map(str, lags)) or "none"
