"""``stable-elm monitor``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console

if TYPE_CHECKING:
    import pyarrow as pa

    from stable_elm.monitoring.observed import Observed

_ALARM_STATUS = 3


@click.command("monitor")
@options.model_argument
@options.data_argument
@options.truth
@options.time_column
@options.table_output
@options.report
@options.reading
@pass_console
def command(
    console: Console,
    model_file: Path,
    data: Path,
    targets: tuple[str, ...],
    time: str | None,
    output: Path | None,
    report: Path | None,
    read_options: Any,
) -> None:
    """Check that a model still fits the rows of DATA, which are in time order.

    The outputs may be blank, or absent. The exit status is 3 if any row raises an alarm.
    """
    import numpy as np

    from stable_elm.monitoring.alarms import alarms_of, as_table
    from stable_elm.tables.io.writing import write_tables
    from stable_elm.workflows.predictions import with_carried

    check_outputs({"table": output, "report": report}, [model_file, data])
    model = stable_elm.load(model_file)
    read = _of_plant if hasattr(model, "simulate") else _of_table
    stream, stamps = read(model, data, targets, time, read_options)
    table = as_table(stream, alarms := alarms_of(stream))
    write_tables([table if stamps is None else with_carried(stamps, table)], output)

    n_judged = np.count_nonzero(~np.isnan(stream[1][0].is_missed))
    judged = f"{n_judged:,} of them measured" if n_judged else "judged by their inputs alone"
    summary = f"{'Alarm' if alarms else 'No alarm'} in {len(table):,} rows, {judged}."
    console.note(summary)
    for own in alarms:
        end = "to the end" if own.is_on[-1] else f"in {own.is_on.sum():,} rows"
        console.note(f"From row {np.argmax(own.is_on) + 1:,}, {end}: {own.reason}")
    if report:
        from stable_elm.report.monitor_page import write_monitor_page

        axis = np.arange(len(table)) + 1 if stamps is None else stamps[0].to_numpy()
        write_monitor_page(report, stream, alarms, axis, summary, console.warnings)
    if alarms:
        raise click.exceptions.Exit(_ALARM_STATUS)


def _of_plant(
    model: Any, data: Path, targets: tuple[str, ...], time: str | None, read_options: Any
) -> tuple["Observed", "pa.Table | None"]:
    import pyarrow as pa

    from stable_elm._runtime.state import state_of
    from stable_elm.monitoring.observed_plants import of_plant
    from stable_elm.workflows.plant_files import read_for

    columns, record = read_for(model, data, time, read_options, False, targets)
    u, y = map(record.columns, (columns.inputs, columns.outputs))
    stamps = pa.table({columns.clock: record.time}) if columns.clock else None
    return of_plant(state_of(model), u, y, record.time), stamps


def _of_table(
    model: Any, data: Path, targets: tuple[str, ...], time: str | None, read_options: Any
) -> tuple["Observed", "pa.Table | None"]:
    import pyarrow as pa

    from stable_elm.export.pipelines import single_estimator
    from stable_elm.monitoring.observed_tables import of_table_model
    from stable_elm.tables.io.reading import find_columns
    from stable_elm.workflows.matching import open_for, with_any_targets
    from stable_elm.workflows.plant_files import read_record

    model = single_estimator(model, "monitor")
    file = open_for(model, data, replace(read_options, keeps_empty_rows=True))
    stream = of_table_model(model, *with_any_targets(model, file, targets, read_options))
    if time is None:
        return stream, None
    (time,) = find_columns([time], file.names)
    return stream, pa.table({time: read_record(file, [], time).time})
