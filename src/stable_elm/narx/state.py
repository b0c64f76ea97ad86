"""What every fitted plant model holds, and the arithmetic that each kind must supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from stable_elm._model.level import Level
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.repeats import longest_holds
from stable_elm._runtime.estimator import Settings
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.narx.clock import Clock
from stable_elm.narx.envelope import Envelope
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.rest import Rest
from stable_elm.narx.timing import check_sample_time
from stable_elm.narx.usual import UsualErrors

_STILL, _NOISES_TO_MOVE = 0.02, 6  # of a signal's range, and of an output's one-step error
_RENEWED_BY_A_MOVE = 0.25

# From a memory, u[t] and y[t - 1] or None: the next memory, and the sample [y[t] | u[t]].
Step = Callable[[Array, Any, Any], tuple[Array, Array]]


@dataclass(frozen=True)
class Linearized:
    """Of x⁺ = f(x, u) and y = h(x, u) at one point. A unit of x is about its usual swing."""

    move: Array  # x⁺ - x
    y: Array
    slopes: Array  # of the move, by [x; u]


@dataclass(frozen=True, kw_only=True)
class PlantState(ABC):
    channels: Channels
    envelope: Envelope
    sample_time: float | None
    tail: Record  # the last samples, which the next batch continues
    seed: int
    held_out_error: Array | None = None  # free-run RMSE per output
    band_factor: Array  # makes sampled trajectories scatter as widely as that error
    drift: Array  # the variance that each output's level may gain in one sample
    n_held_out: int = 0  # samples; nothing is known of drift over more
    settings: Settings = ()
    file_styles: tuple[str, ...] = ()  # of the training files' numbers and dates
    rest: Rest | None = None
    rivals: tuple[tuple[str, float], ...] = ()  # held-out error, in standard deviations
    clock: Clock  # of the tail's last sample
    usual: UsualErrors | None = None
    holds: Array | None = None  # of each input, as `longest_holds` gives them
    level: Level | None = None  # already built into the model

    is_sensor: ClassVar[bool] = False  # then it takes gaps, and looks at no measured output

    @property
    @abstractmethod
    def n_initial(self) -> int: ...

    @property
    @abstractmethod
    def is_linear(self) -> bool: ...

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def one_step_deviation(self) -> Array: ...

    @abstractmethod
    def verify(self) -> None:
        """Raise if the parts, as read from a file, disagree on their shapes."""

    @abstractmethod
    def run(self, u: Array, y_initial: Array) -> Array:
        """An output for each input, of which the first are ``y_initial``."""

    @abstractmethod
    def ahead(self, u: Array, y: Array, horizon: int) -> Array:
        """Each y[t] from the outputs up to t - ``horizon``, or from the first ``n_initial``."""

    @abstractmethod
    def band(
        self, u: Array, run: Array, start: int, coverage: float, n_trajectories: int
    ) -> tuple[Array, Array]:
        """Round a free run, whose first ``start`` samples were measured."""

    @abstractmethod
    def memory_after(self, u: Array, y: Array) -> Array: ...

    @abstractmethod
    def stepping(self) -> Step:
        """It leaves the memory that it is given alone."""

    @abstractmethod
    def settled(self, u: Array) -> list[Array]:
        """Points x from which to seek the equilibrium for a constant input, likeliest first."""

    @abstractmethod
    def at(self, x: Array, u: Array) -> Linearized: ...

    @abstractmethod
    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        """A, B, C and D, for deviations from this point in the user's units."""

    @abstractmethod
    def _learned(self, record: Record, new_record: bool, forgetting: float) -> Self: ...

    @abstractmethod
    def _shifted(self, shift: Array) -> Self:
        """The model of a plant whose outputs read so much higher."""

    @property
    def feeds_back(self) -> bool:
        """Whether an output depends on the earlier ones."""
        return True

    @property
    def latest(self) -> Record:
        """The samples from which a forecast starts."""
        return self.tail

    def _passed(self, samples: Record) -> Self:
        """With these as the latest, and nothing learned."""
        return replace(self, tail=samples.last(self.n_initial))

    def comparable(self, y: Array) -> Array:
        """Outputs in the units in which the model's errors keep one size."""
        return y

    def runner(self, horizon: int | None) -> Callable[[Array, Array, int], Array]:
        if horizon:
            return lambda u, y, _: self.ahead(u, y, horizon)
        return lambda u, y, n_measured: self.run(u, y[:n_measured])

    def as_read_from_file(self, styles: Iterable[str]) -> Self:
        """Loaded in Python, a file's one output should give flat signals."""
        channels = replace(self.channels, is_flat=self.channels.n_outputs == 1)
        return replace(self, channels=channels, file_styles=tuple(sorted(styles)))

    def samples_before(self, end: float | None, n_samples: int) -> float | None:
        """The gap between the tail and a batch whose last stamp is ``end``, if both have stamps."""
        if end is None or self.tail.end_time is None or not self.sample_time:
            return None
        return float(end - self.clock.ahead(np.array([n_samples]))[0]) / self.sample_time

    def clock_after(self, record: Record, new_record: bool) -> Clock:
        """Raises if the record's stamps do not go on from the model's."""
        check_sample_time(record.sample_time, self.sample_time)
        n, end = len(record.y), record.end_time
        if end is None or not self.sample_time:
            return (record.clock or Clock.of_rows(n)) if new_record else self.clock.advanced(n)
        if not new_record and abs(gap := self.samples_before(end, n) or 0) > 0.5:
            raise ValueError(
                f"This batch is {gap:+.3g} samples from continuing the last. Pass new_record=True "
                "(--new-record) if there is a gap."
            )
        return self.clock.ending_at(end)

    def continued(self, record: Record, new_record: bool, forgetting: float) -> Self:
        clock = self.clock_after(record, new_record)
        if not len(record.y):
            return self
        envelope = self.envelope.including(record.signals)
        learned = self._learned(record, new_record, forgetting)
        return replace(learned, envelope=envelope, clock=clock)

    def moved(self, level: Level, samples: Record) -> Self:
        """To this level. ``samples`` are the latest, with the outputs as the model had them."""
        shift = level.offset - (self.level.offset if self.level else 0)
        limits = np.array([self.envelope.low, self.envelope.high]) + np.pad(
            shift, (0, self.channels.n_inputs)
        )
        state = self._passed(replace(samples, y=samples.y + shift))._shifted(shift)
        return replace(
            state, level=level, envelope=replace(self.envelope, low=limits[0], high=limits[1])
        )

    def _moving(self, signals: Array, forgetting: float) -> tuple[Rest | None, Array]:
        """After each move, samples are learned until a share of the memory has been renewed."""
        if forgetting == 1 or not self.channels.n_inputs:
            return self.rest, np.ones(len(signals), bool)
        rest, n_still = (self.rest or Rest(signals[0].copy(), self._still_bands())).after(signals)
        patience = max(2 * self.n_initial, int(_RENEWED_BY_A_MOVE / (1 - forgetting)))
        if (n_still == patience + 1).any():
            warn(
                "The plant is at rest. Until it moves, its samples are not learned and nothing is "
                "forgotten, so that the model keeps its dynamics.",
                DataWarning,
            )
        return rest, n_still <= patience

    def _still_bands(self) -> Array:
        bands, k = _STILL * (self.envelope.high - self.envelope.low), self.channels.n_outputs
        bands[:k] = np.maximum(bands[:k], _NOISES_TO_MOVE * self.one_step_deviation)
        return bands


def first_facts(channels: Channels, records: list[Record], seed: int) -> dict[str, Any]:
    """The fields of a state that follow from the records alone."""
    sample_time = next((record.sample_time for record in records if record.sample_time), None)
    for record in records:
        check_sample_time(record.sample_time, sample_time)
    signals = np.vstack([record.signals for record in records])
    return {
        "channels": channels,
        "envelope": Envelope(channels.labels, np.fmin.reduce(signals), np.fmax.reduce(signals)),
        "sample_time": sample_time,
        "clock": records[-1].clock or Clock.of_rows(len(records[-1].y)),
        "holds": longest_holds(signals[:, channels.n_outputs :]),
        "seed": seed,
        "band_factor": np.ones(channels.n_outputs),
        "drift": np.zeros(channels.n_outputs),
    }
