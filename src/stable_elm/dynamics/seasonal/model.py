"""A seasonal model's step: the mean of several NARX models' forecasts."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.base import Dynamics, Tracker
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.lagged.model import LagModel
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.seasonal.jumps import jump_notes, jumps, without

_DEGREES = 8  # forecast errors have heavier tails than a normal's


@dataclass(frozen=True)
class SeasonalModel(Dynamics):
    """Each member feeds back its own outputs. They work in logarithms where ``floor`` > 0."""

    season: int
    floor: Array  # per output: what stands in for a value that has no logarithm
    members: tuple[LagModel, ...]
    jump_limits: Array | None = None  # a larger change is a spike or a step, and is not repeated
    step_variance: Array | None = None  # what such steps add to the level in each sample

    has_equilibrium = False

    @property
    def period(self) -> int:
        return self.season

    @cached_property
    def _parts(self) -> list[tuple[LagModel, slice]]:
        """Each member, with its part of the state."""
        ends = accumulate((member.n_states for member in self.members), initial=0)
        return [(m, slice(*span)) for m, span in zip(self.members, pairwise(ends), strict=True)]

    @property
    def n_states(self) -> int:
        return self._parts[-1][1].stop

    def step(self, ops: Ops, x: Value, u: Value, noise: Value = 0.0) -> tuple[Value, Value]:
        states, outputs = zip(*(m.step(ops, x[:, part], u) for m, part in self._parts), strict=True)
        first, *others = (self.restored(ops, z) for z in outputs)
        return ops.join(states), sum(others, first) / len(outputs)

    def observe(self, ops: Ops, memory: Value, y: Value) -> Value:
        z = self._logged(ops, y)
        return ops.join([member.observe(ops, memory[:, part], z) for member, part in self._parts])

    def _logged(self, ops: Ops, y: Value) -> Value:
        if self.is_linear:
            return y
        lifted = ops.where(ops.greater(1.0, ops.greater(y, 0.0)), self.floor + (self.floor == 0), y)
        return ops.where(self.floor > 0, ops.log(lifted + 0.0 * y), y)

    def restored(self, ops: Ops, z: Value) -> Value:
        return z if self.is_linear else ops.where(self.floor > 0, ops.exp(z), z)

    def comparable(self, y: Array) -> Array:
        if n_lifted := np.count_nonzero((self.floor > 0) & (y <= 0)):
            warn(
                f"This model works in logarithms, so {n_lifted} values of 0 or less are taken as "
                "half the least that it learned. Identify it again with them.",
                DataWarning,
            )
        return np.array(self._logged(NUMPY, y), float)

    def jumps_in(self, u: Array, z: Array) -> Array:
        limits = np.full(self.n_outputs, np.inf) if self.jump_limits is None else self.jump_limits
        return jumps(u[: len(z)], z, self.season, limits)

    def without_jumps(self, record: Record) -> Record:
        if not (taken := self.jumps_in(record.u, z := self.comparable(record.y))).any():
            return record
        return replace(record, y=self.restored(NUMPY, without(z, taken)))

    def steadied(self, u: Array, y: Array) -> Array:
        """In the members' units, without spikes, and with any steps taken from the start."""
        return without(z := self.comparable(y), self.jumps_in(u, z))

    @property
    def one_step_deviation(self) -> Array:
        return np.mean([member.one_step_deviation for member in self.members], axis=0)

    @property
    def lags(self) -> Lags:
        outputs = {lag for member in self.members for lag in member.lags.outputs}
        inputs = {lag for member in self.members for lag in member.lags.inputs}
        return Lags(tuple(sorted(outputs)), tuple(sorted(inputs)))

    @property
    def n_initial(self) -> int:
        return max(member.n_initial for member in self.members)

    @cached_property
    def is_linear(self) -> bool:
        return not self.floor.any()

    @property
    def description(self) -> str:
        kind = f"seasonal model, with a season of {self.season}"
        return (kind if self.season > 1 else "trend model") + ", in logarithms" * (
            not self.is_linear
        )

    def verify(self) -> None:
        if self.floor.shape != (self.n_outputs,) or not self.members:
            raise ValueError("the parts of the seasonal model do not match")
        for member in self.members:
            member.verify()

    def states(self, u: Array, y: Array, times: Array) -> Array:
        z = self.comparable(y)
        return np.hstack([member.states(u, z, times) for member in self.members])

    def memory_after(self, u: Array, y: Array) -> Array:
        u, z = self._history(u, y)
        return np.concatenate([member.memory_after(u, z) for member in self.members])

    def kept(self, samples: Record) -> Record:
        return samples.last(self._n_kept)

    @property
    def _n_kept(self) -> int:
        """Three seasons can outvote a spike."""
        return max(self.n_initial, 3 * self.season + 1)

    def _history(self, u: Array, y: Array) -> tuple[Array, Array]:
        """From as far back as a run needs, with the outputs steadied."""
        first = max(len(y) - self._n_kept, 0)
        return u[first:], self.steadied(u[first:], y[first:])

    def _member_runs(self, u: Array, z: Array) -> Array:
        """(members, samples after z, outputs)"""
        first = len(z) - self.n_initial
        return np.array([m.run(u[first:], z[first:])[self.n_initial :] for m in self.members])

    def run(self, u: Array, y_initial: Array) -> Array:
        with np.errstate(all="ignore"):  # divergence is looked for afterwards
            runs = self.restored(NUMPY, self._member_runs(*self._history(u, y_initial)))
            return np.vstack([y_initial, runs.mean(axis=0)])

    def tracker(self) -> Tracker:
        trackers, k = [(m.tracker(), part) for m, part in self._parts], self.n_outputs

        def track(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            z = None if y_previous is None else self.comparable(np.ravel(y_previous))
            memories, samples = zip(
                *(track_member(memory[at], u, z) for track_member, at in trackers), strict=True
            )
            y = self.restored(NUMPY, np.array(samples)[:, :k]).mean(axis=0)
            return np.concatenate(memories), np.append(y, samples[0][k:])

        return track

    def scatter(self, u: Array, y_initial: Array) -> Array:
        """Of each later sample, in the members' units: noise fed back, and their disagreement."""
        (u, z), shock = self._history(u, y_initial), self.one_step_deviation
        runs = self._member_runs(u, z)
        z[-1] += shock
        echoes = np.vstack([shock, np.mean(self._member_runs(u, z) - runs, axis=0)])[:-1]
        return np.sqrt(np.cumsum(echoes**2, axis=0) + runs.var(axis=0))

    def band(
        self, u: Array, run: Array, start: int, coverage: float, factor: Array
    ) -> tuple[Array, Array]:
        deviation = factor * self.scatter(u, run[:start])
        if self.step_variance is not None:
            leads = np.arange(1, len(deviation) + 1)[:, None]
            deviation = np.hypot(deviation, np.sqrt(leads * self.step_variance))
        half_width = stdtrit(_DEGREES, (1 + coverage) / 2) * deviation
        with np.errstate(over="ignore"):
            moves = np.array([-half_width, half_width])
            ends = self.restored(NUMPY, self.comparable(run[start:]) + moves)
        return np.vstack([run[:start], ends[0]]), np.vstack([run[:start], ends[1]])

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        taken = self.jumps_in(samples.u, z := self.comparable(samples.y))
        for note in jump_notes(taken[max(n_past - 1, 0) :], int(not n_past)):
            warn(*note)
        logged = replace(samples, y=without(z, taken))
        members = (member.learn(logged, n_past, is_learned, forgetting) for member in self.members)
        return replace(self, members=tuple(members))
