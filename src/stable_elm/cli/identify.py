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
    from stable_elm.workflows.plant_files import PlantColumns, PlantRecord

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
    "--structure",
    type=click.Choice(["auto", "narx", "state-space"]),
    default="auto",
    show_default=True,
    help="auto takes the best on held-out blocks. A flag on lags, or --model, means narx.",
)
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
    "--season",
    type=click.IntRange(1),
    metavar="N",
    help="Samples in a season, or 1 for a trend alone. Default: found from the data.",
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
    structure: str,
    family: str | None,
    test: Path | None,
    output: Path | None,
    report: Path | None,
    seed: int,
    as_json: bool,
    read_options: Any,
    **lags: Any,
) -> None:
    """Identify a dynamic model from records of inputs and outputs, one file each.

    An output that is mostly blank gives a soft sensor, and a file with no inputs a forecast model.
    """
    from stable_elm._runtime.state import set_state, state_of
    from stable_elm.workflows.plant_files import PlantColumns, open_record

    paths = [*data, *filter(None, [test])]
    check_outputs({"model": output, "report": report}, paths)
    files = [open_record(path, read_options) for path in paths]
    columns = PlantColumns.choose(files[0], targets, inputs, drop, time)
    console.note(f"{columns} (change with --target, --input, --time).")
    records = list(map(columns.read, files))

    identified = partial(_identified, columns, _fitter(structure, family, seed, **lags))
    model = identified(records[: len(data)])
    console.note(model.summary_)
    set_state(model, state_of(model).as_read_from_file(files[0].styles))
    if output:
        stable_elm.save(model, output)
    console.saved(output)

    try:
        trial = _test(model, identified, records, test, columns.outputs)
    except ValueError as error:
        if test or report:
            raise
        console.warn(
            f"The model is not scored, as none can be made without the last quarter. {error}"
        )
        scores, method = list[dict[str, Any]](), ""
    else:
        scores, method = _scored(trial, model, columns, lags["horizon"], report, console)
    result = {
        "outputs": columns.outputs,
        "inputs": columns.inputs,
        "structure": "state-space" if hasattr(model, "n_states_") else "narx",
        "output_lags": getattr(model, "output_lags_", []),
        "input_lags": getattr(model, "input_lags_", []),
        "season": getattr(model, "season_", None),
        "is_linear": model.is_linear_,
        "scores": scores,
    }
    print_result(as_json, result, f"{method}:")


def _scored(
    trial: tuple[Any, "PlantRecord", int, str],
    model: Any,
    columns: "PlantColumns",
    horizon: int | None,
    report: Path | None,
    console: Console,
) -> tuple[list[dict[str, Any]], str]:
    """The scores, and their method in words. It writes any report."""
    from stable_elm._runtime.state import state_of
    from stable_elm.dynamics.checks import run_against, scores_ahead

    tested, record, n_initial, where = trial
    is_sensor, stamps = not state_of(tested).dynamics.reads_outputs, record.stamps(model)
    u = record.signals(columns.inputs, "u", is_sensor)
    y = record.signals(columns.outputs, "y", is_sensor)
    method, horizon = f"Free run on {where}", None if is_sensor else horizon
    if report or not horizon:
        run = run_against(tested, u, y, stamps, n_initial, 0.95)
    if report:
        from stable_elm.report.plant_page import write_plant_page

        text = f"{model.summary_} {method}, with a 95% band."
        write_plant_page(report, tested, run, text, console.warnings)
    if horizon:
        scores = scores_ahead(tested, u, y, horizon, columns.outputs)
        return scores, f"Predictions {horizon} ahead on {where}"
    return run.scores(columns.outputs), method


def _fitter(
    structure: str,
    family: str | None,
    seed: int,
    horizon: int | None,
    season: int | None,
    **lags: Any,
) -> Callable[..., Any]:
    is_lagged = family or lags != {"output_lags": "auto", "input_lags": "auto", "dead_time": 0}
    if structure == "state-space":
        if is_lagged or season:
            raise click.UsageError(
                "Lags, --dead-time, --season and --model are for --structure narx."
            )
        return lambda *u_y, time: stable_elm.StateSpaceELM(random_state=seed).fit(*u_y, time=time)
    if structure == "auto" and not is_lagged:
        return partial(
            stable_elm.identify, season=season or "auto", horizon=horizon, random_state=seed
        )
    estimator = BY_FLAG[family].estimator(is_classes=False)() if family else None
    narx = partial(
        stable_elm.NARX, estimator, **lags, horizon=horizon, season=season, random_state=seed
    )
    return lambda *u_y, time: narx().fit(*u_y, time=time)


def _identified(
    columns: "PlantColumns", fit: Callable[..., Any], records: list["PlantRecord"]
) -> Any:
    u = [record.table.select(columns.inputs) for record in records] if columns.inputs else None
    y = [record.table.select(columns.outputs) for record in records]
    return fit(u, y, time=[own.time for own in records])


def _test(
    model: Any,
    identified: Callable[[list["PlantRecord"]], Any],
    records: list["PlantRecord"],
    test: Path | None,
    outputs: list[str],
) -> tuple[Any, "PlantRecord", int, str]:
    """A model that has not seen the test, the test with its initial samples, and it in words."""
    from stable_elm._runtime.state import state_of
    from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings

    record = records[-1]
    if test is not None:
        record = record.scorable(model)
        return model, record, record.n_to_start(model, outputs), str(test)
    cut = int(len(record.table) * (1 - _TESTED_SHARE))
    with suppress_warnings(DataWarning, ModelWarning):  # they were given for the saved model
        tested = identified([*records[:-1], record.part(0, cut)])
    is_sensor = not state_of(tested).dynamics.reads_outputs
    n_before = tested.n_initial_ if is_sensor else record.n_to_start(tested, outputs)
    record = record.part(max(cut - n_before, 0)).scorable(tested)
    where = "the last quarter, by a model identified in the same way without it"
    return tested, record, 0 if is_sensor else n_before, where
