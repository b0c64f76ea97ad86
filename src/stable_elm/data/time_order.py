"""Whether a table has a time order, and which column gives it.

It comes only from the user, from a column of dates, or from a column that is named as a time. It
never comes from the order of the rows: a sweep and a table sorted by class look just as smooth.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.data.subjects import one_column
from stable_elm.io.columns import TIME, plain, value_numbers
from stable_elm.io.text_columns import typed

_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
_FEWEST_TIMES = 5
# By name, the largest number of a calendar's cycle. A month of 1 to 12 says nothing of the order.
_CYCLES = {"month": 12, "day": 31, "quarter": 4}
_NAMES = {*_CYCLES, "year", "yr", "week", "date", "timestamp", "time", "period"}
_ON_THE_TICK = 0.8  # of the steps between a clock's values
_UNEVEN = 0.3  # the deviation of the rows at each time, over their mean


def time_column(
    names: Sequence[str], kinds: Sequence[str], values: Callable[[int], Array]
) -> int | None:
    """Its position. ``values`` gives a column as numbers."""
    dates = [j for j, kind in enumerate(kinds) if kind == "date" and not _BIRTH.search(names[j])]
    named = [j for j, kind in enumerate(kinds) if kind == "number" and names[j].lower() in _NAMES]
    for j in (*dates, *named):
        cells = values(j)
        times, counts = np.unique(known := cells[~np.isnan(cells)], return_counts=True)
        is_filled = len(times) >= _FEWEST_TIMES and 2 * len(known) > len(cells)
        if is_filled and (j in dates or _is_a_clock(names[j].lower(), times, counts)):
            return j
    return None


def time_column_of(table: pa.Table) -> int | None:
    """`time_column`, of a table whose columns have their plain types."""

    def numbers(j: int) -> Array:
        column = table.column(j)
        column = column.cast(pa.int64()) if column.type == TIME else column
        return column.cast(pa.float64(), safe=False).to_numpy()

    kinds = [{TIME: "date", pa.float64(): "number"}.get(kind, "") for kind in table.schema.types]
    return time_column(table.column_names, kinds, numbers)


def _is_a_clock(name: str, times: Array, counts: Array) -> bool:
    if name not in ("time", "period"):
        return bool(times[-1] > _CYCLES.get(name, -np.inf))
    # These as often name a duration. A clock ticks evenly, with about as many rows at each tick.
    steps = np.diff(times)
    ticks = np.mean(np.abs(steps / np.median(steps) - 1) < 0.05) >= _ON_THE_TICK
    return bool(ticks and counts.std() < _UNEVEN * counts.mean())


def time_numbers(time: Any, n_rows: int, name: str = "time") -> Array:
    """The rank of each row's date or number."""
    return value_numbers(time_values(time, n_rows, name))


def time_values(time: Any, n_rows: int, name: str = "time") -> pa.ChunkedArray:
    column = plain(one_column(time, n_rows, name))
    column = typed(pa.table({name: column}))[0].column(0)
    if column.type == pa.string():
        try:
            column = column.cast(pa.float64())
        except pa.ArrowInvalid:
            raise ValueError(
                f"{name} must hold dates or numbers, but has {column[0].as_py()!r}."
            ) from None
    return column
