"""Free runs as users ask for them: from measured samples, from rest, or on from the last batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._model.level import Level
from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, ExtrapolationWarning, suppress_warnings, warn
from stable_elm.narx.equilibrium import equilibrium
from stable_elm.narx.gaps import LONGEST_BRIDGED, bridged, flagged
from stable_elm.narx.held_out import N_SETTLING
from stable_elm.narx.records import Record
from stable_elm.narx.state import PlantState


@dataclass(frozen=True)
class FreeRun:
    """It may begin before the samples that were asked for, which are the last ``n_asked``."""

    state: PlantState
    u: Array
    y: Array
    n_given: int
    n_asked: int

    @classmethod
    def of(
        cls, state: PlantState, u: Array, y_initial: Array | None, n_asked: int | None = None
    ) -> Self:
        """With no ``y_initial``, the plant has rested at its first input."""
        n_asked = len(u) if n_asked is None else n_asked
        if state.is_sensor:
            u, y_initial = bridged(u, state.channels.input_labels, holds_ends=True), None
        if y_initial is None:
            before = _at_rest(state, u)
            u, y_initial = np.vstack([before.u, u]), before.y
        check_initial(state, len(y_initial))
        return cls(state, u, state.run(u, y_initial), len(y_initial), n_asked)

    def asked(self, signal: Array) -> Array:
        return signal[len(signal) - self.n_asked :]

    def checked(self) -> Array:
        """The outputs. Raises if they diverge, and warns of extrapolation and of gaps."""
        state, u, y = self.state, self.asked(self.u), self.asked(self.y)
        signals = np.hstack([y, u])
        if state.is_sensor:
            signals = np.where(np.isnan(signals), state.envelope.low, signals)
            if n_blank := np.count_nonzero(np.isnan(y[:, 0])):
                names = flagged(np.isnan(self.u), state.channels.input_labels)
                warn(
                    f"{n_blank:,} outputs are NaN, since they depend on gaps of more than "
                    f"{LONGEST_BRIDGED} samples in {names}.",
                    DataWarning,
                )
        state.envelope.check(signals, state.channels.n_outputs)
        return y

    def band(self, coverage: float, n_trajectories: int) -> tuple[Array, ...]:
        edges = self.state.band(self.u, self.y, self.n_given, coverage, n_trajectories)
        return tuple(map(self.asked, edges))


def check_initial(state: PlantState, n_samples: int) -> None:
    if n_samples < state.n_initial:
        raise ValueError(
            f"Too few initial samples: runs need {state.n_initial}, but {n_samples} were given."
        )


def _at_rest(state: PlantState, u: Array) -> Record:
    if not state.channels.n_inputs:
        raise ValueError("A model with no inputs cannot start from rest: give the initial outputs.")
    if not len(u):
        raise ValueError("u has no samples.")
    n, y = state.n_initial, state.envelope.low[: state.channels.n_outputs]
    if state.feeds_back:
        n, y = max(n, N_SETTLING), _resting_output(state, u[0], "Give the initial outputs.")
    return Record(np.tile(u[0], (n, 1)), np.tile(y, (n, 1)))


def _resting_output(state: PlantState, u: Array, remedy: str) -> Array:
    try:
        with suppress_warnings(ExtrapolationWarning):
            return equilibrium(state, u, slack=0).y
    except ValueError:
        raise ValueError(
            f"The model does not come to rest at the input {u.tolist()}: like an integrator, it "
            f"takes its level from the measured outputs. {remedy}"
        ) from None


def followed(
    state: PlantState, record: Record, past: Record | None, is_checked: bool = True
) -> tuple[FreeRun, Array]:
    """A free run through a record, and its errors: NaN until it has settled, or if unmeasured."""
    n, n_past = len(record.y), len(past.y) if past else 0
    if past and (state.is_sensor or n_past >= state.n_initial):
        run = FreeRun.of(state, np.vstack([past.u, record.u]), past.y, n)
        n_unsettled = max(state.n_initial - n_past, 0)
    elif not state.feeds_back:
        run, n_unsettled = FreeRun.of(state, record.u, None), state.n_initial
    else:
        first = record.y[: max(state.n_initial, min(N_SETTLING, n // 4))]
        is_known = len(first) >= state.n_initial and not np.isnan(first).any()
        run = FreeRun.of(state, record.u, first if is_known else None)
        n_unsettled = run.n_given
    y = run.checked() if is_checked else run.asked(run.y)
    errors = record.y - (y if state.is_sensor else state.envelope.held(y))
    errors[:n_unsettled] = np.nan
    return run, errors


def corrected(state: PlantState, record: Record, new_record: bool, forgetting: float) -> PlantState:
    """With its level moved by the error of its own free run, which goes on from batch to batch."""
    remedy = "It has no offset to correct: use partial_fit without offset_only."
    if not state.channels.n_inputs:
        raise ValueError(f"A model with no inputs follows its own latest values. {remedy}")
    clock = state.clock_after(record, new_record)
    if not len(record.y):
        return state
    if state.feeds_back and state.level is None:
        _resting_output(state, record.u.mean(axis=0), remedy)
    run, errors = followed(state, record, None if new_record else state.latest)
    if np.isnan(errors).all() and not np.isnan(record.y).all():
        warn(
            "The offset is unchanged: each measurement comes too soon after a gap or the start of "
            "the record, before the model has the history that it needs.",
            DataWarning,
        )
    level = state.level or Level.unmoved(state.channels.n_outputs)
    deviation = state.one_step_deviation if state.held_out_error is None else state.held_out_error
    level = level.after(errors, np.ones(len(errors)), deviation, forgetting)
    first = 0 if state.feeds_back else run.n_given  # made-up history must not pass for real
    samples = replace(record, u=run.u[first:], y=run.y[first:])
    return replace(state.moved(level, samples), clock=clock)
