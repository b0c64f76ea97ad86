"""Free runs as users ask for them: from measured samples, from rest, or on from the last batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, ExtrapolationWarning, suppress_warnings, warn
from stable_elm.dynamics.bands import band
from stable_elm.dynamics.equilibrium import equilibrium
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.guard import absurd_limits
from stable_elm.dynamics.records.prepare import LONGEST_BRIDGED, flagged, prepare_inputs
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.splits import N_SETTLING
from stable_elm.models.calibration.bias_filter import without_absurd


@dataclass(frozen=True)
class FreeRun:
    """It may begin before the samples that were asked for, which are the last ``n_asked``."""

    plant: FittedPlant
    u: Array
    y: Array
    n_given: int
    n_asked: int
    is_from_rest: bool = False

    @classmethod
    def of(
        cls, plant: FittedPlant, u: Array, y_initial: Array | None, n_asked: int | None = None
    ) -> Self:
        """With no ``y_initial``, the plant has rested at its first input."""
        n_asked = len(u) if n_asked is None else n_asked
        if plant.dynamics.gap_policy.bridges_inputs:
            u = _without_absurd(plant, u)
        u = prepare_inputs(u, plant.channels, plant.dynamics.gap_policy, holds_ends=True)
        if is_from_rest := y_initial is None or not plant.dynamics.reads_outputs:
            before = _at_rest(plant, u)
            u, y_initial = np.vstack([before.u, u]), before.y
        assert y_initial is not None
        check_initial(plant, n_given := len(y_initial))
        return cls(plant, u, plant.dynamics.run(u, y_initial), n_given, n_asked, is_from_rest)

    def asked(self, signal: Array) -> Array:
        return signal[len(signal) - self.n_asked :]

    def checked(self) -> Array:
        """The outputs. Raises if they diverge, and warns of extrapolation and of gaps."""
        plant, u, y = self.plant, self.asked(self.u), self.asked(self.y)
        signals = np.hstack([y, u])
        if np.isnan(self.u).any():
            signals = np.where(np.isnan(signals), plant.envelope.low, signals)
            if n_blank := np.count_nonzero(np.isnan(y[:, 0])):
                names = flagged(np.isnan(self.u), plant.channels.input_labels)
                warn(
                    f"{n_blank:,} outputs are NaN, since they depend on gaps of more than "
                    f"{LONGEST_BRIDGED} samples in {names}.",
                    DataWarning,
                )
        plant.envelope.check(signals, plant.channels.n_outputs)
        return plant.floored(y)

    def band(self, coverage: float, n_trajectories: int) -> tuple[Array, ...]:
        plant, n = self.plant, self.n_given
        edges = band(plant, self.u, self.y, n, coverage, n_trajectories)
        if self.is_from_rest and not plant.dynamics.feeds_back:
            # While the windows hold made-up samples, the value may be that of any other time.
            y, unknown = self.y[n : 2 * n], ndtri((1 + coverage) / 2) * np.sqrt(2) * plant.spread
            for edge, sign in zip(edges, (-1, 1), strict=True):
                edge[n : 2 * n] = y + sign * np.hypot(edge[n : 2 * n] - y, unknown)
        return tuple(plant.floored(self.asked(edge)) for edge in edges)


def _without_absurd(plant: FittedPlant, u: Array) -> Array:
    least, most = absurd_limits(plant)
    if (is_absurd := (u < least) | (u > most)).any():
        names, values = flagged(is_absurd, plant.channels.input_labels), np.unique(u[is_absurd])
        warn(f"Absurd values of {names} count as gaps: {listing(values.tolist())}.", DataWarning)
    return np.where(is_absurd, np.nan, u)


def check_initial(plant: FittedPlant, n_samples: int) -> None:
    if n_samples < plant.n_initial:
        raise ValueError(
            f"Too few initial samples: runs need {plant.n_initial}, but {n_samples} were given."
        )


def _at_rest(plant: FittedPlant, u: Array) -> Record:
    if not plant.channels.n_inputs:
        raise ValueError("A model with no inputs cannot start from rest: give the initial outputs.")
    if not len(u):
        raise ValueError("u has no samples.")
    n, y = plant.n_initial, plant.envelope.low[: plant.channels.n_outputs]
    if plant.dynamics.feeds_back:
        n, y = max(n, N_SETTLING), _resting_output(plant, u[0], "Give the initial outputs.")
    return Record(np.tile(u[0], (n, 1)), np.tile(y, (n, 1)))


def _resting_output(plant: FittedPlant, u: Array, remedy: str) -> Array:
    try:
        with suppress_warnings(ExtrapolationWarning):
            return equilibrium(plant, u, slack=0).y
    except ValueError:
        raise ValueError(
            f"The model does not come to rest at the input {u.tolist()}: like an integrator, it "
            f"takes its level from the measured outputs. {remedy}"
        ) from None


def followed(
    plant: FittedPlant, record: Record, past: Record | None, is_checked: bool = True
) -> tuple[FreeRun, Array]:
    """A free run through a record, and its errors: NaN until it has settled, or if unmeasured."""
    n, n_past = len(record.y), len(past.y) if past else 0
    if past and (n_past >= plant.n_initial or not plant.dynamics.reads_outputs):
        run = FreeRun.of(plant, np.vstack([past.u, record.u]), past.y, n)
        n_unsettled = max(plant.n_initial - n_past, 0)
    elif not plant.dynamics.feeds_back:
        run, n_unsettled = FreeRun.of(plant, record.u, None), plant.n_initial
    else:
        first = record.y[: max(plant.n_initial, min(N_SETTLING, n // 4))]
        is_known = len(first) >= plant.n_initial and not np.isnan(first).any()
        run = FreeRun.of(plant, record.u, first if is_known else None)
        n_unsettled = run.n_given
    y = run.checked() if is_checked else run.asked(run.y)
    errors = record.y - np.where(np.isnan(y) & np.isnan(run.u).any(), y, plant.envelope.held(y))
    errors[:n_unsettled] = np.nan
    return run, errors


def corrected(
    plant: FittedPlant, record: Record, new_record: bool, forgetting: float
) -> FittedPlant:
    """With its level moved by the error of its own free run, which goes on from batch to batch."""
    remedy = "It has no offset to correct: use partial_fit without offset_only."
    if not plant.channels.n_inputs:
        raise ValueError(f"A model with no inputs follows its own latest values. {remedy}")
    clock = plant.clock_after(record, new_record)
    if not len(record.y):
        return plant
    if plant.dynamics.feeds_back and plant.offset is None:
        _resting_output(plant, record.u.mean(axis=0), remedy)
    run, errors = followed(plant, record, None if new_record else plant.tail)
    if np.isnan(errors).all() and not np.isnan(record.y).all():
        warn(
            "The offset is unchanged: each measurement comes too soon after a gap or the start of "
            "the record, before the model has the history that it needs.",
            DataWarning,
        )
    level, widths = plant.trained_level, plant.envelope.widths[: plant.channels.n_outputs]
    level = replace(level, age=level.age + int(level.interval)) if new_record else level
    errors = errors + 0 * without_absurd(record.y, record.y - errors, widths)
    level, shift = level.after(errors, np.zeros(errors.shape), forgetting)
    first = (
        0 if plant.dynamics.feeds_back else run.n_given
    )  # made-up history must not pass for real
    samples = replace(record, u=run.u[first:], y=run.y[first:])
    return replace(plant.moved(level, shift, samples), clock=clock)
