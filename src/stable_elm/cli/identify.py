"""``stable-elm identify``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, print_result
from stable_elm.estimators.registry import BY_FLAG

if TYPE_CHECKING:
    from stable_elm.cli.plant_files import PlantColumns, PlantRecord

_TESTED_SHARE = 0.25


def _lags(context: click.Context, parameter: click.Parameter, text: str) -> Any:
    try:
        if "," in text:
            return [int(n) for n in text.split(",") if n]
        return text if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter("give a count, a list such as 0,2,5, or auto.") from None


@click.command("identify")
@click.argument("data", nargs=-1, required=True, type=options.DATA)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COL",
    help="An output of the plant; repeatable. Default: the last column.",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="COL",
    help="An input; repeatable. Default: all other columns.",
)
@click.option("--drop", multiple=True, metavar="COL", help="Leave this column out; repeatable.")
@options.time_column
@click.option(
    "--output-lags",
    default="auto",
    callback=_lags,
    show_default=True,
    help="A count, or a list such as 1,2,5.",
)
@click.option(
    "--input-lags",
    default="auto",
    callback=_lags,
    show_default=True,
    help="A count, or a list such as 0,1,2.",
)
@click.option(
    "--dead-time", type=click.IntRange(0), default=0, help="Samples added to every input lag."
)
@click.option(
    "--horizon",
    type=click.IntRange(1),
    metavar="H",
    help="Choose the model for predictions up to H samples ahead. Default: for a free run.",
)
@click.option(
    "--model",
    "family",
    type=click.Choice(list(BY_FLAG)),
    help="Regressor. Default: a linear model or a tanh ELM, whichever is better.",
)
@click.option(
    "--test", type=options.DATA, help="A record to test on. Default: the last quarter of DATA."
)
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Save the model here.")
@options.report
@options.seed
@options.as_json
@options.reading
@pass_console
def command(
    console: Console,
    data: tuple[Path, ...],
    targets: tuple[str, ...],
    inputs: tuple[str, ...],
    drop: tuple[str, ...],
    time: str | None,
    family: str | None,
    test: Path | None,
    output: Path | None,
    report: Path | None,
    seed: int,
    as_json: bool,
    read_options: Any,
    **lags: Any,
) -> None:
    """Identify a dynamic model from records of inputs and outputs, one file each."""
    from stable_elm._runtime.estimator import set_state, state_of
    from stable_elm.cli.plant_files import PlantColumns, open_record
    from stable_elm.studies.plant_checks import run_against, scores_ahead

    paths = [*data, *filter(None, [test])]
    check_outputs([output, report], paths)
    files = [open_record(path, read_options) for path in paths]
    columns = PlantColumns.choose(files[0], targets, inputs, drop, time)
    console.note(f"{columns} (change with --target, --input, --time).")
    records = list(map(columns.read, files))

    identified = partial(_identified, columns, family, lags | {"random_state": seed})
    model = identified(records[: len(data)])
    console.note(summary := _summary(model))
    set_state(model, state_of(model).as_read_from_file(files[0].styles))
    if output:
        stable_elm.save(model, output)
    console.saved(output)

    tested, record, where = _test(model, identified, records, test)
    u, y = record.signals(columns.inputs, "u"), record.signals(columns.outputs, "y")
    method, horizon = f"Free run on {where}", lags["horizon"]
    if report or not horizon:
        run = run_against(tested, u, y, record.stamps(model), tested.n_initial_, 0.95)
        scores = run.scores(columns.outputs)
    if report:
        from stable_elm.report.plant_page import write_plant_page

        text = f"{summary} {method}, with a 95% band."
        write_plant_page(report, tested, run, text, console.warnings)
    if horizon:
        record.stamps(model)
        method = f"Predictions {horizon} ahead on {where}"
        scores = scores_ahead(tested, u, y, horizon, columns.outputs)
    result = {
        "outputs": columns.outputs,
        "inputs": columns.inputs,
        "output_lags": model.output_lags_,
        "input_lags": model.input_lags_,
        "is_linear": model.is_linear_,
        "scores": scores,
    }
    print_result(as_json, result, f"{method}:")


def _identified(
    columns: "PlantColumns",
    family: str | None,
    settings: dict[str, Any],
    records: list["PlantRecord"],
) -> Any:
    estimator = BY_FLAG[family].estimator(is_classes=False)() if family else None
    u = [record.table.select(columns.inputs) for record in records] if columns.inputs else None
    y = [record.table.select(columns.outputs) for record in records]
    return stable_elm.NARX(estimator, **settings).fit(u, y, time=[own.time for own in records])


def _test(
    model: Any,
    identified: Callable[[list["PlantRecord"]], Any],
    records: list["PlantRecord"],
    test: Path | None,
) -> tuple[Any, "PlantRecord", str]:
    """A model that has not seen the test samples, those samples, and what they are in words."""
    if test is not None:
        return model, records[-1], str(test)
    cut = int(len(records[-1].table) * (1 - _TESTED_SHARE))
    tested = identified([*records[:-1], records[-1].part(0, cut)])
    where = "the last quarter, by a model identified in the same way without it"
    return tested, records[-1].part(cut - tested.n_initial_), where


def _summary(model: Any) -> str:
    return (
        f"A {'linear' if model.is_linear_ else 'nonlinear'} model with output lags "
        f"{_span(model.output_lags_)} and input lags {_span(model.input_lags_)}."
    )


def _span(lags: list[int]) -> str:
    is_range = len(lags) > 2 and lags == list(range(lags[0], lags[-1] + 1))
    return f"{lags[0]} to {lags[-1]}" if is_range else ", ".join(map(str, lags)) or "none"
