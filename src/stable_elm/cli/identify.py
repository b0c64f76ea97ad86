"""``stable-elm identify``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm._checks import listing
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console, print_result

_TESTED_SHARE = 0.25


def _lags(context: click.Context, parameter: click.Parameter, text: str) -> Any:
    try:
        return (
            text
            if text == "auto"
            else [int(n) for n in text.split(",") if n]
            if "," in text
            else int(text)
        )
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
    "--model",
    "family",
    type=click.Choice(list(options.FAMILIES)),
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
    from stable_elm.cli.plant_files import PlantRecord, open_record, read_record, time_column
    from stable_elm.studies.plant_checks import run_against
    from stable_elm.tables.reading import find_columns

    paths = [*data, *filter(None, [test])]
    check_outputs([output, report], paths)
    files = [open_record(path, read_options) for path in paths]
    outputs, named, dropped = (find_columns(own, files[0].names) for own in (targets, inputs, drop))
    clock = time_column(files[0], time, [*outputs, *named, *dropped])
    taken = {clock, *outputs, *named, *dropped, *files[0].left_out}
    free = [name for name in files[0].names if name not in taken]
    outputs = outputs or free[-1:]
    named = named or [name for name in free if name not in outputs]
    if not outputs or len({*outputs, *named}) < len(outputs) + len(named):
        raise ValueError("Name at least one output with --target, and no column twice.")
    console.note(
        f"Outputs: {listing(outputs)}. Inputs: {listing(named) or 'none'}. Time: "
        f"{clock or 'none'} (change with --target, --input, --time)."
    )
    records = [
        read_record(file, [*named, *outputs], clock and time_column(file, clock, []))
        for file in files
    ]

    def identified(own: list[PlantRecord]) -> Any:
        estimator = family and getattr(stable_elm, f"{options.FAMILIES[family]}Regressor")()
        u = [record.table.select(named) for record in own] if named else None
        model = stable_elm.NARX(estimator, random_state=seed, **lags)
        return model.fit(
            u,
            [record.table.select(outputs) for record in own],
            time=[record.time for record in own],
        )

    model = tested = identified(records[: len(data)])
    kind = "linear" if model.is_linear_ else "nonlinear"
    summary = (
        f"A {kind} model with output lags {_span(model.output_lags_)} and input lags "
        f"{_span(model.input_lags_)}."
    )
    console.note(summary)
    channels = replace(model._state.channels, is_flat=len(outputs) == 1)
    model._fitted = replace(
        model._state, channels=channels, file_styles=tuple(sorted(files[0].styles))
    )
    if output:
        stable_elm.save(model, output)
    console.saved(output)

    record, method = records[-1], f"Free run on {test}:"
    if test is None:
        cut = int(len(record.table) * (1 - _TESTED_SHARE))
        tested = identified([*records[:-1], record.part(0, cut)])
        record = record.part(cut - tested.n_initial_)
        method = "Free run on the last quarter, by a model identified in the same way without it:"
    run = run_against(
        tested,
        record.signals(named, "u"),
        record.signals(outputs, "y"),
        record.stamps(model),
        tested.n_initial_,
        0.95,
    )
    if report:
        from stable_elm.report.plant_page import write_plant_page

        write_plant_page(
            report, tested, run, f"{summary} {method[:-1]}, with a 95% band.", console.warnings
        )
    result = {
        "outputs": outputs,
        "inputs": named,
        "output_lags": model.output_lags_,
        "input_lags": model.input_lags_,
    }
    print_result(
        as_json, result | {"is_linear": model.is_linear_, "scores": run.scores(outputs)}, method
    )


def _span(lags: list[int]) -> str:
    is_range = len(lags) > 2 and lags == list(range(lags[0], lags[-1] + 1))
    return f"{lags[0]} to {lags[-1]}" if is_range else ", ".join(map(str, lags)) or "none"
