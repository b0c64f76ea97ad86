"""``stable-elm fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console
from stable_elm.estimators.registry import BY_FLAG


@click.command("fit")
@options.data_argument
@options.roles
@options.group
@options.time_order
@options.shuffle
@options.weight
@options.by
@click.option(
    "--class-weight", type=click.Choice(["balanced"]), help="Give every class the same say."
)
@options.threshold
@options.cost
@options.event
@click.option("--order", metavar="LOW,MID,HIGH", help="The classes, if they have an order.")
@click.option(
    "--model",
    "family",
    type=click.Choice(list(BY_FLAG), case_sensitive=False),
    help="Model family. Default: auto, or elm for a LIBSVM file that uses over 2,000 columns.",
)
@options.repeatable(
    "--set",
    "settings",
    help="A parameter of the model, such as n_hidden=500.",
    metavar="NAME=VALUE",
)
@options.model_output
@options.report
@click.option(
    "--folds", type=click.IntRange(0), default=5, help="Folds for the error estimate; 0 skips it."
)
@options.seed
@options.as_json
@options.scheduler
@options.reading
@pass_console
def command(
    console: Console,
    data: Path,
    class_weight: str | None,
    threshold: float | None,
    cost: Any,
    event: str | None,
    order: str | None,
    family: str | None,
    settings: tuple[str, ...],
    output: Path | None,
    report: Path | None,
    folds: int,
    seed: int,
    as_json: bool,
    scheduler: str | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Fit a model to a table, and estimate its error.

    DATA is a CSV, Excel, Parquet, ARFF, KEEL, LIBSVM or MATLAB file, a folder of CSV or Parquet
    files, or - for standard input.
    """
    from stable_elm.cli.jobs.fitting import ModelChoice, fit_file
    from stable_elm.data.roles import Roles

    check_outputs({"model": output, "report": report}, [data])
    if folds == 1 or ((report or flags["by"]) and not folds):
        raise click.UsageError("--folds must be at least 2, or 0 with no --report and no --by.")
    ranking = tuple(name.strip() for name in order.split(",")) if order else ()
    roles = Roles(**options.checked_order(flags), ranking=ranking)
    if cost and class_weight:
        raise click.UsageError("--class-weight would distort the risks that --cost weighs.")
    if event and not (cost or threshold):
        raise click.UsageError("--event goes with --cost or --threshold.")
    if roles.group and scheduler:
        raise click.UsageError("--group needs the rows in memory, so it cannot use --scheduler.")
    choice = ModelChoice(
        family,
        settings,
        class_weight,
        options.threshold_of(threshold, cost),
        seed,
        read_options.keep_outliers,
        event,
        bool(cost),
    )
    fit = fit_file(data, read_options, roles, choice, folds, scheduler, bool(report))
    if output:
        stable_elm.save(fit.model, output)
    if report and not fit.validation:
        raise ValueError("A report needs at least two rows.")
    result = fit.validation and replace(fit.validation, _costs=cost)
    console.show_validation(result, fit.model, fit.facts, report, as_json)
    console.saved(output)
