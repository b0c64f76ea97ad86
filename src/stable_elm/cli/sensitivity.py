"""``stable-elm sensitivity``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("sensitivity")
@click.argument("model_file", metavar="MODEL | SHEET", type=options.DATA)
@limits.bound
@limits.continuous
@limits.target
@options.seed
@options.table_output
@options.report
@pass_console
def command(
    console: Console, model_file: Path, output: Path | None, report: Path | None, **flags: Any
) -> None:
    """Give each input's share in the variance of the prediction."""
    from stable_elm.experiments.quantity import Quantity
    from stable_elm.io.table_file import ReadOptions
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output, "report": report}, [model_file])
    model, now = limits.opened(model_file, ReadOptions(note=console.note), flags)
    if now:
        model, stated = now.required.model, now.campaign.limits
        given = {"target": limits.one_target(flags["targets"]), "random_state": flags["seed"]}
        fixed = {name: [value] for name, value in stated["fixed"].items()}
        given |= {"bounds": stated["bounds"] | fixed, "continuous": stated["continuous"]}
    else:
        given = limits.keywords(model, flags)
    write_tables([table := stable_elm.sensitivity(model, **given)], output)
    if report:
        from stable_elm.report.decision_page import write_sensitivity_page

        title = Quantity.of(model, given["target"], "sensitivity").title
        write_sensitivity_page(report, title, table, console.warnings)
