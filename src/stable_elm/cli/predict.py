"""``stable-elm predict``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import check_outputs


def _levels(context: click.Context, option: click.Parameter, text: str | None) -> list[float]:
    parts = [] if text is None else text.split(",")
    levels = [click.FLOAT(part, option, context) for part in parts]
    if not all(0 < level < 1 for level in levels):
        raise click.BadParameter(
            f"each level must lie between 0 and 1, with a decimal point; got {text!r}."
        )
    return list(dict.fromkeys(levels))


@click.command("predict")
@options.model_argument
@options.data_argument
@options.table_output
@options.keep
@options.coverage
@options.threshold
@options.cost
@options.event
@click.option(
    "--quantiles",
    metavar="LEVELS",
    callback=_levels,
    help="Add a column for each of these quantiles, such as 0.05,0.5,0.95.",
)
@click.option(
    "--flag-outside", is_flag=True, help="Add a column that marks rows outside the training data."
)
@options.reading
def command(
    model_file: Path,
    data: Path,
    output: Path | None,
    keep: tuple[str, ...],
    coverage: float,
    threshold: float | None,
    cost: Any,
    event: str | None,
    quantiles: list[float],
    flag_outside: bool,
    read_options: Any,
) -> None:
    """Predict each row of a table, with intervals or probabilities."""
    from stable_elm.cli.jobs.matching import load_table_model, open_for, require_clear_event
    from stable_elm.cli.jobs.predictions import carried, predicted_tables
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output}, [model_file, data])
    model = load_table_model(model_file, options.threshold_of(threshold, cost), event)
    if cost:
        require_clear_event(model)
    file = open_for(model, data, replace(read_options, keeps_empty_rows=True))
    kept = carried(file, keep, output)
    tables = predicted_tables(model, file, read_options, kept, coverage, quantiles, flag_outside)
    write_tables(tables, output, held_elsewhere=file.names)
