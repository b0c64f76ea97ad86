"""``stable-elm predict``."""

from collections.abc import Iterator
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
    quantiles: list[float],
    flag_outside: bool,
    read_options: Any,
) -> None:
    """Predict each row of a table, with intervals or probabilities."""
    import pyarrow as pa

    from stable_elm._runtime.progress import advancing
    from stable_elm._runtime.state import state_of
    from stable_elm.tables.io.reading import gather
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.matching import input_kinds, load_table_model, open_for, select_as
    from stable_elm.workflows.predictions import carried, prediction_columns, with_carried
    from stable_elm.workflows.sparse_files import SparseRows

    check_outputs({"table": output}, [model_file, data])
    model = load_table_model(model_file)
    file = open_for(model, data, replace(read_options, keeps_empty_rows=True))
    kept = carried(file, keep)
    if rows := SparseRows.for_model(model, file, read_options):
        table = pa.table(prediction_columns(model, rows.X, coverage, quantiles, flag_outside))
        write_tables([with_carried(gather(kept), table) if keep else table], output, file.names)
        return
    pieces = select_as(file, state_of(model), input_kinds(state_of(model)), read_options)

    def tables() -> Iterator[pa.Table]:
        extras, n_rows = (table for piece in kept for table in piece()), 0
        with advancing("Predicting", None) as advance:
            for X in (table for piece in pieces for table in piece()):
                table = pa.table(prediction_columns(model, X, coverage, quantiles, flag_outside))
                yield with_carried(next(extras), table) if keep else table
                advance(len(X))
                n_rows += len(X)
        if not n_rows:
            raise ValueError(f"{data} has no rows to predict.")

    write_tables(tables(), output, held_elsewhere=file.names)
