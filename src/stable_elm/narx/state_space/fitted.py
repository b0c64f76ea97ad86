"""A fitted state-space ELM, in the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array, slices
from stable_elm.narx.bands import Sampled
from stable_elm.narx.held_out import N_SETTLING
from stable_elm.narx.records import Record
from stable_elm.narx.state import Linearized, Step
from stable_elm.narx.state_space.observer import Observer, previous
from stable_elm.narx.state_space.system import System, loops, plain
from stable_elm.narx.state_space.updating import LONGEST_OPEN, Evidence

_SETTLING_STEPS = 20_000
N_RECENT = 4 * N_SETTLING


@dataclass(frozen=True)
class Standard:
    mean: Array
    scale: Array

    @classmethod
    def of(cls, signal: Array) -> Self:
        varies = np.ptp(signal, axis=0) > 0
        return cls(signal.mean(axis=0), np.where(varies, signal.std(axis=0), 1.0))

    def __call__(self, signal: Array) -> Array:
        return (signal - self.mean) / self.scale

    def undone(self, signal: Array) -> Array:
        return signal * self.scale + self.mean


@dataclass(frozen=True, kw_only=True)
class Latent(Sampled):
    """Its ``tail`` holds the open samples of its evidence."""

    inputs: Standard
    outputs: Standard
    observer: Observer
    evidence: Evidence
    recent: Record

    @property
    def system(self) -> System:
        return self.observer.system

    @property
    def n_initial(self) -> int:
        return 2 * self.system.n_states

    @property
    def is_linear(self) -> bool:
        return self.system.is_linear

    @property
    def description(self) -> str:
        kind = "linear" if self.is_linear else "nonlinear"
        integrator = ", with an integrator" * bool(self.evidence.floor[0] == 0)
        return f"{kind} state-space model of order {self.system.n_states}{integrator}"

    @property
    def one_step_deviation(self) -> Array:
        return np.sqrt(np.diag(self.observer.noise)[self.system.n_states :]) * self.outputs.scale

    def verify(self) -> None:
        m, k, observer = self.channels.n_inputs, self.channels.n_outputs, self.observer
        self.system.verify(m, k)
        size, p, evidence = self.system.n_states + k, len(self.system.parameters), self.evidence
        expected = [
            (size, [observer.mean, observer.noise, observer.covariance]),
            (m, [self.inputs.mean, self.inputs.scale]),
            (k, [self.outputs.mean, self.outputs.scale, evidence.weight]),
            (p, [evidence.centre, evidence.floor, evidence.precision]),
        ]
        n_open = len(evidence.open_weights)
        is_right = (self.tail.u.shape, self.tail.y.shape) == ((n_open, m), (n_open, k))
        is_right &= self.recent.u.shape[1:] + self.recent.y.shape[1:] == (m, k)
        if not (is_right and all(set(own.shape) == {n} for n, found in expected for own in found)):
            raise ValueError("the parts of the state-space model do not match")

    def with_system(self, system: System) -> Self:
        return replace(self, observer=replace(self.observer, system=system))

    def run(self, u: Array, y_initial: Array) -> Array:
        later = self.observer.run(self.inputs(u), self.outputs(y_initial))
        with np.errstate(all="ignore"):
            return np.vstack([y_initial, self.outputs.undone(later)])

    def ahead(self, u: Array, y: Array, horizon: int) -> Array:
        first, inputs = self.n_initial, self.inputs(u)
        predicted, horizon = y.copy(), min(horizon, len(y) - first)
        if horizon > 0:
            states = plain(self.observer.states(inputs, self.outputs(y))[first:])
            rows = loops().ahead(self.system.parts, states, plain(inputs[first:]), horizon)
            early = self.system.run(states[0], inputs[first : first + horizon - 1])[1]
            with np.errstate(all="ignore"):
                predicted[first:] = self.outputs.undone(
                    np.vstack([early, rows[:, states.shape[1] :]])
                )
        return predicted

    def trajectories(
        self, u: Array, run: Array, spans: list[slice], n: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Each starts from a draw of the state, and gets the observer's noise at every step."""
        if not spans:
            return
        inputs, measured = self.inputs(u), self.outputs(run[: spans[0].start])
        mean, covariance = self.observer.belief_after(inputs, measured)
        states = mean + rng.standard_normal((n, len(mean))) @ _root(covariance)
        root = _root(self.observer.noise)
        for span in spans:
            runs = np.empty((n, span.stop - span.start, run.shape[1]))
            for i in range(n):
                noise = rng.standard_normal((runs.shape[1], len(root))) @ root
                later, runs[i] = self.system.run(states[i], inputs[span], noise)
                states[i] = later[-1]
            with np.errstate(all="ignore"):
                held = self.envelope.held(self.outputs.undone(runs))
            yield held - held.mean(axis=0) + run[span]  # noise through a nonlinearity adds a bias

    def memory_after(self, u: Array, y: Array) -> Array:
        """The covariance, the mean, and a last row that ends in the output not yet used."""
        mean, covariance, y = (
            self.observer.mean.copy(),
            self.observer.covariance.copy(),
            self.outputs(y),
        )
        self.observer.track(mean, covariance, self.inputs(u), previous(y)[:-1])
        return np.vstack([covariance, mean, np.pad(y[-1], (self.system.n_states, 0))])

    def stepping(self) -> Step:
        track, parts, noise = loops().track, self.system.parts, plain(self.observer.noise)
        n, k, m = self.system.n_states, self.channels.n_outputs, self.channels.n_inputs

        def step(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            memory, sample = memory.copy(), np.empty(k + m)
            sample[k:], measured = u, memory[-1:, n:].copy()
            if y_previous is not None:
                measured[:] = y_previous
                measured = self.outputs(measured)
                if np.isnan(measured).any():  # which the filter would take for no measurement
                    memory[-2] = np.nan
            track(parts, noise, memory[-2], memory[:-2], self.inputs(sample[None, k:]), measured)
            memory[-1], sample[:k] = np.nan, self.outputs.undone(memory[-2, n:])
            return memory, sample

        return step

    def settled(self, u: Array) -> list[Array]:
        usual = self.observer.mean[: self.system.n_states]
        return [self.system.run(usual, np.tile(self.inputs(u), (_SETTLING_STEPS, 1)))[0][-1], usual]

    def _slopes(self, x: Array, u: Array) -> tuple[Array, Array]:
        """[x⁺; y], and its derivatives by [x; u], with u and y in the user's units."""
        (out, slopes), n = self.system.slopes(x, self.inputs(u)), len(x)
        out[n:] = self.outputs.undone(out[n:])
        slopes[n:] *= self.outputs.scale[:, None]
        slopes[:, n:] /= self.inputs.scale
        return out, slopes

    def at(self, x: Array, u: Array) -> Linearized:
        (out, slopes), n = self._slopes(x, u), len(x)
        return Linearized(out[:n] - x, out[n:], slopes[:n] - np.eye(n, n + len(u)))

    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        slopes, n = self._slopes(x, u)[1], len(x)
        return slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:]

    def _learned(self, record: Record, new_record: bool, forgetting: float) -> Self:
        rest, is_moving = self._moving(record.signals, forgetting)
        state = self._closed() if new_record else self
        for part in slices(len(record.y), LONGEST_OPEN):
            state = state._closed() if len(state.tail.y) >= LONGEST_OPEN else state
            tail = replace(record, u=record.u[part], y=record.y[part]).after(state.tail)
            evidence = state.evidence.extended(is_moving[part], forgetting)
            state = replace(state, tail=tail, evidence=evidence)
            if is_moving[part].any():
                state = state.with_system(evidence.fitted(state.system, *state._open))
        recent = (record if new_record else record.after(self.recent)).last(N_RECENT)
        return replace(state, rest=rest, recent=recent)

    @property
    def latest(self) -> Record:
        return self.recent

    def _passed(self, samples: Record) -> Self:
        return replace(self._closed(), tail=samples.last(0), recent=samples.last(N_RECENT))

    def _shifted(self, shift: Array) -> Self:
        return replace(self, outputs=replace(self.outputs, mean=self.outputs.mean + shift))

    @property
    def _open(self) -> tuple[Array, Array]:
        return self.inputs(self.tail.u), self.outputs(self.tail.y)

    def _closed(self) -> Self:
        evidence = self.evidence.closed(self.system, *self._open)
        return replace(self, evidence=evidence, tail=self.tail.last(0))


def _root(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
    return (axes * np.sqrt(np.maximum(variances, 0))).T
