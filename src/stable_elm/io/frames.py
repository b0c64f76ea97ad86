"""Arrays and data frames of any library, seen the same way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from sklearn.utils import check_array

from stable_elm._numerics.arrays import Array, all_finite
from stable_elm._runtime.checks import RowError, listing, suggestion
from stable_elm._runtime.warnings import own_filters
from stable_elm.io.sparse import is_sparse


def is_pandas(data: Any) -> bool:
    known = nw.dependencies
    return known.is_pandas_like_dataframe(data) or known.is_pandas_like_series(data)


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def in_memory(data: Any) -> Any:
    """Lazy frames and Arrow batches as frames, since as arrays they would lose their names."""
    if isinstance(data, np.ndarray):
        names = data.dtype.names
        return pa.table({name: data[name] for name in names}) if names else data
    if is_dask(data):
        return data.compute()
    if data is None or is_pandas(data):
        return data
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_native()
    if isinstance(data, pa.RecordBatch | pa.RecordBatchReader):
        data = pa.table(data)
    return without_views(data) if isinstance(data, pa.Table) else data


def without_views(table: pa.Table) -> pa.Table:
    """Few of Arrow's functions take its string views."""
    if pa.string_view() not in (types := table.schema.types):
        return table
    columns = zip(table.columns, types, strict=True)
    cast = [
        values.cast(pa.string()) if kind == pa.string_view() else values for values, kind in columns
    ]
    return pa.table(cast, names=table.column_names)


def time_unit(data: Any) -> str | None:
    """The type of an array or series of dates or durations, such as "<M8[ns]"."""
    if as_frame(data) is not None:
        return None
    dtype = np.asarray(data).dtype
    return dtype.str if dtype.kind in "Mm" else None


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    """A pandas, Polars or Arrow frame in narwhals' wrapper; None for anything else."""
    if isinstance(data, np.ndarray):
        return None
    if is_pandas(data) and data.ndim == 2 and not data.columns.is_unique:
        repeated = [name for name, n in Counter(data.columns).items() if n > 1]
        raise ValueError(f"Column names must differ, but these repeat: {listing(repeated)}.")
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(data: Any) -> tuple[str, ...] | None:
    frame = as_frame(data)
    return None if frame is None else tuple(map(str, frame.columns))


def select_by_name(data: Any, names: Sequence[str] | None, role: str = "X") -> Any:
    """A frame's columns in the order of ``names``. Arrays have no names, and pass unchanged."""
    frame = None if names is None else as_frame(data)
    if frame is None or names is None:
        return data
    position = {str(name): i for i, name in enumerate(frame.columns)}
    if missing := [name for name in names if name not in position]:
        hint = suggestion(missing[0], set(position) - set(names))
        raise ValueError(
            f"{role} lacks columns that were present in fit: {listing(missing)}.{hint}"
        )
    return (
        data
        if list(position) == list(names)
        else frame[:, [position[n] for n in names]].to_native()
    )


def _is_float_matrix(data: Any) -> bool:
    return type(data) is np.ndarray and data.dtype.char in "fd" and data.ndim == 2 and data.size > 0


def as_table(data: Any) -> Any:
    """A frame as it is, and anything else as a 2-D array of whatever it holds."""
    if _is_float_matrix(data):
        return data
    data = in_memory(data)
    frame = as_frame(data)
    if np.ma.isMaskedArray(data):
        data = np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    if frame is None:
        is_nested_list = isinstance(data, list | tuple)
        return _checked_array(data, object if is_nested_list else None)
    if 0 in frame.shape:
        raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
    return data


def _checked_array(data: Any, dtype: Any) -> Array:
    with own_filters():  # which check_array changes as it runs
        return check_array(data, dtype=dtype, ensure_all_finite=False)


def shape_of(table: Any) -> tuple[int, int]:
    frame = as_frame(table)
    return table.shape if frame is None else frame.shape


def take_rows(table: Any, positions: Array) -> Any:
    if is_sparse(table):
        return table[positions]
    frame = as_frame(table)
    return np.asarray(table)[positions] if frame is None else frame[positions].to_native()


def column_label(names: Sequence[str] | None, position: int) -> str:
    return f"column {position}" if names is None else f"column {names[position]!r}"


def finite_matrix(
    data: Any, role: str = "X", remedy: str = "", unit: str | None = None, has_gaps: bool = False
) -> Array:
    """A 2-D float array. Text, infinity and, unless it ``has_gaps``, NaN are refused by column.

    Dates and durations are counted in ``unit``, as `time_unit` gives it, or else in their own.
    """
    names = None
    if not _is_float_matrix(data):
        if (frame := as_frame(data)) is not None:
            names = tuple(map(str, frame.columns))
            data = _frame_to_floats(frame, role, remedy)
        elif np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(float), np.nan)
        elif time_unit(data):
            data = _times_to_floats(np.asarray(data), unit)
        has_objects = np.asarray(data).dtype == object
        data = _array_to_floats(data, role, remedy)
        if has_objects:  # NumPy turns a NaT among them into the least integer
            data = np.where(data == np.iinfo(np.int64).min, np.nan, data)
    matrix: Array = data
    if not np.isinf(matrix).any() if has_gaps else all_finite(matrix):
        return matrix
    row, column = np.argwhere(np.isinf(matrix) if has_gaps else ~np.isfinite(matrix))[0]
    is_missing = np.isnan(matrix[row, column])
    raise RowError(
        f"{role} contains {'NaN' if is_missing else 'infinity'} in {column_label(names, column)}, "
        "first at row ",
        int(row),
        f". Remove or replace such values.{remedy if is_missing else ''}",
    )


def _times_to_floats(times: Array, unit: str | None) -> Array:
    kind = np.dtype(unit or times.dtype)
    if kind.kind != times.dtype.kind:
        raise ValueError(f"Expected {kind} values, as in fit, but got {times.dtype}.")
    name, step = np.datetime_data(kind)
    if name in ("Y", "M"):  # they have no fixed length
        times = times.astype(kind)
    return (times - np.zeros((), kind)) / np.timedelta64(step, name)  # type: ignore[call-overload]


def _frame_to_floats(frame: nw.DataFrame[Any], role: str, remedy: str) -> Array:
    matrix = np.empty(frame.shape, order="F")
    for position, column in enumerate(frame.iter_columns()):
        if column.dtype == nw.Unknown and column.null_count() == len(column):
            matrix[:, position] = np.nan
            continue
        try:
            if not (column.dtype.is_numeric() or column.dtype in (nw.Boolean, nw.Object)):
                raise TypeError
            matrix[:, position] = column.cast(nw.Float64).to_numpy()
        except (TypeError, ValueError):
            raise ValueError(
                f"{role} column {column.name!r} holds {column.dtype} values, not numbers.{remedy}"
            ) from None
    return matrix


def _array_to_floats(data: Any, role: str, remedy: str) -> Array:
    try:
        return _checked_array(data, [np.float64, np.float32])
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        for position, column in enumerate(np.asarray(data, dtype=object).reshape(len(data), -1).T):
            try:
                column.astype(float)
            except ValueError:
                raise ValueError(f"{role} column {position}: {error}.{remedy}") from None
        raise


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(1) if n_rows == 1 else np.broadcast_to(1.0, n_rows)
    weights: Array = np.ma.filled(np.ma.asarray(sample_weight, dtype=float), np.nan)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("sample_weight must be finite and not negative.")
    return weights


def table_of(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Unlike ``from_pylist``, with the columns of every row and not just of the first."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def only_row(data: Any, names: tuple[str, ...] | None) -> list[Any] | None:
    """The cells of a frame of one row, in the order of ``names``; None for anything else.

    Going column by column costs a hundred times as much as the row's prediction.
    """
    if (
        names is None
        or isinstance(data, np.ndarray)
        or is_dask(data)
        or getattr(data, "shape", ())[:1] != (1,)
    ):
        return None
    if is_pandas(data) and data.ndim == 2:
        columns, cells = data.columns.tolist(), data.to_numpy(object)[0].tolist()
    elif (frame := as_frame(data)) is not None:
        columns, cells = frame.columns, list(frame.row(0))
    else:
        return None
    if tuple(columns) == names:
        return cells
    by_name = dict(zip(columns, cells, strict=True))
    is_whole = len(by_name) == len(cells) and all(name in by_name for name in names)
    return [by_name[name] for name in names] if is_whole else None
