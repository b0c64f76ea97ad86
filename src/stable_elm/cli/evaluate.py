"""``stable-elm evaluate``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console


@click.command("evaluate")
@options.model_argument
@options.data_argument
@options.truth
@options.weight
@options.by
@options.repeatable("--categorical", help="For --by: take this column's numbers as labels.")
@options.threshold
@options.cost
@options.event
@options.require_targets
@options.keep_outliers
@options.report
@options.as_json
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    targets: tuple[str, ...],
    weight: str | None,
    by: tuple[str, ...],
    categorical: tuple[str, ...],
    threshold: float | None,
    cost: Any,
    event: str | None,
    report: Path | None,
    as_json: bool,
    read_options: Any,
) -> None:
    """Score a saved model on a table whose targets are known: overall, by segment and over time."""
    from stable_elm.cli.jobs.evaluating import evaluate_file
    from stable_elm.cli.jobs.matching import load_table_model, require_clear_event

    check_outputs({"report": report}, [model_file, data])
    model = load_table_model(model_file, options.threshold_of(threshold, cost), event)
    if cost:
        require_clear_event(model)
    result = evaluate_file(
        model, data, read_options, targets, weight, by, categorical, bool(report)
    )
    facts = {"n_rows": len(result._tested), "targets": [one.target for one in result._outcomes]}
    console.show_validation(replace(result, _costs=cost), model, facts, report, as_json)
