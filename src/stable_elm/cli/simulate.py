"""``stable-elm simulate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console

if TYPE_CHECKING:
    from stable_elm._numerics.arrays import Array
    from stable_elm.dynamics.checks import Run
    from stable_elm.workflows.plant_files import PlantRecord


@click.command("simulate")
@options.model_argument
@options.data_argument
@click.option(
    "--initial",
    type=click.IntRange(0),
    help="Measured samples to start from. Default: what the lags need, or up to 50 for a "
    "state-space model.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="For a model with no inputs: go on this far past all of DATA.",
)
@options.time_column
@options.coverage
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Write here, as CSV or Parquet.")
@options.report
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    initial: int | None,
    steps: int | None,
    time: str | None,
    coverage: float,
    output: Path | None,
    report: Path | None,
    read_options: Any,
) -> None:
    """Run a dynamic model free on a record's inputs.

    DATA needs the outputs for the initial samples only; without their column, the run starts from
    rest. If it has them all, or any for a soft sensor, the run is scored.
    """
    import numpy as np
    import pyarrow as pa

    from stable_elm._runtime.state import state_of
    from stable_elm.dynamics.checks import run_against
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.plant_files import load_plant, read_for

    check_outputs({"table": output, "report": report}, [model_file, data])
    plant = state_of(model := load_plant(model_file))
    needs_outputs = bool(report or initial or not plant.channels.n_inputs)
    columns, record = read_for(model, data, time, read_options, needs_outputs)
    labels = plant.channels.output_labels
    if steps and (columns.inputs or report):
        raise ValueError("--steps is for a model with no inputs, and leaves nothing to report on.")
    u, stamps = (
        record.signals(columns.inputs, "u", not plant.dynamics.reads_outputs),
        record.stamps(model),
    )
    if not plant.dynamics.reads_outputs or not columns.outputs:
        initial = 0
    elif initial is None:
        initial = len(u) if steps else record.n_to_start(model, labels)
    start = _initial_outputs(record, labels, initial, data)
    if not (columns.outputs or not plant.dynamics.reads_outputs):
        console.note(f"{data} has no measured outputs, so the run starts from rest.")

    y = record.signals(columns.outputs, "y", has_gaps=True)
    is_known = (
        np.isfinite(y).any()
        if not plant.dynamics.reads_outputs
        else y.size and np.isfinite(y).all()
    )
    if report or (is_known and initial < len(u) and not steps):
        run = run_against(model, u, y, stamps, initial, coverage)
        origin = f"{initial} samples" if initial else "rest"
        method = f"Free run on {data.name} from {origin}, with a {coverage:.0%} band."
        _tell_of(run, model, labels, console, report, method)
        signals = [np.vstack([start, own]) for own in (run.simulated, run.lower, run.upper)]
    else:
        u = np.empty((len(u) + steps, 0)) if steps else u
        first = start if initial else None
        found = model.simulate(u, first), *model.simulate_interval(u, first, coverage)
        signals = [own.reshape(len(u), -1) for own in found]
    table = plant.channels.columns(dict(zip(("simulated", "lower", "upper"), signals, strict=True)))
    table = ({columns.clock: stamps} if columns.clock and not steps else {}) | table
    write_tables(
        [pa.table({name: pa.array(own, from_pandas=True) for name, own in table.items()})], output
    )


def _initial_outputs(record: "PlantRecord", outputs: list[str], n: int, data: Path) -> "Array":
    if n > len(record.table):
        raise ValueError(
            f"Too few initial samples: {n} are needed, and {data} has {len(record.table)}."
        )
    signals = record.part(0, n).signals(outputs if n else [], "The initial outputs")
    return signals.reshape(n, len(outputs))


def _tell_of(
    run: "Run", model: Any, outputs: list[str], console: Console, report: Path | None, method: str
) -> None:
    for row in run.scores(outputs):
        console.note(f"Free-run RMSE of {row['output']}: {row['free_run_rmse']:.4g}.")
    if report:
        from stable_elm.report.plant_page import write_plant_page

        write_plant_page(report, model, run, method, console.warnings)
