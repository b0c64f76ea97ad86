"""``stable-elm update``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.files import locked
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("update")
@options.model_argument
@options.data_argument
@click.option(
    "--output", "-o", type=options.OUTPUT_FILE, help="Save here. Default: update MODEL itself."
)
@click.option(
    "--forgetting",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    show_default=True,
    help="Factor by which each new row discounts the earlier ones.",
)
@options.truth
@options.weight
@options.require_targets
@options.scheduler
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    output: Path | None,
    forgetting: float,
    targets: tuple[str, ...],
    weight: str | None,
    scheduler: str | None,
    read_options: Any,
) -> None:
    """Add the rows of a table to a saved model."""
    from stable_elm._runtime.estimator import set_state, state_of
    from stable_elm.cli.learning import training_data
    from stable_elm.cli.matching import labelled_for, load_table_model, open_for
    from stable_elm.cli.sparse_files import SparseRows

    output = output or model_file
    check_outputs([output], [data])
    with locked(output, lambda: console.note(f"Waiting for another update of {output}.")):
        model: Any = load_table_model(model_file)
        file = open_for(model, data, read_options)
        if rows := SparseRows.for_model(model, file, read_options, targets, weight, scheduler):
            model.partial_fit(rows.X, rows.typed_for(model), forgetting=forgetting)
            n_rows = len(rows.y)
        else:
            table = labelled_for(model, file, targets, read_options, weight)
            with training_data(table, scheduler) as (X, y, weights):
                model.partial_fit(X, y, sample_weight=weights, forgetting=forgetting)
            n_rows = table.n_rows
        set_state(model, state_of(model).closed())  # so that the file need not hold the rows
        stable_elm.save(model, output)
    console.note(f"Added {n_rows:,} rows; {output} has now learned {model.n_samples_seen_:,}.")
