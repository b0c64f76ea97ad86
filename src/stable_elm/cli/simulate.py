"""``stable-elm simulate``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console

if TYPE_CHECKING:
    from stable_elm._numerics.arrays import Array
    from stable_elm.cli.plant_files import PlantColumns, PlantRecord
    from stable_elm.studies.plant_checks import Run


@click.command("simulate")
@options.model_argument
@options.data_argument
@click.option(
    "--initial",
    type=click.IntRange(0),
    help="Measured samples to start from. Default: what the lags need, or up to 50 for a "
    "state-space model.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="For a model with no inputs: go on this far past all of DATA.",
)
@options.time_column
@options.coverage
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Write here, as CSV or Parquet.")
@options.report
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    initial: int | None,
    steps: int | None,
    time: str | None,
    coverage: float,
    output: Path | None,
    report: Path | None,
    read_options: Any,
) -> None:
    """Run a dynamic model free on a record's inputs.

    DATA needs the outputs for the initial samples only. If it has them all, the run is scored.
    """
    import numpy as np

    from stable_elm.studies.plant_checks import run_against

    check_outputs([output, report], [model_file, data])
    model = stable_elm.load(model_file)
    if not hasattr(model, "simulate"):
        raise ValueError(f"{model_file} is not a dynamic model: use stable-elm predict.")
    columns, record = _read(model, data, time, read_options)
    if steps and (columns.inputs or report):
        raise ValueError("--steps is for a model with no inputs, and leaves nothing to report on.")
    u, stamps = record.signals(columns.inputs, "u"), record.stamps(model)
    if initial is None:
        initial = len(u) if steps else record.n_to_start(model, columns.outputs)
    start = _initial_outputs(record, columns.outputs, initial, data)

    if report or (record.has_all(columns.outputs) and initial < len(u) and not steps):
        run = run_against(model, u, record.signals(columns.outputs, "y"), stamps, initial, coverage)
        method = f"Free run on {data.name} from {initial} samples, with a {coverage:.0%} band."
        _tell_of(run, model, columns.outputs, console, report, method)
        signals = [np.vstack([start, own]) for own in (run.simulated, run.lower, run.upper)]
    else:
        u = np.empty((len(u) + steps, 0)) if steps else u
        found = model.simulate(u, start), *model.simulate_interval(u, start, coverage)
        signals = [own.reshape(len(u), -1) for own in found]
    _write(
        signals,
        columns.outputs,
        {columns.clock: stamps} if columns.clock and not steps else {},
        output,
    )


def _read(
    model: Any, data: Path, time: str | None, read_options: Any
) -> tuple["PlantColumns", "PlantRecord"]:
    from stable_elm._runtime.estimator import state_of
    from stable_elm.cli.plant_files import PlantColumns, open_record, time_column

    plant = state_of(model)
    file = open_record(data, replace(read_options, known_styles=plant.file_styles))
    inputs, outputs = plant.channels.input_labels, plant.channels.output_labels
    columns = PlantColumns(inputs, outputs, time_column(file, time, [*inputs, *outputs]))
    return columns, columns.read(file)


def _initial_outputs(record: "PlantRecord", outputs: list[str], n: int, data: Path) -> "Array":
    if n > len(record.table):
        raise ValueError(
            f"Too few initial samples: {n} are needed, and {data} has {len(record.table)}."
        )
    signals = record.part(0, n).signals(outputs if n else [], "The initial outputs")
    return signals.reshape(n, len(outputs))


def _tell_of(
    run: "Run", model: Any, outputs: list[str], console: Console, report: Path | None, method: str
) -> None:
    for row in run.scores(outputs):
        console.note(f"Free-run RMSE of {row['output']}: {row['free_run_rmse']:.4g}.")
    if report:
        from stable_elm.report.plant_page import write_plant_page

        write_plant_page(report, model, run, method, console.warnings)


def _write(
    signals: list["Array"], outputs: list[str], columns: dict[str, "Array"], path: Path | None
) -> None:
    import pyarrow as pa

    from stable_elm.tables.io.writing import write_tables

    for j, name in enumerate(outputs):
        for part, signal in zip(("simulated", "lower", "upper"), signals, strict=True):
            columns[f"{name}_{part}" if len(outputs) > 1 else part] = signal[:, j]
    write_tables([pa.table(columns)], path)
