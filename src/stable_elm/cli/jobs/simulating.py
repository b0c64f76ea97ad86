"""Running a saved dynamic model on a file: a free run, or a forecast."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stable_elm._runtime.state import state_of
from stable_elm.cli.jobs.plant_files import read_for
from stable_elm.dynamics.diagnostics import Run, run_against
from stable_elm.dynamics.forecasts import forecast
from stable_elm.dynamics.plant import Plant
from stable_elm.io.table_file import ReadOptions


class Simulation(NamedTuple):
    table: pa.Table
    n_initial: int
    run: Run | None  # beside the measured outputs, if the file has them


def simulate_file(
    model: Plant,
    path: Path,
    options: ReadOptions,
    time: str | None,
    n_initial: int | None,
    n_further: int | None,
    coverage: float,
    needs_run: bool,
) -> Simulation:
    """``n_further`` samples follow the whole file, for a model with no inputs."""
    channels, reads_outputs = state_of(model).channels, state_of(model).dynamics.reads_outputs
    if n_further and (channels.n_inputs or needs_run):
        raise ValueError("--steps is for a model with no inputs, and leaves nothing to report on.")
    needs_outputs = bool(needs_run or n_initial or not channels.n_inputs)
    columns, record = read_for(model, path, time, options, needs_outputs)
    u, stamps = record.signals(columns.inputs, "u", not reads_outputs), record.stamps(model)
    if reads_outputs and not columns.outputs:
        options.note(f"{path} has no measured outputs, so the run starts from rest.")
    if not (reads_outputs and columns.outputs):
        n_initial = 0
    elif n_initial is None:
        n_initial = len(u) if n_further else record.n_to_start(model, columns.outputs)
    if n_initial > len(u):
        raise ValueError(
            f"Too few initial samples: {n_initial} are needed, and {path} has {len(u)}."
        )
    start = np.empty((0, channels.n_outputs))
    if n_initial:
        start = record.part(0, n_initial).signals(columns.outputs, "The initial outputs")

    y, run = record.signals(columns.outputs, "y", has_gaps=True), None
    is_known = np.isfinite(y).any() and (np.isfinite(y).all() or not reads_outputs)
    if needs_run or (is_known and n_initial < len(u) and not n_further):
        run = run_against(model, u, y, stamps, n_initial, coverage)
        signals = [np.vstack([start, later]) for later in (run.simulated, run.lower, run.upper)]
    else:
        u, first = np.pad(u, [(0, n_further or 0), (0, 0)]), start if n_initial else None
        flat = model.simulate(u, first), *model.simulate_interval(u, first, coverage)
        signals = [signal.reshape(len(u), -1) for signal in flat]
    named = {columns.clock: stamps} if columns.clock and not n_further else {}
    named |= channels.columns(dict(zip(("simulated", "lower", "upper"), signals, strict=True)))
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in named.items()})
    return Simulation(table, n_initial, run)


def forecast_file(
    model: Plant,
    horizon: int,
    inputs: Path | None,
    options: ReadOptions,
    time: str | None,
    coverage: float,
) -> pa.Table:
    """Its times are plain dates where all fall on midnight."""
    u = stamps = None
    if inputs is not None:
        if not state_of(model).channels.n_inputs:
            raise ValueError("The model has no inputs: leave out --inputs.")
        columns, record = read_for(model, inputs, time, options, needs_outputs=False)
        if len(record.table) < horizon:
            raise ValueError(f"{inputs} has {len(record.table)} rows, fewer than --horizon.")
        record = record.part(0, horizon)
        u, stamps = record.columns(columns.inputs), record.time
    table = forecast(state_of(model), horizon, u, coverage, stamps)
    if pa.types.is_timestamp((times := table["time"]).type):
        days = times.cast(pa.date32())
        if times.type.tz is None and days.cast(times.type).equals(times):
            return table.set_column(0, "time", days)
    return table
