"""A record continued, as a table."""

from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._runtime.checks import check_integer, check_number, listing
from stable_elm.dynamics.bands import N_TRAJECTORIES
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.timing import timing
from stable_elm.dynamics.records.wall_clock import on_the_wall
from stable_elm.dynamics.simulate import FreeRun
from stable_elm.io.frames import in_memory

_LONGEST_HORIZON = 100_000


def forecast(
    plant: FittedPlant, horizon: int, u: Any, coverage: float, time: Any = None
) -> pa.Table:
    """``time`` holds any stamps of u, which must go on from the record's."""
    check_integer("horizon", horizon, 1, most=_LONGEST_HORIZON)
    check_number("coverage", coverage, "(0, 1)")
    u, channels, past = in_memory(u), plant.channels, plant.tail
    if u is None and channels.n_inputs:
        raise ValueError(
            f"This model has inputs, so a forecast needs their next {horizon} samples, as u "
            f"(--inputs): {listing(channels.input_labels)}."
        )
    if len(inputs := channels.inputs(u, horizon)) != horizon:
        raise ValueError(f"u has {len(inputs)} samples, but the horizon is {horizon}.")
    end = timing(time, u).end_time
    if abs(gap := plant.samples_before(end, horizon) or 0) > 0.5:
        raise ValueError(
            f"The inputs' stamps are {gap:+.3g} samples from continuing the record. Add the "
            "samples between with partial_fit (update), or call simulate."
        )
    if len(past.y) < plant.n_initial:
        raise ValueError(
            f"A forecast starts from the last {plant.n_initial} samples, and the record has only "
            f"{len(past.y)} since its last gap. Fill the gap, or add samples with partial_fit."
        )
    future = Record(inputs, inputs[:, :0])
    future, rows = on_the_wall(future, plant.clock.advanced(horizon), plant.dynamics.period)
    inputs = future.u if len(future.u) else inputs  # all within an hour that is repeated
    run = FreeRun.of(plant, np.vstack([past.u, inputs]), past.y, len(inputs))
    signals = [signal[rows] for signal in (run.checked(), *run.band(coverage, N_TRAJECTORIES))]
    columns = channels.columns(dict(zip(("prediction", "lower", "upper"), signals, strict=True)))
    return pa.table({"time": plant.clock.stamps(horizon)} | columns)
