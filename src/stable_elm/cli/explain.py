"""``stable-elm explain``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("explain")
@click.argument("model_file", metavar="MODEL | SHEET", type=options.DATA)
@click.argument("data", type=options.DATA, required=False)
@click.option(
    "--background", type=options.DATA, help="Rows to compare with. Default: like those learned."
)
@limits.target
@options.table_output
@options.keep
@options.report
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path | None,
    background: Path | None,
    targets: tuple[str, ...],
    output: Path | None,
    keep: tuple[str, ...],
    report: Path | None,
    read_options: Any,
) -> None:
    """Split each row's prediction into its columns' contributions.

    With a campaign's sheet, DATA defaults to its runs.
    """
    import pyarrow as pa

    from stable_elm.cli.jobs.matching import inputs_in, open_for
    from stable_elm.cli.jobs.predictions import carried, with_carried
    from stable_elm.evaluation.explain.shapley import Explainer
    from stable_elm.experiments.quantity import Quantity
    from stable_elm.io.reading import gather
    from stable_elm.io.table_file import in_memory
    from stable_elm.io.writing import write_tables

    inputs = list(filter(None, [model_file, data, background]))
    check_outputs({"table": output, "report": report}, inputs)
    model, now = limits.opened(model_file, read_options, {"targets": targets})
    if not (data or now):
        raise click.UsageError("Give DATA, the rows to explain.")
    model = model or now.required.model
    quantity = Quantity.of(model, limits.one_target(targets), "explain")

    if data:
        file = open_for(model, data, replace(read_options, keeps_empty_rows=True))
    else:
        sheet = now.campaign.sheet.written.take(now.campaign.rows)
        cells = {name: sheet[name] for name in sheet.column_names} | dict(
            now.campaign.settings.to_pydict()
        )
        file = in_memory(pa.table(cells))
    extras, rows = gather(carried(file, keep, output)) if keep else None, None
    if background:
        rows = gather(inputs_in(open_for(model, background, read_options), model, read_options))
    table = Explainer(quantity, rows)(X := gather(inputs_in(file, model, read_options)))
    console.note(f"Each row sums to the predicted {quantity.title}.")
    write_tables([table if extras is None else with_carried(extras, table)], output, file.names)
    if report:
        from stable_elm.report.decision_page import write_explanation_page

        write_explanation_page(report, quantity.title, table, X, console.warnings)
