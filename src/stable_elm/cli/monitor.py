"""``stable-elm monitor``."""

from pathlib import Path
from typing import Any

import click

import stable_elm
from stable_elm.cli import options
from stable_elm.cli.console import Console, check_outputs, pass_console

_ALARM_STATUS = 3


@click.command("monitor")
@options.model_argument
@options.data_argument
@options.truth
@options.record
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

    from stable_elm.cli.jobs.monitoring import observe_file
    from stable_elm.cli.jobs.predictions import with_carried
    from stable_elm.evaluation.monitor.alarms import alarms_of, as_table
    from stable_elm.io.writing import write_tables

    check_outputs({"table": output, "report": report}, [model_file, data])
    stream, stamps = observe_file(stable_elm.load(model_file), data, read_options, targets, time)
    table = as_table(stream, alarms := alarms_of(stream))
    write_tables([table if stamps is None else with_carried(stamps, table)], output)

    n_judged = np.count_nonzero(~np.isnan(stream[1][0].is_missed))
    judged = f"{n_judged:,} of them measured" if n_judged else "judged by their inputs alone"
    summary = f"{'Alarm' if alarms else 'No alarm'} in {len(table):,} rows, {judged}."
    console.note(summary)
    for alarm in sorted(alarms, key=lambda alarm: alarm.is_on.argmax().item()):
        first, last = np.flatnonzero(alarm.is_on)[[0, -1]] + 1
        how = "" if alarm.is_on[first:last].all() else "on and off "
        end = "the end" if alarm.is_on[-1] else f"row {last:,}"
        console.note(f"From row {first:,}, {how}to {end}: {alarm.reason}")
    if report:
        from stable_elm.report.monitor_page import write_monitor_page

        axis = np.arange(len(table)) + 1 if stamps is None else stamps[0].to_numpy()
        write_monitor_page(report, stream, alarms, axis, summary, console.warnings)
    if alarms:
        raise click.exceptions.Exit(_ALARM_STATUS)
