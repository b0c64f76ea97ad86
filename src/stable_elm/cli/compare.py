"""``stable-elm compare``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, show
from stable_elm.estimators.registry import BY_FLAG


@click.command("compare")
@options.data_argument
@options.roles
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
    data: Path,
    names: tuple[str, ...],
    folds: int,
    repeats: int,
    stability: bool,
    output: Path | None,
    report: Path | None,
    seed: int,
    jobs: int | None,
    read_options: Any,
    **roles: Any,
) -> None:
    """Compare the families, a linear model and boosted trees on a table."""
    from stable_elm.studies.lineup import default_estimators
    from stable_elm.tables.encode.roles import Roles
    from stable_elm.tables.io.labelled import training_table
    from stable_elm.tables.io.reading import open_table

    check_outputs([output, report], [data])
    table, task = training_table(open_table(data, read_options), Roles(**roles), read_options)
    if not table.is_whole:
        console.note(f"Comparing on a random {len(table.sample):,} of the {table.n_rows:,} rows.")
    estimators = default_estimators(task == "classification")
    if names:
        titles = {flag: family.name for flag, family in BY_FLAG.items()}
        titles |= {"linear": "linear", "trees": "boosted trees"}
        estimators = {titles[name]: estimators[titles[name]] for name in names}
    result = stable_elm.compare(
        estimators,
        *table.in_hand(),
        n_folds=folds,
        n_repeats=repeats,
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
