"""``stable-elm simulate``."""

from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console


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
@options.record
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

    DATA needs the outputs for the initial samples only; without their column, the run starts from
    rest. If it has them all, or any for a soft sensor, the run is scored.
    """
    from stable_elm._runtime.state import state_of
    from stable_elm.cli.jobs.plant_files import load_plant
    from stable_elm.cli.jobs.simulating import simulate_file
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output, "report": report}, [model_file, data])
    model = load_plant(model_file)
    table, initial, run = simulate_file(
        model, data, read_options, time, initial, steps, coverage, needs_run=bool(report)
    )
    for row in run.scores(state_of(model).channels.output_labels) if run else ():
        console.note(f"Free-run RMSE of {row['output']}: {row['free_run_rmse']:.4g}.")
    if report and run:
        from stable_elm.report.plant_page import write_plant_page

        origin = f"{initial} samples" if initial else "rest"
        method = f"Free run on {data.name} from {origin}, with a {coverage:.0%} band."
        write_plant_page(report, model, run, method, console.warnings)
    write_tables([table], output)
