"""What a monitor observes of a saved model on a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.cli.jobs.matching import open_for, time_among, with_any_targets
from stable_elm.cli.jobs.plant_files import read_for, read_record
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.evaluation.monitor.observed import Observed
from stable_elm.evaluation.monitor.observed_plants import of_plant
from stable_elm.evaluation.monitor.observed_tables import of_table_model
from stable_elm.io.columns import value_numbers
from stable_elm.io.reading import find_columns
from stable_elm.io.table_file import ReadOptions


def observe_file(
    model: Any, path: Path, options: ReadOptions, targets: tuple[str, ...], time: str | None
) -> tuple[Observed, pa.Table | None]:
    """With the rows' time stamps, if there are any."""
    if isinstance(model, Plant):
        columns, record = read_for(model, path, time, options, False, targets)
        u, y = map(record.columns, (columns.inputs, columns.outputs))
        stamps = pa.table({columns.clock: record.time}) if columns.clock else None
        return of_plant(state_of(model), u, y, record.time), stamps
    model = single_estimator(model, "monitor")
    file = open_for(model, path, replace(options, keeps_empty_rows=True))
    X, y = with_any_targets(model, file, targets, options)
    stamps = None
    if time is not None:
        (time,) = find_columns([time], file.names)
        stamps = pa.table({time: read_record(file, [], time).time})
    clock = X.select(time_among(model, X)) if stamps is None else stamps
    if clock.num_columns and (np.diff(value_numbers(clock[0].drop_null())) < 0).any():
        warn(
            f"The rows are not in the order of {clock.column_names[0]!r}, but are judged as they "
            "stand. Sort them, with the oldest first.",
            DataWarning,
        )
    return of_table_model(model, X, y), stamps
