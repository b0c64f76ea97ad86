"""``stable-elm suggest``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("suggest")
@click.argument("path", metavar="[MODEL | SHEET]", type=options.DATA, required=False)
@click.option("--n", "-n", type=click.IntRange(1), default=5, help="Runs.")
@options.table_output
@click.option("--candidates", type=options.DATA, help="Choose among the rows of this table.")
@options.keep
@limits.search
@pass_console
def command(
    console: Console,
    path: Path | None,
    n: int,
    output: Path | None,
    candidates: Path | None,
    keep: tuple[str, ...],
    read_options: Any,
    **flags: Any,
) -> None:
    """Choose the next experiments.

    SHEET is a CSV or Excel file with a row for each run: its settings, and then its results. It is
    written again with the new runs added. Without one, this starts a sheet with a first design.
    """
    from stable_elm.cli.jobs.suggesting import chosen_candidates, model_of, next_runs, required
    from stable_elm.experiments.campaign_files import check_sheet_output, write_sheet
    from stable_elm.io.writing import write_tables

    if keep and not candidates:
        raise click.UsageError("--keep copies a column of --candidates.")
    model, campaign, given = limits.opened(path, read_options, flags)
    check_outputs({"table": output}, list(filter(None, [model and path, candidates])))
    if campaign:
        check_sheet_output(campaign, path, output)
    if candidates:
        model = model or required(model_of(campaign, given, console.note))
        runs = chosen_candidates(model, candidates, read_options, keep, n, given, campaign)
    elif campaign:
        runs = next_runs(campaign, n, given, console.note)
    else:
        runs = stable_elm.suggest(model, n, **given)
    if not campaign:
        write_tables([runs], output)
        return
    write_sheet(campaign, runs, output)
    if output and str(output) != "-":
        write_tables([runs], None)
        console.note(f"Wrote {output}, with {n} new runs whose results are blank.")
