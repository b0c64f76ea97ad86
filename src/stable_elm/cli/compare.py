"""``stable-elm compare``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, show
from stable_elm.estimators.registry import BY_FLAG


@click.command("compare")
@click.argument("data", type=options.DATA, nargs=-1, required=True)
@options.roles
@options.group
@options.time_order
@options.shuffle
@click.option("--scoring", metavar="NAME", help="Rank by this scikit-learn score, such as roc_auc.")
@click.option(
    "--model",
    "names",
    multiple=True,
    type=click.Choice([*BY_FLAG, "linear", "trees"]),
    help="Compare only these; repeatable.",
)
@click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="Folds in each repeat."
)
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    help="Repeats, each with new folds.",
)
@click.option("--stability", is_flag=True, help="Also study each family as its layer grows.")
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Write the summary here as CSV.")
@options.report
@options.seed
@options.jobs
@options.reading
@pass_console
def command(
    console: Console,
    data: tuple[Path, ...],
    scoring: str | None,
    names: tuple[str, ...],
    folds: int,
    repeats: int,
    stability: bool,
    output: Path | None,
    report: Path | None,
    seed: int,
    jobs: int | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Compare the families, a linear model and boosted trees on one table or several."""
    from stable_elm.studies.lineup import default_estimators
    from stable_elm.tables.encode.roles import Roles
    from stable_elm.tables.io.reading import open_table
    from stable_elm.tables.io.training import training_table
    from stable_elm.validation.splits import time_splits
    from stable_elm.workflows.fitting import stated_structure

    check_outputs({"table": output, "report": report}, list(data))
    roles = Roles(**options.checked_order(flags))
    if roles.time and data[1:]:
        raise click.UsageError("--time takes one table at a time.")
    datasets, tasks = {}, {}
    for path in dict.fromkeys(data):
        name = path.name if [own.name for own in data].count(path.name) == 1 else str(path)
        reading = replace(read_options, skips_words=True)
        if data[1:]:
            reading = replace(reading, note=lambda text, name=name: console.note(f"{name}: {text}"))
        table, tasks[name] = training_table(open_table(path, reading), roles, reading)
        if not table.is_whole:
            reading.note(
                f"Comparing on a random {len(table.sample):,} of the {table.n_rows:,} rows."
            )
        stated = stated_structure(table, roles)
        datasets[name] = *table.in_hand(), stated and stated.groups
    if len(set(tasks.values())) > 1:
        kinds = ", ".join(f"{name} is {task}" for name, task in tasks.items())
        raise ValueError(f"The tables must share a task, but {kinds}. See --task.")
    as_given = () if data[1:] else table.as_given
    estimators = default_estimators(tasks[name] == "classification", as_given)
    if names:
        titles = {flag: family.name for flag, family in BY_FLAG.items()}
        titles |= {"linear": "linear", "trees": "boosted trees"}
        estimators = {titles[name]: estimators[titles[name]] for name in names}
    given: dict[str, Any] = dict(zip(("X", "y", "groups"), datasets[name], strict=True))
    if stated and stated.times is not None:
        given["cv"] = time_splits(stated.times, folds)
        console.note(
            f"Each split tests a later stretch of {roles.time!r}, after a fit to all before it."
        )
    result = stable_elm.compare(
        estimators,
        **({"datasets": datasets} if data[1:] else given),
        scoring=scoring,
        n_folds=folds,
        n_repeats=repeats,
        shuffle=roles.shuffle,
        stability=stability,
        n_jobs=jobs or -1,
        random_state=seed,
    )
    show(result)
    if output:
        result.to_csv(output)
    if report:
        result.to_html(report)
    if result.summary["test_error"].null_count == len(result.summary):
        raise ValueError("Every model failed; the table gives the reasons.")
