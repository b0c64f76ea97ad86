"""A fitted plant: its dynamics, and what is known of the records that it learned."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._model.level import Level
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.repeats import longest_holds
from stable_elm._runtime.state import Settings
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.clock import Clock
from stable_elm.dynamics.envelope import Envelope
from stable_elm.dynamics.prepare import prepare
from stable_elm.dynamics.records import Channels, Record
from stable_elm.dynamics.residuals import ResidualStats
from stable_elm.dynamics.rest import Rest
from stable_elm.dynamics.timing import check_sample_time
from stable_elm.dynamics.uncertainty import Uncertainty

_STILL, _NOISES_TO_MOVE = 0.02, 6  # of a signal's range, and of an output's one-step error
_RENEWED_BY_A_MOVE = 0.25


@dataclass(frozen=True, kw_only=True)
class FittedPlant:
    dynamics: Dynamics
    channels: Channels
    envelope: Envelope
    sample_time: float | None
    tail: Record  # the last samples, which a forecast and the next batch continue
    clock: Clock  # of the tail's last sample
    seed: int
    held_out_error: Array | None = None  # free-run RMSE per output
    band_factor: Array  # makes sampled runs scatter as widely as that error
    drift: Array  # the variance that each output's level may gain in one sample
    n_held_out: int = 0  # samples; nothing is known of drift over more
    settings: Settings = ()
    file_styles: tuple[str, ...] = ()  # of the training files' numbers and dates
    rest: Rest | None = None
    rivals: tuple[tuple[str, float], ...] = ()  # held-out error, in standard deviations
    residuals: ResidualStats | None = None
    holds: Array | None = None  # of each input, as `longest_holds` gives them
    level: Level | None = None  # already built into the dynamics
    mean_input: Array | None = None
    uncertainty: Uncertainty | None = None  # as of the first fit

    @classmethod
    def of(cls, dynamics: Dynamics, channels: Channels, records: list[Record], seed: int) -> Self:
        """Not yet calibrated."""
        sample_time = next((record.sample_time for record in records if record.sample_time), None)
        signals = np.vstack([record.signals for record in records])
        return cls(
            dynamics=dynamics,
            channels=channels,
            envelope=Envelope(channels.labels, np.fmin.reduce(signals), np.fmax.reduce(signals)),
            sample_time=sample_time,
            tail=dynamics.kept(records[-1]),
            clock=records[-1].clock or Clock.of_rows(len(records[-1].y)),
            seed=seed,
            band_factor=np.ones(channels.n_outputs),
            drift=np.zeros(channels.n_outputs),
            holds=longest_holds(signals[:, channels.n_outputs :]),
            mean_input=np.nanmean(signals[:, channels.n_outputs :], axis=0),
        )

    @property
    def time_unit(self) -> str:
        """As a clause."""
        if not self.sample_time:
            return "times are in samples"
        are_numbers = self.clock.unit in ("whole", "number")
        return "times are in the stamps' unit" if are_numbers else "times are in seconds"

    @property
    def usual_input(self) -> Array:
        middle = (self.envelope.low + self.envelope.high)[self.channels.n_outputs :] / 2
        return middle if self.mean_input is None else self.mean_input

    @property
    def n_initial(self) -> int:
        return self.dynamics.n_initial

    def verify(self) -> None:
        sizes = self.channels.n_inputs, self.channels.n_outputs
        shapes = (
            (self.dynamics.n_inputs, self.dynamics.n_outputs),
            self.tail.u.shape[1:] + self.tail.y.shape[1:],
        )
        if shapes != (sizes, sizes):
            raise ValueError("the model does not match its channels")
        self.dynamics.verify()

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
        clock, dynamics = self.clock_after(record, new_record), self.dynamics
        if not len(record.y):
            return self
        past = self.tail.last(0) if new_record else self.tail
        past = past if dynamics.reads_outputs else replace(past, y=past.y * np.nan)
        (samples,) = prepare([record.after(past)], self.channels, dynamics.gap_policy, len(past.y))
        signals = samples.signals[len(past.y) :]
        rest, is_moving = self._moving(signals, forgetting)
        return replace(
            self,
            dynamics=dynamics.learn(samples, len(past.y), is_moving, forgetting),
            tail=dynamics.kept(samples),
            envelope=self.envelope.including(signals),
            clock=clock,
            rest=rest,
        )

    def moved(self, level: Level, samples: Record) -> Self:
        """To this level. ``samples`` are the latest, with the outputs as the model had them."""
        shift = level.offset - (self.level.offset if self.level else 0)
        envelope, of_signals = self.envelope, np.pad(shift, (0, self.channels.n_inputs))
        return replace(
            self,
            dynamics=self.dynamics.shifted(shift),
            tail=self.dynamics.kept(replace(samples, y=samples.y + shift)),
            level=level,
            envelope=replace(
                envelope, low=envelope.low + of_signals, high=envelope.high + of_signals
            ),
        )

    def _moving(self, signals: Array, forgetting: float) -> tuple[Rest | None, Array]:
        """After each move, samples are learned until a share of the memory has been renewed."""
        if forgetting == 1 or not self.channels.n_inputs or np.isnan(signals).any():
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
        bands[:k] = np.maximum(bands[:k], _NOISES_TO_MOVE * self.dynamics.one_step_deviation)
        return bands
