"""``stable-elm suggest``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.files import is_replaceable, locked
from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("suggest")
@click.argument("path", metavar="[MODEL | SHEET]", type=options.DATA, required=False)
@click.option("--n", "-n", type=click.IntRange(1), default=5, help="Runs.")
@options.table_output
@click.option("--candidates", type=options.DATA, help="Choose among the rows of this table.")
@options.keep
@options.repeatable("--same", help="This setting takes one value for the whole batch.")
@options.report
@limits.search
@pass_console
def command(
    console: Console,
    path: Path | None,
    n: int,
    output: Path | None,
    report: Path | None,
    read_options: Any,
    **flags: Any,
) -> None:
    """Choose the next experiments.

    SHEET is a CSV or Excel file with a row for each run: its settings, and then its results.
    Without one, this starts a sheet with a first design. The goals and limits are stored beside the
    sheet, so a later round needs only its name, and adds the new runs to it.
    """
    from stable_elm._runtime.file_kinds import is_of_kind
    from stable_elm.experiments.definition import path_beside

    inputs = list(filter(None, [flags["candidates"]]))
    if path and path.is_file() and is_of_kind(path, "model"):
        if report:
            raise click.UsageError("--report is for a sheet of runs, not a model.")
        check_outputs({"table": output}, [path, *inputs])
        return _from_model(path, n, output, read_options, flags)
    if output is None and path and path.is_file() and path_beside(path).is_file():
        output = path
    check_outputs({"table": output, "report": report}, inputs, is_sheet=True)
    output = None if str(output) == "-" else output
    runs, first = _add_runs(console, path, n, output, read_options, flags)
    if output:
        from stable_elm.io.writing import write_tables

        write_tables([runs], None)
        stored = f" The campaign is defined in {path_beside(output)}." * is_replaceable(output)
        console.note(f"Wrote {output}, with {n} new runs whose results are blank.{stored}")
    if report:
        from stable_elm.report.decision_page import write_round_page

        write_round_page(report, runs, first.learned, first.campaign.definition, console.warnings)


def _from_model(
    path: Path, n: int, output: Path | None, read_options: Any, flags: dict[str, Any]
) -> None:
    from stable_elm.cli.jobs.suggesting import chosen_candidates
    from stable_elm.io.writing import write_tables

    model, _ = limits.opened(path, read_options, flags)
    given = limits.keywords(model, flags)
    if candidates := flags["candidates"]:
        runs = chosen_candidates(model, candidates, read_options, flags["keep"], n, given)
    elif flags["keep"]:
        raise click.UsageError("--keep copies a column of --candidates.")
    else:
        runs = stable_elm.suggest(model, n, **given)
    write_tables([runs], output)


def _add_runs(
    console: Console,
    path: Path | None,
    n: int,
    output: Path | None,
    read_options: Any,
    flags: dict[str, Any],
) -> tuple[Any, Any]:
    """The new runs, and the round that chose them. Commands on one sheet take turns."""
    from stable_elm.experiments.sheet_files import check_sheet_output, write_sheet

    def opened() -> Any:
        now = limits.opened(path, read_options, flags)[1]
        if output:
            check_sheet_output(now.campaign, path, output)
        return now

    def waiting() -> None:
        console.note(f"Waiting for another command to finish with {output}.")

    is_file = output is not None and is_replaceable(output)
    with locked(output, waiting) if output and is_file else nullcontext():
        (first := opened()).introduce()
        runs = first.next_runs(n, flags["coverage"], flags["seed"])
        # Someone may have saved a result while the runs were chosen.
        latest = opened() if path and path.is_file() else first
        if latest.campaign.definition.columns != first.campaign.definition.columns:
            raise ValueError(f"The columns of {path} changed meanwhile. Run this again.")
        write_sheet(latest.campaign, runs, output)
        if output and is_file and (output != path or first.definition_for(output) != first.stored):
            first.definition_for(output).write(output)
    return runs, first
