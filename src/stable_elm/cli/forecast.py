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
@options.time_column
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
    from stable_elm._runtime.state import state_of
    from stable_elm.dynamics.forecasts import forecast
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.plant_files import load_plant, read_for

    check_outputs({"table": output, "report": report}, list(filter(None, [model_file, inputs])))
    plant, u, stamps = state_of(model := load_plant(model_file)), None, None
    if inputs is not None:
        if not plant.channels.n_inputs:
            raise ValueError(f"{model_file} has no inputs: leave out --inputs.")
        columns, record = read_for(model, inputs, time, read_options, needs_outputs=False)
        if len(record.table) < horizon:
            raise ValueError(f"{inputs} has {len(record.table)} rows, fewer than --horizon.")
        record = record.part(0, horizon)
        u, stamps = record.columns(columns.inputs), record.time
    table = _with_plain_dates(forecast(plant, horizon, u, coverage, stamps))
    write_tables([table], output)
    if report:
        from stable_elm.report.forecast_page import write_forecast_page

        write_forecast_page(report, model, table, coverage, console.warnings)


def _with_plain_dates(table: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_timestamp((time := table["time"]).type):
        days = time.cast(pa.date32())
        if time.type.tz is None and days.cast(time.type).equals(time):
            return table.set_column(0, "time", days)
    return table
