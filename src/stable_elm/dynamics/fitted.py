"""A fitted plant: its dynamics, and what is known of the records that it learned."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.moments import Moments
from stable_elm._runtime.state import Settings
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.domain.collinearity import input_moments
from stable_elm.data.domain.repeats import longest_holds, run_lengths
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.envelope import Envelope
from stable_elm.dynamics.records.autocorrelation import correlation_times
from stable_elm.dynamics.records.clock import Clock
from stable_elm.dynamics.records.prepare import (
    BRIDGE,
    REFUSE,
    before_measurements,
    prepare,
    runs_of,
    screened,
    unbroken,
)
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.records.splits import N_SETTLING
from stable_elm.dynamics.records.timing import check_sample_time
from stable_elm.dynamics.records.wall_clock import on_the_wall
from stable_elm.dynamics.steady_state import SteadyStateDetector
from stable_elm.dynamics.uncertainty import Uncertainty
from stable_elm.models.calibration.bias_filter import BiasFilter

_STILL, _NOISES_TO_MOVE = 0.02, 6  # of a signal's range, and of an output's one-step error
_RENEWED_BY_A_MOVE = 0.25
_SETTLED, _USUAL_INTERVAL, _STAND_INS = 5, 10.0, 100  # time constants, samples and values
_MOSTLY_WHOLE, _FEWEST_ZEROS = 0.65, 3


@dataclass(frozen=True)
class ResidualStats:
    is_free_run: bool  # or else of one step ahead
    deviation: Array
    correlation_time: Array  # per output, in measured samples

    @classmethod
    def of(cls, errors: Array, is_free_run: bool) -> Self:
        return cls(is_free_run, np.sqrt(np.mean(errors**2, axis=0)), correlation_times(errors))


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
    rest: SteadyStateDetector | None = None
    rivals: tuple[tuple[str, float], ...] = ()  # held-out error, in standard deviations
    residuals: ResidualStats | None = None
    holds: Array  # of each input, as `longest_holds` gives them
    moves: Array  # each input's largest change in one sample
    moments: Moments | None = None  # of the inputs
    spread: Array  # each output's standard deviation
    is_count: Array | None = None  # of a series' outputs, which then stay at or above 0
    level: BiasFilter | None = None  # its offset is already built into the dynamics
    mean_input: Array
    uncertainty: Uncertainty | None = None  # as of the first fit

    @classmethod
    def of(cls, dynamics: Dynamics, channels: Channels, records: list[Record], seed: int) -> Self:
        """Not yet calibrated."""
        sample_time = next((record.sample_time for record in records if record.sample_time), None)
        signals = np.vstack([record.signals for record in records])
        y, u = np.hsplit(signals, [channels.n_outputs])
        is_series = not (channels.n_inputs and dynamics.has_equilibrium)
        return cls(
            dynamics=dynamics,
            channels=channels,
            envelope=Envelope(
                np.fmin.reduce(signals), np.fmax.reduce(signals), labels=channels.labels
            ),
            sample_time=sample_time,
            tail=dynamics.kept(records[-1]),
            clock=records[-1].clock or Clock.of_rows(len(records[-1].y)),
            seed=seed,
            band_factor=np.ones(channels.n_outputs),
            drift=np.zeros(channels.n_outputs),
            holds=longest_holds(u),
            moves=np.max([_largest_moves(record.u) for record in records], axis=0),
            moments=_moments_of(u),
            spread=np.nanstd(y, axis=0),
            is_count=_are_counts(y) if is_series else None,
            mean_input=np.nanmean(u, axis=0),
        )

    @property
    def floor(self) -> Array | None:
        if self.is_count is None or not self.is_count.any():
            return None
        return np.where(self.is_count, 0, -np.inf)

    def floored(self, y: Array) -> Array:
        return y if self.floor is None else np.maximum(y, self.floor)

    @property
    def offset(self) -> Array | None:
        return self.level.offset if self.level and self.level.offset.any() else None

    @property
    def runs_free(self) -> bool:
        """Whether it is judged by a free run, and not one step ahead."""
        return self.residuals.is_free_run if self.residuals else not self.dynamics.reads_outputs

    @property
    def one_step_error(self) -> Array:
        """In the user's units, at the latest level."""
        usual, dynamics = self.residuals, self.dynamics
        deviation = usual.deviation if usual and not usual.is_free_run else None
        deviation = dynamics.one_step_deviation if deviation is None else deviation
        if dynamics.has_equilibrium:
            return deviation
        y = abs(self.tail.y).mean(axis=0) + 1e-100
        return deviation * 0.01 * y / (dynamics.comparable(1.01 * y) - dynamics.comparable(y))

    @cached_property
    def trained_level(self) -> BiasFilter:
        """An untrained one stands in where no errors were held out."""
        if self.level and self.level.bank is not None:
            return self.level
        unit = self.one_step_error if self.held_out_error is None else self.held_out_error
        return BiasFilter.untrained(
            self.level.offset if self.level else 0 * unit, unit, _USUAL_INTERVAL
        )

    @property
    def memory(self) -> Array:
        """For each input, the outputs on which one of its samples has any effect worth naming."""
        windows, known = self.dynamics.windows, self.uncertainty
        if not self.dynamics.feeds_back:
            return windows
        if known is None:
            return windows + N_SETTLING
        settling = (known.dead_times + _SETTLED * known.time_constants).max(axis=0)
        return windows + np.ceil(settling).astype(int)

    @property
    def time_unit(self) -> str:
        """As a clause."""
        if not self.sample_time:
            return "times are in samples"
        are_numbers = self.clock.unit in ("whole", "number")
        return "times are in the stamps' unit" if are_numbers else "times are in seconds"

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

    def continued(self, record: Record, new_record: bool, forgetting: float, screens: bool) -> Self:
        clock, dynamics = self.clock_after(record, new_record), self.dynamics
        record = on_the_wall(record, clock, dynamics.period)[0]
        if not len(record.y):
            return replace(self, clock=clock)
        past, policy = self.tail.last(0) if new_record else self.tail, dynamics.gap_policy
        past = past if dynamics.reads_outputs else replace(past, y=past.y * np.nan)
        record = self.screened(record) if screens else record
        if policy == REFUSE:  # gaps are bridged or split the record, as in a first fit
            fills = not (self.channels.n_inputs and dynamics.has_equilibrium)
            policy = replace(BRIDGE, bridges_outputs=True, season=dynamics.period * fills)
        (samples,) = prepare([record.after(past)], self.channels, policy, len(past.y))
        if dynamics.gap_policy != REFUSE or not samples.has_gaps:
            return replace(self._learned(samples, len(past.y), forgetting), clock=clock)
        warn("Gaps split this batch, and the samples in them are not learned.", DataWarning)
        plant, is_whole = self, unbroken(samples.signals) > 0
        for start, stop in runs_of(is_whole).tolist():
            if stop - start > (n_past := 0 if start else len(past.y)):
                part = replace(samples, u=samples.u[start:stop], y=samples.y[start:stop])
                plant = plant._learned(part, n_past, forgetting)
        return replace(plant, clock=clock, tail=plant.tail if is_whole[-1] else samples.last(0))

    def screened(self, record: Record) -> Record:
        """As in a first fit, with the known range in place of the samples that showed it."""
        k, low, high = self.channels.n_outputs, self.envelope.low, self.envelope.high
        known = np.linspace(low, high, _STAND_INS)
        if not self.dynamics.has_equilibrium and len(y := self.tail.y):
            known[:, :k] = np.linspace(y.min(axis=0), y.max(axis=0), _STAND_INS)
        return screened([record], self.channels, known, self.dynamics.gap_policy)[0]

    def _learned(self, samples: Record, n_past: int, forgetting: float) -> Self:
        signals, k = samples.signals[n_past:], self.channels.n_outputs
        rest, is_moving = self._moving(signals, forgetting)
        holds = np.maximum(self.holds, run_lengths(samples.u).max(axis=0)) * (self.holds > 0)
        is_count, learned = self.is_count, signals
        if not self.dynamics.reads_outputs:
            is_learned = before_measurements(samples.y, self.n_initial)
            learned = np.where(is_learned[:, None], samples.signals, np.nan)
        return replace(
            self,
            dynamics=self.dynamics.learn(samples, n_past, is_moving, forgetting),
            tail=self.dynamics.kept(samples),
            envelope=self.envelope.including(learned),
            rest=rest,
            holds=holds,
            moves=np.maximum(self.moves, _largest_moves(samples.u)),
            moments=self.moments and _moments_of(signals[:, k:], self.moments),
            is_count=None if is_count is None else is_count & ~(signals[:, :k] < 0).any(axis=0),
        )

    def moved(self, level: BiasFilter, shift: Array, samples: Record) -> Self:
        """``samples`` are the latest, with the outputs as the model had them."""
        envelope, of_signals = self.envelope, np.pad(shift, (0, self.channels.n_inputs))
        return replace(
            self,
            dynamics=self.dynamics.shifted(shift),
            tail=self.dynamics.kept(replace(samples, y=samples.y + shift)),
            level=replace(level, offset=level.offset + shift),
            envelope=replace(
                envelope, low=envelope.low + of_signals, high=envelope.high + of_signals
            ),
        )

    def _moving(
        self, signals: Array, forgetting: float
    ) -> tuple[SteadyStateDetector | None, Array]:
        """After each move, samples are learned until a share of the memory has been renewed."""
        if forgetting == 1 or not self.channels.n_inputs or np.isnan(signals).any():
            return self.rest, np.ones(len(signals), bool)
        rest, n_still = (
            self.rest or SteadyStateDetector(signals[0].copy(), self._still_bands())
        ).after(signals)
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


def _largest_moves(u: Array) -> Array:
    return np.fmax.reduce(abs(np.diff(u, axis=0)), initial=0.0)


def _moments_of(u: Array, earlier: Moments | None = None) -> Moments | None:
    whole = u[~np.isnan(u).any(axis=1)]
    return input_moments(whole, len(whole), earlier) if u.shape[1] > 1 else None


def _are_counts(y: Array) -> Array:
    """Or amounts that often rest at 0. A filled gap need not be whole."""
    is_whole = np.mean(y == np.round(y), axis=0) > _MOSTLY_WHOLE
    return (y >= 0).all(axis=0) & (is_whole | ((y == 0).sum(axis=0) >= _FEWEST_ZEROS))
