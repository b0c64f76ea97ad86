"""``stable-elm identify``."""

import json
import math
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._runtime.text import text_table
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, show
from stable_elm.estimators.registry import BY_FLAG


def _lags(context: click.Context, parameter: click.Parameter, text: str) -> Any:
    try:
        if "," in text:
            return [int(n) for n in text.split(",") if n]
        return text if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter("give a count, a list such as 0,2,5, or auto.") from None


@click.command("identify")
@click.argument("data", nargs=-1, required=True, type=options.DATA)
@options.repeatable("--target", "targets", help="An output of the plant. Default: the last column.")
@options.repeatable("--input", "inputs", help="An input. Default: all other columns.")
@options.drop
@options.record
@click.option(
    "--kind",
    type=click.Choice(["auto", "plant", "sensor"]),
    default="auto",
    help="auto makes a soft sensor of an output that is mostly blank, or held between samples.",
)
@click.option(
    "--structure",
    type=click.Choice(["auto", "transfer", "narx", "state-space"]),
    default="auto",
    help="auto takes the best on held-out blocks. A flag on lags, or --model, means narx.",
)
@options.repeatable(
    "--path",
    "paths",
    metavar="OUT:IN=FACT",
    help="What you know of a path: zero, positive, negative, integrating or first_order.",
)
@click.option(
    "--max-dead-time",
    type=click.IntRange(0),
    metavar="N",
    help="The longest dead time, in samples.",
)
@click.option(
    "--running",
    metavar="CONDITION",
    help='Learn only from the rows where this holds, as in "feed > 10". The others are gaps.',
)
@click.option(
    "--output-lags", default="auto", callback=_lags, help="A count, or a list such as 1,2,5."
)
@click.option(
    "--input-lags", default="auto", callback=_lags, help="A count, or a list such as 0,1,2."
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
    "--season",
    type=click.IntRange(1),
    metavar="N",
    help="Samples in a season, or 1 for a trend alone. Default: found from the data.",
)
@click.option(
    "--model",
    "family",
    type=click.Choice(list(BY_FLAG), case_sensitive=False),
    help="Regressor. Default: a linear model or a tanh ELM, whichever is better.",
)
@click.option(
    "--test", type=options.DATA, help="A record to test on. Default: the last quarter of DATA."
)
@options.model_output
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
    running: str | None,
    test: Path | None,
    output: Path | None,
    report: Path | None,
    as_json: bool,
    read_options: Any,
    **flags: Any,
) -> None:
    """Identify a dynamic model from records of inputs and outputs, one file each.

    An output that is mostly blank gives a soft sensor, and a file with no inputs a forecast model.
    """
    from stable_elm._runtime.state import set_state, state_of
    from stable_elm.cli.jobs.identifying import PlantChoice, PlantTest, structure_of
    from stable_elm.cli.jobs.plant_files import PlantColumns, open_record

    paths, choice = (
        [*data, *filter(None, [test])],
        PlantChoice(**flags, drop_outliers=not read_options.keep_outliers),
    )
    if choice.is_informed and (choice.is_lagged or choice.structure in ("narx", "state-space")):
        raise click.UsageError("--path and --max-dead-time are for --structure transfer.")
    if choice.structure in ("transfer", "state-space") and (choice.is_lagged or choice.season):
        raise click.UsageError("Lags, --dead-time, --season and --model are for --structure narx.")
    if choice.kind == "sensor" and (choice.is_lagged or choice.structure != "auto"):
        raise click.UsageError("--kind sensor sets its own structure. Or pass --output-lags 0.")
    check_outputs({"model": output, "report": report}, paths)
    files = [open_record(path, read_options, time) for path in paths]
    columns = PlantColumns.choose(files[0], targets, inputs, drop, time, running)
    console.note(f"{columns} (change with --target, --input, --time).")
    records = [columns.read(file, read_options, choice.kind) for file in files]

    model = choice.fit(columns, records[: len(data)])
    console.note(model.summary_)
    set_state(model, state_of(model).as_read_from_file(files[0].styles))
    if output:
        stable_elm.save(model, output)
    console.saved(output)

    try:
        if test:
            tested = PlantTest.on_file(model, columns, records[-1], test)
        else:
            tested = PlantTest.on_last_quarter(choice, columns, records, model)
    except ValueError as error:
        if test or report:
            raise
        console.warn(
            f"The model is not scored, as none can be made without the last quarter. {error}"
        )
        return _print(structure_of(model, columns) | {"scores": []}, "", model, as_json)
    scores, method, run = tested.scored(choice.horizon, needs_run=bool(report))
    if report and run:
        from stable_elm.report.plant_page import write_plant_page

        text = f"{model.summary_} Free run on {tested.where}, with a 95% band."
        write_plant_page(report, model, run, text, console.warnings)
    _print(structure_of(model, columns) | {"scores": scores}, method, model, as_json)


def _print(result: dict[str, Any], method: str, model: Any, as_json: bool) -> None:
    from stable_elm._runtime.state import state_of
    from stable_elm.dynamics.responses import with_ranges

    if as_json:  # which has no word for an integrator's infinite time constant
        rows = [
            {k: None if v == math.inf else v for k, v in r.items()} for r in result["responses"]
        ]
        return show(json.dumps(result | {"responses": rows}))
    if result["scores"]:
        show(f"{method}:\n{text_table(result['scores'])}")
    if result["responses"]:
        heading = f"Response to a step, with 95% intervals; {state_of(model).time_unit}"
        show(f"\n{heading}:\n{text_table(with_ranges(result['responses']))}")
