"""A newly fitted plant of any kind, with what its records leave unknown of its responses.

The posterior of the transfer functions says that. For any other model it is drawn on a surrogate
output: the model's errors, plus the response of the first-order lags that are nearest to its own.
The errors show any bias and set the width, and neither curves nor high orders count as noise.
"""

from dataclasses import replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ModelWarning, suppress_warnings, warn
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.paths import PathPrior, stated_paths
from stable_elm.dynamics.records.feedback import hidden_by_feedback
from stable_elm.dynamics.records.record import Record, longest
from stable_elm.dynamics.records.splits import N_SETTLING, scale_of
from stable_elm.dynamics.responses import Responses
from stable_elm.dynamics.transfer.fit.effects import effects_of
from stable_elm.dynamics.transfer.fit.sampler import Chain
from stable_elm.dynamics.transfer.prediction_error import Samples
from stable_elm.dynamics.trial import Trial
from stable_elm.dynamics.uncertainty import Effect, Uncertainty, first_order

_MOST_RECORDS, _MOST_SAMPLES, _MOST_INPUTS, _FEWEST_ERRORS = 8, 4000, 30, 10
# A curved model's slope at one point errs as its runs do. Beyond this, they show a disturbance.
_MOST_LOCAL_ERROR = 0.07
_OF_HELD_OUT = 0.3  # a band holds the held-out error already, so this adds little to it
_UNKNOWN_GAIN = 10.0  # its deviation, in the output's deviations for one of the input's


def assessed(trial: Trial, records: list[Record]) -> FittedPlant:
    """With no `Uncertainty` if the model has no equilibrium, or cannot run free."""
    plant = trial.accepted()
    is_affordable = trial.paths or plant.channels.n_inputs <= _MOST_INPUTS
    if not (plant.channels.n_inputs and is_affordable and plant.dynamics.has_equilibrium):
        return plant
    try:
        with suppress_warnings(), np.errstate(all="ignore"):
            responses = Responses.of(plant)
    except ValueError:
        return plant
    if not np.isfinite(responses.time_constants[responses.gains != 0]).all():
        return plant
    paths = trial.paths or stated_paths(None, None, plant.channels)
    if not (effects := trial.effects or _of_surrogates(plant, responses, records, paths)):
        return plant
    u, y = (np.vstack([getattr(record, name) for record in records]) for name in "uy")
    relative, scales = np.zeros(len(paths)), np.outer(scale_of(y), 1 / scale_of(u))
    if not plant.dynamics.is_linear and plant.held_out_error is not None:
        relative = np.minimum(plant.held_out_error / scale_of(y), _MOST_LOCAL_ERROR)
    for j in np.flatnonzero(is_hidden := hidden_by_feedback(longest(records))):
        # A sign that the model bears out says that this is the plant.
        if any(
            row[j].sign * gain > 0 for row, gain in zip(paths, responses.gains[:, j], strict=True)
        ):
            continue
        warn(
            f"{plant.channels.input_labels[j]!r} follows the outputs as it would under feedback at "
            "one set point. Such a record shows the controller and not the plant, so that input's "
            "gains are unknown. Step the set point, or step the input with the loop in manual. If "
            "no loop was closed, state a sign for its path (paths, or --path).",
            ModelWarning,
        )
        for row, scale in zip(effects, scales[:, j], strict=True):
            row[j] = row[j].blurred(_UNKNOWN_GAIN * scale)
    own = responses.gains, responses.time_constants, responses.dead_times, responses.integrates
    uncertainty = Uncertainty.of(effects, *own, relative)
    if plant.held_out_error is not None and not is_hidden.any():
        tested = longest(records).u[-_MOST_SAMPLES:]
        tested = np.where(np.isnan(tested), plant.mean_input, tested)
        uncertainty = uncertainty.within(
            tested, np.hypot(_OF_HELD_OUT * plant.held_out_error, 1e-4 * scale_of(y))
        )
    return replace(plant, uncertainty=uncertainty)


def _of_surrogates(
    plant: FittedPlant, responses: Responses, records: list[Record], paths: list[list[PathPrior]]
) -> list[list[Effect]]:
    records = sorted(records, key=lambda record: -len(record.y))[:_MOST_RECORDS]
    # A laboratory's values tell nothing finer than their interval, so that is the sample time.
    every = int(np.median(np.diff(np.flatnonzero(~np.isnan(records[0].y[:, 0]))), axis=0))
    runs = [_errors(plant, r.last(every * _MOST_SAMPLES // len(records)), every) for r in records]
    if not (runs := [run for run in runs if len(run.y) >= _FEWEST_ERRORS]):
        return []
    lags = np.nan_to_num([responses.time_constants, responses.dead_times]) / every
    gains, effects = responses.gains * np.where(responses.integrates, every, 1), []
    for i, known in enumerate(paths):
        samples = []
        for run in runs:
            pairs = zip(run.u.T, *lags[:, i], responses.integrates[i], strict=True)
            y = run.y[:, i] + gains[i] @ [first_order(*pair) for pair in pairs]
            samples.append(Samples(run.u, y, np.ones(len(y))))
        found = effects_of(Chain(samples, known, plant.seed).posterior(), known)
        effects.append([replace(e, times=e.times * every) for e in found])
    return effects


def _errors(plant: FittedPlant, record: Record, every: int) -> Record:
    """The inputs and the errors of a free run, at every so many samples."""
    n = len(record.y)
    first = max(plant.n_initial, 0 if plant.dynamics.is_linear else min(N_SETTLING, n // 4))
    if n <= first + every:
        return record.last(0)
    u = np.where(np.isnan(record.u), plant.mean_input, record.u)
    with np.errstate(all="ignore"):
        errors = record.y - plant.envelope.held(plant.dynamics.run(u, record.y[:first]))
    known = first + np.flatnonzero(~np.isnan(errors + record.u.sum(axis=1)[:, None])[first:, 0])
    if not len(known):
        return record.last(0)
    times: Array = np.arange(known[0], n - every + 1, every)
    at_times = [np.interp(times, known, column) for column in errors[known].T]
    return Record(u[times[:, None] + np.arange(every)].mean(axis=1), np.transpose(at_times))
