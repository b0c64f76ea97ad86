"""``stable-elm forecast``."""

from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("forecast")
@options.model_argument
@click.option(
    "--horizon", type=click.IntRange(1), metavar="H", required=True, help="Samples to forecast."
)
@click.option(
    "--inputs",
    type=options.DATA,
    metavar="DATA",
    help="The inputs at those samples, if the model has any.",
)
@options.record
@options.coverage
@options.table_output
@options.report
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    horizon: int,
    inputs: Path | None,
    time: str | None,
    coverage: float,
    output: Path | None,
    report: Path | None,
    read_options: Any,
) -> None:
    """Continue the record that a dynamic model last learned."""
    from stable_elm.cli.jobs.plant_files import load_plant
    from stable_elm.cli.jobs.simulating import forecast_file
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output, "report": report}, list(filter(None, [model_file, inputs])))
    model = load_plant(model_file)
    table = forecast_file(model, horizon, inputs, read_options, time, coverage)
    write_tables([table], output)
    if report:
        from stable_elm.report.forecast_page import write_forecast_page

        write_forecast_page(report, model, table, coverage, console.warnings)
