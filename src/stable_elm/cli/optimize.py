"""``stable-elm optimize``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("optimize")
@click.argument("path", metavar="MODEL | SHEET", type=options.DATA)
@click.option("--n", "-n", type=click.IntRange(1), default=10, help="Rows of a Pareto front.")
@options.table_output
@options.report
@limits.search
@pass_console
def command(
    console: Console,
    path: Path,
    n: int,
    output: Path | None,
    report: Path | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Find the settings that are predicted to be best, or the Pareto front of several goals."""
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output, "report": report}, [path])
    model, now = limits.opened(path, read_options, flags)
    if now:
        now.introduce(is_stored=False)
        best = now.best_runs(n, flags["coverage"], flags["seed"])
    else:
        best = stable_elm.optimize(model, n=n, **limits.keywords(model, flags))
    write_tables([best], output)
    if report:
        from stable_elm.report.decision_page import write_optimum_page

        learned, definition = (now.learned, now.campaign.definition) if now else (None, None)
        write_optimum_page(report, best, learned, definition, console.warnings)
