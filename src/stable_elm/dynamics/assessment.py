"""A newly fitted plant, with what its records leave unknown of its responses."""

from dataclasses import replace

import numpy as np

from stable_elm._runtime.warnings import suppress_warnings
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records import Record
from stable_elm.dynamics.responses import Responses
from stable_elm.dynamics.simulate import followed
from stable_elm.dynamics.uncertainty import Uncertainty

_MOST_RECORDS, _MOST_SAMPLES, _MOST_INPUTS, _FEWEST_ERRORS = 8, 4000, 30, 10


# A curved model's slope at one point errs as its runs do. Beyond this, they show a disturbance.
_MOST_LOCAL_ERROR = 0.07


def with_uncertainty(plant: FittedPlant, records: list[Record]) -> FittedPlant:
    """Unchanged if the model has no equilibrium, or cannot run free."""
    if not (0 < plant.channels.n_inputs <= _MOST_INPUTS and plant.dynamics.has_equilibrium):
        return plant
    records = sorted(records, key=lambda record: -len(record.y))[:_MOST_RECORDS]
    records = [r.last(_MOST_SAMPLES // len(records)) for r in records if len(r.y) > plant.n_initial]
    try:
        with suppress_warnings(), np.errstate(all="ignore"):
            responses = Responses.of(plant)
            runs = [(r.u, followed(plant, r, None, is_checked=False)[1]) for r in records]
    except ValueError:
        return plant
    is_stable = np.isfinite(responses.time_constants[responses.gains != 0]).all()
    if not is_stable or sum(np.isfinite(e[:, 0]).sum() for _, e in runs) < _FEWEST_ERRORS:
        return plant
    # A pair with no effect is searched for one as slow as the output's others.
    known = np.nan_to_num(responses.time_constants)
    lags = np.where(responses.gains != 0, known, known.max(axis=1, keepdims=True))
    # A lag as slow as 1 / ω of the input's moves may hide behind a mere delay.
    u = np.vstack([record.u for record in records])
    moves = np.sqrt(np.nanmean(np.diff(u, axis=0) ** 2, axis=0))
    lags = np.fmax(lags, np.nanstd(u, axis=0) / np.where(moves > 0, moves, np.inf))
    y, relative = np.vstack([record.y for record in records]), np.zeros(len(lags))
    if not plant.dynamics.is_linear and plant.held_out_error is not None:
        share = plant.held_out_error / np.maximum(np.nanstd(y, axis=0), 1e-300)
        relative = np.minimum(share, _MOST_LOCAL_ERROR)
    shapes = lags, np.nan_to_num(responses.dead_times), 1.0 * responses.integrates
    return replace(plant, uncertainty=Uncertainty.of(shapes, runs, y, relative))
