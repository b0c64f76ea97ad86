"""``stable-elm simulate``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("simulate")
@options.model_argument
@options.data_argument
@click.option(
    "--initial",
    type=click.IntRange(0),
    help="Measured samples to start from. Default: as few as the lags need.",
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
    import pyarrow as pa

    from stable_elm.cli.plant_files import open_record, read_record, time_column
    from stable_elm.studies.plant_checks import run_against
    from stable_elm.tables.writing import write_tables

    check_outputs([output, report], [model_file, data])
    model = stable_elm.load(model_file)
    if not isinstance(model, stable_elm.NARX):
        raise ValueError(f"{model_file} is not a dynamic model: use stable-elm predict.")
    file = open_record(data, replace(read_options, known_styles=model._state.file_styles))
    inputs, outputs = model._state.channels.input_labels, model._state.channels.output_labels
    if steps and (inputs or report):
        raise ValueError("--steps is for a model with no inputs, and leaves nothing to report on.")
    clock = time_column(file, time, [*inputs, *outputs])
    record = read_record(file, [*inputs, *outputs], clock)
    u, stamps = record.signals(inputs, "u"), record.stamps(model)
    initial = (len(u) if steps else model.n_initial_) if initial is None else initial
    if initial > len(u):
        raise ValueError(f"Too few initial samples: {initial} are needed, and {data} has {len(u)}.")
    start = (
        record.part(0, initial)
        .signals(outputs if initial else [], "The initial outputs")
        .reshape(initial, len(outputs))
    )
    u = np.empty((len(u) + steps, 0)) if steps else u

    is_measured = not any(
        record.table[name].is_null(nan_is_null=True).to_numpy().any() for name in outputs
    )
    if report or (is_measured and initial < len(u) and not steps):
        run = run_against(model, u, record.signals(outputs, "y"), stamps, initial, coverage)
        signals = [np.vstack([start, own]) for own in (run.simulated, run.lower, run.upper)]
        for row in run.scores(outputs):
            console.note(f"Free-run RMSE of {row['output']}: {row['free_run_rmse']:.4g}.")
        if report:
            from stable_elm.report.plant_page import write_plant_page

            write_plant_page(
                report,
                model,
                run,
                f"Free run on {data.name} from {initial} samples, with a {coverage:.0%} band.",
                console.warnings,
            )
    else:
        signals = [
            own.reshape(len(u), -1)
            for own in (model.simulate(u, start), *model.simulate_interval(u, start, coverage))
        ]
    columns = {clock: stamps} if clock and not steps else {}
    for j, name in enumerate(outputs):
        for part, signal in zip(("simulated", "lower", "upper"), signals, strict=True):
            columns[f"{name}_{part}" if len(outputs) > 1 else part] = signal[:, j]
    write_tables([pa.table(columns)], output)
