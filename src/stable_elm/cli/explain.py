"""``stable-elm explain``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stable_elm.cli import limits, options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("explain")
@options.model_argument
@options.data_argument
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
    data: Path,
    background: Path | None,
    targets: tuple[str, ...],
    output: Path | None,
    keep: tuple[str, ...],
    report: Path | None,
    read_options: Any,
) -> None:
    """Split each row's prediction into its columns' contributions."""
    from stable_elm.cli.jobs.matching import inputs_in, load_table_model, open_for
    from stable_elm.cli.jobs.predictions import carried, with_carried
    from stable_elm.evaluation.explain.shapley import Explainer
    from stable_elm.experiments.quantity import Quantity
    from stable_elm.io.reading import gather
    from stable_elm.io.writing import write_tables

    inputs = list(filter(None, [model_file, data, background]))
    check_outputs({"table": output, "report": report}, inputs)
    model = load_table_model(model_file)
    quantity = Quantity.of(model, limits.one_target(targets), "explain")

    file = open_for(model, data, replace(read_options, keeps_empty_rows=True))
    extras, rows = gather(carried(file, keep)) if keep else None, None
    if background:
        rows = gather(inputs_in(open_for(model, background, read_options), model, read_options))
    table = Explainer(quantity, rows)(X := gather(inputs_in(file, model, read_options)))
    console.note(f"Each row sums to the predicted {quantity.title}.")
    write_tables([table if extras is None else with_carried(extras, table)], output, file.names)
    if report:
        from stable_elm.report.decision_page import write_explanation_page

        write_explanation_page(report, quantity.title, table, X, console.warnings)
