"""``stable-elm update``."""

from functools import partial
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
@click.option(
    "--offset-only",
    is_flag=True,
    help="Move the model's level by the mean error, and learn nothing else.",
)
@click.option(
    "--new-record",
    is_flag=True,
    help="For a dynamic model: DATA does not continue its last record.",
)
@options.truth
@options.weight
@options.time_column
@options.require_targets
@options.scheduler
@options.reading
@pass_console
def command(
    console: Console, model_file: Path, data: Path, output: Path | None, **flags: Any
) -> None:
    """Add the rows of a table to a saved model."""
    from stable_elm._runtime.state import state_of

    output = output or model_file
    check_outputs({"model": output}, [data])
    with locked(output, lambda: console.note(f"Waiting for another update of {output}.")):
        model = stable_elm.load(model_file)
        model, n_rows = (_plant if hasattr(model, "simulate") else _table)(model, data, **flags)
        stable_elm.save(model, output)
    if flags["offset_only"]:
        offsets = ", ".join(f"{own:+.4g}" for own in state_of(model).level.offset)
        console.note(f"After these {n_rows:,} rows, the offset of {output} is {offsets}.")
    elif hasattr(model, "simulate"):
        console.note(f"Added {n_rows:,} samples to {output}.")
    else:
        console.note(f"Added {n_rows:,} rows; {output} has now learned {model.n_samples_seen_:,}.")


def _plant(
    model: Any,
    data: Path,
    targets: tuple[str, ...],
    time: str | None,
    weight: str | None,
    scheduler: str | None,
    read_options: Any,
    **how: Any,
) -> tuple[Any, int]:
    from stable_elm.workflows.plant_files import read_for

    if weight or scheduler:
        raise click.UsageError("--weight and --scheduler are not for a dynamic model.")
    columns, record = read_for(model, data, time, read_options, targets=targets)
    if not len(record.table):
        raise ValueError(f"{data} has no rows.")
    u, y = map(record.columns, (columns.inputs, columns.outputs))
    return model.partial_fit(u, y, time=record.time, **how), len(record.table)


def _table(
    model: Any,
    data: Path,
    targets: tuple[str, ...],
    time: str | None,
    weight: str | None,
    scheduler: str | None,
    read_options: Any,
    forgetting: float,
    offset_only: bool,
    new_record: bool,
) -> tuple[Any, int]:
    from stable_elm._runtime.state import set_state, state_of
    from stable_elm.export.pipelines import single_estimator
    from stable_elm.workflows.learning import training_data
    from stable_elm.workflows.matching import labelled_for, open_for
    from stable_elm.workflows.sparse_files import SparseRows

    model = single_estimator(model, "This command")
    if time or new_record:
        raise click.UsageError("--time and --new-record are for a dynamic model.")
    if offset_only and hasattr(model, "classes_"):
        raise click.UsageError("--offset-only is for a regressor; a classifier has no level.")
    learn = partial(model.partial_fit, forgetting=forgetting)
    learn = partial(learn, offset_only=True) if offset_only else learn
    file = open_for(model, data, read_options)
    if rows := SparseRows.for_model(model, file, read_options, targets, weight, scheduler):
        learn(rows.X, rows.typed_for(model))
        n_rows = len(rows.y)
    elif offset_only:
        table = labelled_for(model, file, targets, read_options, weight).whole()
        learn(*table.in_hand(), sample_weight=table.weights)
        n_rows = table.n_rows
    else:
        table = labelled_for(model, file, targets, read_options, weight)
        with training_data(table, scheduler) as (X, y, weights):
            learn(X, y, sample_weight=weights)
        n_rows = table.n_rows
    set_state(model, state_of(model).closed())  # so that the file need not hold the rows
    return model, n_rows
