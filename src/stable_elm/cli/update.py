"""``stable-elm update``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.files import locked
from stable_elm._runtime.text import cell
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
    help="Factor by which each new row discounts the earlier ones.",
)
@click.option(
    "--offset-only",
    is_flag=True,
    help="Move the model's level towards these rows, and learn nothing else.",
)
@click.option(
    "--new-record",
    is_flag=True,
    help="For a dynamic model: DATA does not continue its last record.",
)
@options.truth
@options.weight
@options.record
@options.require_targets
@options.scheduler
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    output: Path | None,
    weight: str | None,
    scheduler: str | None,
    time: str | None,
    new_record: bool,
    read_options: Any,
    **how: Any,
) -> None:
    """Add the rows of a table to a saved model."""
    from stable_elm.cli.jobs.updating import update_plant, update_table_model
    from stable_elm.estimators._base.pipelines import single_estimator

    output = output or model_file
    check_outputs({"model": output}, [data])
    with locked(output, lambda: console.note(f"Waiting for another update of {output}.")):
        if is_plant := hasattr(model := stable_elm.load(model_file), "simulate"):
            if weight or scheduler:
                raise click.UsageError("--weight and --scheduler are not for a dynamic model.")
            added = update_plant(model, data, read_options, time=time, new_record=new_record, **how)
        else:
            estimator = single_estimator(model, "This command")
            if time or new_record:
                raise click.UsageError("--time and --new-record are for a dynamic model.")
            if how["offset_only"] and hasattr(estimator, "classes_"):
                raise click.UsageError(
                    "--offset-only is for a regressor; a classifier has no level."
                )
            how |= {"weight": weight, "scheduler": scheduler}
            added = update_table_model(model, data, read_options, **how)
        stable_elm.save(model, output)
    n_rows = added.n_rows
    for target, error in added.errors.items():
        click.echo(
            f"Before the update, on these rows: {added.measure} of {target} {cell('', error)}"
        )
    if how["offset_only"]:
        offsets = ", ".join(f"{offset:+.4g}" for offset in added.offset)
        console.note(f"After these {n_rows:,} rows, the offset of {output} is {offsets}.")
    elif is_plant:
        console.note(f"Added {n_rows:,} samples to {output}.")
    else:
        n_learned = single_estimator(model, "This command").n_samples_seen_
        console.note(f"Added {n_rows:,} rows; {output} has now learned {n_learned:,}.")
