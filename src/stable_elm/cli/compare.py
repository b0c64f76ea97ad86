"""``stable-elm compare``."""

import re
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
    type=click.Choice([*BY_FLAG, "linear", "trees"], case_sensitive=False),
    help="Compare only these, in this order; repeatable.",
)
@click.option("--control", metavar="MODEL", help="Test this model against each other one.")
@click.option(
    "--paper",
    is_flag=True,
    help="As He et al.: their settings, random folds, and by default their four models.",
)
@options.repeatable(
    "--set", "parameters", metavar="NAME=VALUE", help="A parameter of every family that has it."
)
@click.option(
    "--folds", type=click.IntRange(2), help="In each repeat. Default: 5; 10 with --paper."
)
@click.option("--repeats", type=click.IntRange(1), default=2, help="Repeats, each with new folds.")
@click.option("--stability", is_flag=True, help="Also study each family as its layer grows.")
@click.option("--sizes", metavar="20,50,100", help="Study the families at these layer sizes.")
@click.option(
    "--output",
    "-o",
    "outputs",
    type=options.OUTPUT_FILE,
    multiple=True,
    help="The table (.tex, .md), the figure (.pdf, .svg) or the summary (.csv); repeatable.",
)
@click.option("--wide", is_flag=True, help="Write a .csv output as the table: data sets by models.")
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
    control: str | None,
    paper: bool,
    parameters: tuple[str, ...],
    folds: int | None,
    repeats: int,
    stability: bool,
    sizes: str | None,
    outputs: tuple[Path, ...],
    wide: bool,
    report: Path | None,
    seed: int,
    jobs: int | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Compare the families, a linear model and boosted trees on one table or several."""
    from stable_elm.cli.jobs.comparing import compare_files, kind_of_output, write_result
    from stable_elm.cli.jobs.fitting import parsed_settings
    from stable_elm.data.roles import Roles

    check_outputs({"report": report}, list(data))
    for output in outputs:
        check_outputs({kind_of_output(output): output, "report": report}, list(data))
    if sizes is not None and not re.fullmatch(r"\s*\d+([\s,]+\d+)*[\s,]*", sizes):
        raise click.UsageError(f"--sizes needs whole numbers, as in 20,50,100; got {sizes!r}.")
    roles = Roles(**options.checked_order(flags))
    if roles.time and data[1:]:
        raise click.UsageError("--time takes one table at a time.")
    asked = list(map(int, re.findall(r"\d+", sizes or ""))) or stability
    settings: dict[str, Any] = {"scoring": scoring, "n_repeats": repeats, "stability": asked}
    settings |= {"n_jobs": jobs or -1, "random_state": seed, "control": control}
    models, folds = (names, parsed_settings(parameters), paper), folds or (10 if paper else 5)
    show(result := compare_files(data, read_options, roles, *models, folds, **settings))
    for output in outputs:
        write_result(result, output, wide)
    if report:
        result.to_html(report)
    if result.summary["test_error"].null_count == len(result.summary):
        raise ValueError("Every model failed; the table gives the reasons.")
