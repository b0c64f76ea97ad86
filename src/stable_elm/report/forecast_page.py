"""The page for a forecast: the latest samples, what follows, and the naive rival."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from matplotlib.axes import Axes

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.records.splits import repeated
from stable_elm.report.drawing import banded_run, time_axis
from stable_elm.report.page import Section, picture, write_page

_MOST_ROWS_LISTED = 60


def write_forecast_page(
    path: PathLike, model: Any, table: pa.Table, coverage: float, warnings: Sequence[str]
) -> None:
    plant, horizon, season = state_of(model), len(table), getattr(model, "season_", None)
    past = plant.tail.y if plant.dynamics.reads_outputs else plant.tail.y[:0]
    naive = repeated(past, season, horizon) if season else None
    past = past[-3 * max(horizon, season or 0) :]
    time, pictures = plant.clock.stamps(horizon, 1 - len(past)).to_numpy(), []
    for j, name in enumerate(plant.channels.output_labels):
        ahead = [column.to_numpy() for column in table.columns[1 + 3 * j : 4 + 3 * j]]
        data = time, past[:, j], ahead, None if naive is None else naive[:, j], name
        pictures.append(picture(f"With a {coverage:.0%} band.", _draw, *data, is_wide=True))
    sections = [Section("Forecast", pictures=pictures, warnings=warnings)]
    if plant.rivals:
        text = "The RMSE on held-out samples, in standard deviations of the record."
        rows = [{"model": name, "rmse": error} for name, error in plant.rivals]
        sections.append(Section("Against its rivals", text, rows))
    listed = table.slice(0, _MOST_ROWS_LISTED).to_pylist()
    text = f"The first {len(listed)} rows." * (len(listed) < horizon)
    sections.append(Section("Values", text, [row | {"time": str(row["time"])} for row in listed]))
    title = "Forecast of " + ", ".join(plant.channels.output_labels)
    write_page(
        path, title, f"{horizon:,} samples ahead, by a {plant.dynamics.description}.", sections
    )


def _draw(
    ax: Axes, time: Array, past: Array, ahead: list[Array], naive: Array | None, name: str
) -> None:
    later, (predicted, lower, upper) = time[len(past) :], ahead
    curves = {"measured": (time[: len(past)], past)}
    curves |= {} if naive is None else {"last season": (later, naive)}
    banded_run(ax, (later, lower, upper), curves | {"forecast": (later, predicted)}, name)
    time_axis(ax, time)
