"""What `monitor` sees of a plant model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, ModelWarning, warn
from stable_elm.data.domain.collinearity import APART
from stable_elm.data.domain.repeats import run_lengths
from stable_elm.dynamics.fitted import FittedPlant, ResidualStats
from stable_elm.dynamics.guard import Guard, Status
from stable_elm.dynamics.records.prepare import LONGEST_BRIDGED, runs_of
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.timing import check_sample_time, timing
from stable_elm.dynamics.records.wall_clock import on_the_wall
from stable_elm.dynamics.simulate import followed
from stable_elm.evaluation.monitor.observed import (
    COVERAGE,
    RANGE_MARGIN,
    Observed,
    ObservedInputs,
    ObservedOutput,
    unjudged,
)
from stable_elm.io.frames import in_memory

_LARGEST_SCORE = 3.0  # so that no lone gross error raises an alarm
_MATCHED = 5


def of_plant(plant: FittedPlant, u: Any, y: Any, time: Any = None) -> Observed:
    channels, k, u = plant.channels, plant.channels.n_outputs, in_memory(u)
    if y is None and not channels.n_inputs:
        raise ValueError("This model has no inputs, so monitor needs the measured y.")
    record = None if y is None else channels.record(u, y, time)
    check_sample_time((record or timing(time, u)).sample_time, plant.sample_time)
    values = record.u if record else channels.inputs(u, 0)
    guard = Guard.fresh(plant, has_history=True)
    held, statuses, _ = guard.scan(values)
    is_beyond, is_missing = plant.envelope.is_beyond(values, RANGE_MARGIN, k), np.isnan(values)
    if record:  # a bad input has its own alarm, and the errors that it causes say nothing more
        is_spoiled = _echoes(
            is_missing | (held != values) | is_beyond & _is_brief(is_beyond), plant
        )
        outputs = _plant_outputs(plant, replace(record, u=held), is_spoiled)
    else:
        outputs = [unjudged(label, len(values)) for label in channels.output_labels]
    is_bad = (is_missing | (values < guard.limits.low) | (values > guard.limits.high)).any(axis=1)
    outside = (statuses != Status.OK) & (statuses != Status.FROZEN) | is_bad
    is_echo = outside & ~is_bad & (statuses != Status.INCONSISTENT)
    if guard.limits.ties:  # its alarm goes by each row's own values
        is_echo |= outside & (guard.limits.ties.scores(held) <= APART).all(axis=1) & ~is_bad
    flags = is_beyond, is_missing, np.zeros(channels.n_inputs), outside, is_echo
    inputs = ObservedInputs(channels.input_labels, values, plant.holds, *flags, guard.limits.ties)
    return inputs, outputs


def _is_brief(flags: Array) -> Array:
    return np.maximum(run_lengths(flags), run_lengths(flags[::-1])[::-1]) <= LONGEST_BRIDGED


def _echoes(is_bad: Array, plant: FittedPlant) -> Array:
    """The rows whose windows hold such a value."""
    rows = np.arange(len(is_bad))[:, None]
    ends = np.maximum.accumulate(np.where(is_bad, rows + plant.memory, 0), axis=0)
    return np.asarray((rows < ends).any(axis=1))


def _plant_outputs(plant: FittedPlant, record: Record, is_spoiled: Array) -> list[ObservedOutput]:
    if np.isnan(record.y).all():
        return [unjudged(label, len(record.y)) for label in plant.channels.output_labels]
    if (usual := plant.residuals) is None:
        warn(
            "This model holds no held-out errors, so its false alarms may be more frequent than "
            "stated. Identify it again, on a record long enough to hold samples out.",
            ModelWarning,
        )
        usual = ResidualStats(
            False, plant.dynamics.one_step_deviation, np.ones(plant.channels.n_outputs)
        )
    errors = _errors(plant, record, plant.tail if _continues(plant, record) else None)
    if np.isnan(errors).all():
        warn(
            "No measurement could be judged: each comes too soon after a gap or the first row, "
            "before the model has the history that it needs. Give earlier rows too.",
            DataWarning,
        )
    errors[is_spoiled] = np.nan
    measured = plant.dynamics.comparable(record.y)
    least = 1e-9 * np.maximum(
        np.nanmedian(np.r_[abs(measured), 0 * usual.deviation[None]], 0), 1e-290
    )
    scores = (measured - plant.dynamics.comparable(record.y - errors)) / np.maximum(
        usual.deviation, least
    )
    is_missed = np.where(np.isnan(scores), np.nan, abs(scores) > ndtri((1 + COVERAGE) / 2))
    scores = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
    return [
        ObservedOutput(
            label, errors[:, j], is_missed[:, j], scores[:, j], None, usual.correlation_time[j]
        )
        for j, label in enumerate(plant.channels.output_labels)
    ]


def _errors(plant: FittedPlant, record: Record, past: Record | None) -> Array:
    if plant.runs_free:
        return followed(plant, record, past, is_checked=False)[1]
    clock = record.clock or plant.clock.advanced(len(record.y))
    walled, rows = on_the_wall(record, clock, plant.dynamics.period)
    errors = _one_step_errors(plant, walled.after(past) if past else walled)
    return errors[-len(walled.y) :][rows]


def errors_of(plant: FittedPlant, record: Record, new_record: bool) -> Array:
    """Of a batch that is about to be learned; NaN where they cannot be told."""
    record = plant.screened(record)
    held = Guard.fresh(plant, has_history=True).scan(record.u)[0]
    try:
        errors = _errors(plant, replace(record, u=held), None if new_record else plant.tail)
    except ValueError:
        return record.y * np.nan
    return np.where(_echoes(held != record.u, plant)[:, None], np.nan, errors)


def _continues(plant: FittedPlant, record: Record) -> bool:
    """By its stamps. Without them, a seasonal series does unless it holds what was last learned."""
    if (gap := plant.samples_before(record.end_time, len(record.y))) is not None:
        return abs(gap) < 0.5
    if plant.dynamics.has_equilibrium:
        return False
    last = plant.tail.y[-_MATCHED:]
    if len(record.y) < len(last):
        return True
    return not (sliding_window_view(record.y, last.shape) == last).all(axis=(1, 2, 3)).any()


def _one_step_errors(plant: FittedPlant, record: Record) -> Array:
    """Within each stretch that has every output."""
    errors, n = np.full(record.y.shape, np.nan), plant.n_initial
    runs = runs_of(~np.isnan(record.y.sum(axis=1)))
    if np.diff(runs).max(initial=0) <= n:
        raise ValueError(
            f"This model is judged one step ahead, which takes more than {n} measured outputs in "
            "a row. Give more, or leave out y to judge the inputs alone."
        )
    for start, stop in runs[np.diff(runs)[:, 0] > n]:
        u, y = record.u[start:stop], record.y[start:stop]
        errors[start + n : stop] = (y - plant.envelope.held(plant.dynamics.ahead(u, y, 1)))[n:]
    return errors
