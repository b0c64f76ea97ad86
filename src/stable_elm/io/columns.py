"""Columns of any library and type, reduced to Arrow numbers, text or times."""

import datetime
import decimal
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm.io.frames import as_frame, column_names, is_pandas, shape_of

TIME = pa.timestamp("us")
FEW_LEVELS = 20
_TARGETS_JUDGED = 5
_ZONED = r"\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)$"
_ARROW_REFUSALS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def plain_table(table: Any) -> pa.Table:
    """The table with every column float64, string, timestamp, or null when it is empty."""
    columns, names = list(map(plain, arrow_columns(table))), column_names(table)
    if names is None:
        has_types = any(column.type not in (pa.string(), pa.null()) for column in columns)
        columns = [_numbers_in_text(column, has_types) for column in columns]
    return pa.table(columns, names=names or [f"x{i}" for i in range(len(columns))])


def plain_targets(y: Any, n_rows: int) -> pa.Table | None:
    """The first few, as `plain_table` gives them. None where they do not match the rows."""
    if (frame := as_frame(y)) is not None:
        y = frame[:, :_TARGETS_JUDGED].to_native()
    elif (y := np.asarray(y)).ndim in (1, 2) and y.size:
        y = y.reshape(len(y), -1)[:, :_TARGETS_JUDGED]
    else:
        return None
    return plain_table(y) if shape_of(y)[0] == n_rows else None


def declared_categories(table: Any) -> list[str]:
    frame = as_frame(table)
    types = {} if frame is None else frame.schema
    return [str(name) for name, kind in types.items() if kind in (nw.Categorical, nw.Enum)]


def value_numbers(column: pa.ChunkedArray) -> Array:
    """Each cell's rank among the distinct values, from 0. Blanks count as one more value."""
    if pa.types.is_null(column.type):
        return np.zeros(len(column), int)
    return pc.rank(column, tiebreaker="dense").to_numpy().astype(int) - 1


def arrow_columns(table: Any) -> list[pa.Array]:
    """Each column as it is. No cell's value depends on the other rows."""
    frame = as_frame(table)
    if frame is None:
        return [_from_array(column) for column in table.T]
    return [_from_series(series) for series in frame.iter_columns()]


def _numbers_in_text(column: pa.Array, has_types: bool) -> pa.Array:
    """An array may have turned its numbers into text. Codes stay text, as in a frame."""

    def spelt(pattern: str) -> pa.Array:
        return pc.match_substring_regex(column, pattern)

    if column.type != pa.string() or pc.any(spelt(r"^0\d")).as_py():
        return column
    if has_types and len(column.unique()) <= FEW_LEVELS and pc.all(spelt(r"^\d+(\.0)?$")).as_py():
        return column
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return column


def _from_series(series: Any) -> pa.Array:
    native = series.to_native()
    if isinstance(native, pa.ChunkedArray):
        return native.combine_chunks()
    from_pandas = is_pandas(native)
    if from_pandas and str(native.dtype).startswith("period"):  # Arrow would count them from 1970
        native = native.dt.to_timestamp()
    # Arrow would keep the ends of pandas' bins, but not their names.
    if not (from_pandas and "interval" in str(getattr(native.dtype, "categories", native).dtype)):
        with suppress(*_ARROW_REFUSALS):
            array = pa.array(native, from_pandas=True) if from_pandas else series.to_arrow()
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return _from_cells([None if is_null else cell for cell, is_null in cells])


def _from_array(column: Any) -> pa.Array:
    if column.dtype.kind in "Mm":  # Arrow has no minutes, hours, weeks, months or years
        column = column.astype(f"{column.dtype.kind}8[us]")
    if column.dtype.kind in "fiubMm":
        return pa.array(column, from_pandas=True)
    return _from_cells(column.tolist())


def _from_cells(cells: list[Any]) -> pa.Array:
    cells = [None if _is_missing(cell) else cell for cell in cells]
    present = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, Integral) and abs(int(cell)) < 2**63 for cell in present):
        return pa.array([None if cell is None else int(cell) for cell in cells], pa.int64())
    if all(isinstance(cell, Real | np.bool_ | decimal.Decimal) for cell in present):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if all(isinstance(cell, datetime.date | np.datetime64) for cell in present):
        return pa.array(np.array(cells, dtype="datetime64[us]"), from_pandas=True)
    if all(isinstance(cell, datetime.timedelta) for cell in present):
        return pa.array(cells, pa.duration("us"))
    return pa.array([None if cell is None else level_name(cell) for cell in cells], pa.string())


def _is_missing(cell: Any) -> bool:
    is_nan = isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64) and cell != cell
    return bool(cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType"))


def as_times(array: pa.Array) -> pa.Array:
    """Time stamps in UTC. Each cell of ISO text may name its own zone."""
    if array.type != pa.string():
        return array.cast(TIME)
    with suppress(pa.ArrowInvalid):
        return array.cast(TIME)
    # Arrow takes no digits beyond microseconds, no space before a zone, and no name for one.
    for spelling, plainer in (
        (r"(\.\d{6})\d+", r"\1"),
        (r" ?(UTC|GMT)$", "Z"),
        (r" ([-+][\d:]+)$", r"\1"),
    ):
        array = pc.replace_substring_regex(array, spelling, plainer)
    is_zoned, none = pc.match_substring_regex(array, _ZONED), pa.scalar(None, pa.string())
    zoned = pc.if_else(is_zoned, array, none).cast(pa.timestamp("us", "UTC")).cast(TIME)
    return pc.coalesce(zoned, pc.if_else(is_zoned, none, array).cast(TIME))


def as_text(array: pa.Array) -> pa.Array:
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return array.cast(pa.string())
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    names = [None if _is_missing(v) else level_name(v) for v in coded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(coded.indices)


def plain(array: pa.Array) -> pa.Array:
    kind, types = array.type, pa.types
    if array.null_count == len(array):
        return pa.nulls(len(array))
    if types.is_timestamp(kind) or types.is_date(kind):
        return array.cast(TIME, safe=False)
    if types.is_duration(kind) or types.is_time(kind):
        unit = pa.duration("us") if types.is_duration(kind) else pa.time64("us")
        return pc.divide(
            array.cast(unit, safe=False).cast(pa.int64()).cast(pa.float64(), False), 1e6
        )
    if any(
        is_a(kind)
        for is_a in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    ):
        return array.cast(pa.float64(), safe=False)
    if types.is_dictionary(kind) or types.is_string(kind) or types.is_large_string(kind):
        return as_text(array)
    return pa.array(
        [None if cell is None else str(cell) for cell in array.to_pylist()], pa.string()
    )


def level_name(cell: Any) -> str:
    """A value as text. A whole number has no decimal point."""
    is_whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)
