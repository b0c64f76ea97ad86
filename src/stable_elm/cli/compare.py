"""``stable-elm compare``."""

from pathlib import Path
from typing import Any

import click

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
@click.option("--folds", type=click.IntRange(2), default=5, help="Folds in each repeat.")
@click.option("--repeats", type=click.IntRange(1), default=2, help="Repeats, each with new folds.")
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
    from stable_elm.tables.encode.roles import Roles
    from stable_elm.workflows.comparing import compare_files

    check_outputs({"table": output, "report": report}, list(data))
    roles = Roles(**options.checked_order(flags))
    if roles.time and data[1:]:
        raise click.UsageError("--time takes one table at a time.")
    settings = {"scoring": scoring, "n_repeats": repeats, "stability": stability}
    settings |= {"n_jobs": jobs or -1, "random_state": seed}
    show(result := compare_files(data, read_options, roles, names, folds, **settings))
    if output:
        result.to_csv(output)
    if report:
        result.to_html(report)
    if result.summary["test_error"].null_count == len(result.summary):
        raise ValueError("Every model failed; the table gives the reasons.")
