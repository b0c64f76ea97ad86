"""What `monitor` sees of a plant model."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, ModelWarning, warn
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.prepare import bridged, prepare_inputs, runs_of
from stable_elm.dynamics.records import Record
from stable_elm.dynamics.residuals import ResidualStats
from stable_elm.dynamics.simulate import followed
from stable_elm.dynamics.timing import check_sample_time, timing
from stable_elm.monitoring.observed import (
    COVERAGE,
    RANGE_MARGIN,
    Observed,
    ObservedInputs,
    ObservedOutput,
    unjudged,
)
from stable_elm.tables.encode.frames import in_memory

_LARGEST_SCORE = 3.0  # so that no lone gross error raises an alarm
_MATCHED = 5


def of_plant(plant: FittedPlant, u: Any, y: Any, time: Any = None) -> Observed:
    channels, k, u = plant.channels, plant.channels.n_outputs, in_memory(u)
    policy = plant.dynamics.gap_policy
    if y is None and not channels.n_inputs:
        raise ValueError("This model has no inputs, so monitor needs the measured y.")
    if y is None:
        check_sample_time(timing(time, u).sample_time, plant.sample_time)
        values = channels.inputs(u, 0)
        outputs = [unjudged(label, len(values)) for label in channels.output_labels]
    else:
        record = channels.record(u, y, time)
        prepare_inputs(record.u, channels, policy)
        check_sample_time(record.sample_time, plant.sample_time)
        values, outputs = record.u, _plant_outputs(plant, record)

    def beyond(margin: float) -> Array:
        low, high = (limit[k:] for limit in plant.envelope.limits(margin))
        return (values < low) | (values > high)

    is_missing = np.isnan(
        bridged(values, channels.input_labels, True) if policy.bridges_inputs else values
    )
    outside = np.asarray((beyond(plant.envelope.margin) | is_missing).any(axis=1))
    inputs = channels.input_labels, values, plant.holds, beyond(RANGE_MARGIN), is_missing, outside
    return ObservedInputs(*inputs), outputs


def _plant_outputs(plant: FittedPlant, record: Record) -> list[ObservedOutput]:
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
    past = plant.tail if _continues(plant, record) else None
    if usual.is_free_run:
        errors = followed(plant, record, past, is_checked=False)[1]
    else:
        errors = _one_step_errors(plant, record.after(past) if past else record)[-len(record.y) :]
    if np.isnan(errors).all():
        warn(
            "No measurement could be judged: each comes too soon after a gap or the first row, "
            "before the model has the history that it needs. Give earlier rows too.",
            DataWarning,
        )
    measured = plant.dynamics.comparable(record.y)
    least = 1e-9 * np.fmax.reduce(abs(measured), initial=1e-290)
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
