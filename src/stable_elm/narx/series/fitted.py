"""A fitted seasonal model: the mean of several NARX models' forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NoReturn, Self

import numpy as np
from scipy.special import stdtrit

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.narx.lagged import Lagged
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Record
from stable_elm.narx.state import PlantState, Step

_DEGREES = 8  # forecast errors have heavier tails than a normal's


@dataclass(frozen=True, kw_only=True)
class Seasonal(PlantState):
    """Each member feeds back its own outputs. They work in logarithms where ``floor`` > 0."""

    season: int
    floor: Array  # per output: what stands in for a value that has no logarithm
    members: tuple[Lagged, ...]

    @property
    def lags(self) -> Lags:
        outputs, inputs = (
            tuple(sorted({lag for own in self.members for lag in getattr(own.lags, kind)}))
            for kind in ("outputs", "inputs")
        )
        return Lags(outputs, inputs)

    @property
    def n_initial(self) -> int:
        return max(own.n_initial for own in self.members)

    @property
    def is_linear(self) -> bool:
        return not self.floor.any()

    @property
    def description(self) -> str:
        kind = (
            f"seasonal model, with a season of {self.season}" if self.season > 1 else "trend model"
        )
        return kind + ", in logarithms" * (not self.is_linear)

    @property
    def one_step_deviation(self) -> Array:
        """In the members' units."""
        return np.mean([own.one_step_deviation for own in self.members], axis=0)

    def verify(self) -> None:
        if self.floor.shape != (self.channels.n_outputs,) or not self.members:
            raise ValueError("the parts of the seasonal model do not match")
        for own in self.members:
            own.verify()

    def comparable(self, y: Array) -> Array:
        is_logged = self.floor > 0
        if (is_lifted := is_logged & (y <= 0)).any():
            warn(
                f"This model works in logarithms, so {np.count_nonzero(is_lifted)} values of 0 or "
                "less are taken as half the least that it learned. Identify it again with them.",
                DataWarning,
            )
        return np.log(np.where(is_lifted, self.floor, y), out=np.array(y, float), where=is_logged)

    def _restored(self, z: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(z, out=np.array(z), where=self.floor > 0)

    def _mean(self, answer: Callable[[Lagged, Array], Array], y: Array, n_given: int) -> Array:
        z = self.comparable(y)
        with np.errstate(all="ignore"):  # divergence is looked for afterwards
            found = np.mean([self._restored(answer(own, z)) for own in self.members], axis=0)
        found[:n_given] = y[:n_given]
        return found

    def run(self, u: Array, y_initial: Array) -> Array:
        return self._mean(lambda own, z: own.run(u, z), y_initial, len(y_initial))

    def ahead(self, u: Array, y: Array, horizon: int) -> Array:
        def from_one_start(own: Lagged, z: Array) -> Array:
            first = self.n_initial - own.n_initial
            return np.vstack([z[:first], own.ahead(u[first:], z[first:], horizon)])

        return self._mean(from_one_start, y, self.n_initial)

    def scatter(self, u: Array, y_initial: Array) -> Array:
        """Of each later sample, in the members' units: noise fed back, and their disagreement."""
        n, u = self.n_initial, u[len(y_initial) - self.n_initial :]
        z, shock = self.comparable(y_initial[-n:]), self.one_step_deviation
        runs = np.array([own.run(u, z) for own in self.members])
        z[-1] += shock
        echoes = np.mean([own.run(u, z) for own in self.members] - runs, axis=0)[n - 1 : -1]
        return np.sqrt(np.cumsum(echoes**2, axis=0) + runs[:, n:].var(axis=0))

    def band(
        self, u: Array, run: Array, start: int, coverage: float, n_trajectories: int
    ) -> tuple[Array, Array]:
        reach = (
            stdtrit(_DEGREES, (1 + coverage) / 2) * self.band_factor * self.scatter(u, run[:start])
        )
        centre = self.comparable(run[start:])
        lower, upper = (
            np.vstack([run[:start], self._restored(centre + own)]) for own in (-reach, reach)
        )
        return lower, upper

    def memory_after(self, u: Array, y: Array) -> Array:
        z = self.comparable(y)
        return np.vstack([own.memory_after(u, z) for own in self.members])

    def stepping(self) -> Step:
        steps, k = [own.stepping() for own in self.members], self.channels.n_outputs
        spans = list(pairwise(accumulate((own.n_initial + 1 for own in self.members), initial=0)))

        def step(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            z = None if y_previous is None else self.comparable(np.ravel(y_previous))
            found = [own(memory[a:b], u, z) for own, (a, b) in zip(steps, spans, strict=True)]
            samples = np.array([sample for _, sample in found])
            y = self._restored(samples[:, :k]).mean(axis=0)
            return np.vstack([own for own, _ in found]), np.append(y, samples[0, k:])

        return step

    def settled(self, u: Array) -> NoReturn:
        raise ValueError("A seasonal model has no equilibrium: it follows its own latest values.")

    def at(self, x: Array, u: Array) -> NoReturn:
        self.settled(u)

    def matrices(self, x: Array, u: Array) -> NoReturn:
        self.settled(u)

    def _shifted(self, shift: Array) -> NoReturn:
        self.settled(shift)

    def _learned(self, record: Record, new_record: bool, forgetting: float) -> Self:
        inner = replace(record, y=self.comparable(record.y))
        members = tuple(own._learned(inner, new_record, forgetting) for own in self.members)
        tail = (record if new_record else record.after(self.tail)).last(self.n_initial)
        return replace(self, members=members, tail=tail)
