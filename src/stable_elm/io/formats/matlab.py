"""MATLAB .mat files up to version 7."""

import io
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.io

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.io.columns import arrow_columns, plain
from stable_elm.io.table_file import ReadOptions, TableError, TableFile, check_size, in_memory

_TARGET_NAMES = ("y", "t", "target", "targets", "label", "labels", "class", "gnd", "output")
_DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, scipy.io.matlab.MatReadError)


def is_matlab(head: bytes) -> bool:
    if head.startswith(b"MATLAB ") and b"MAT-file" in head[:32]:
        return True
    # Version 4 has no mark: its first variable's type, shape, complexity and length of name.
    starts = (struct.unpack(f"{order}5I", head[:20].ljust(20, b"\xff")) for order in "<>")
    return any(kind < 5000 and imag < 2 and 1 < length < 65 for kind, _, _, imag, length in starts)


def read_matlab(content: bytes, options: ReadOptions) -> TableFile:
    """Variables, or a struct's fields, side by side: X gives columns X1, X2, and so on."""
    if content.startswith(b"MATLAB 7.3"):
        raise TableError("MATLAB's -v7.3 format is not read. Save the file with -v7.")
    variables: dict[str, Array] = {}
    for name, array in _variables(_load(io.BytesIO(content))):
        if array is None or array.size <= 1:
            options.note(f"Left out variable {name!r}, which is no vector or matrix.")
        elif variables.setdefault(name, array) is not array:
            raise TableError(f"Two variables or fields are named {name!r}. Save only one table.")
    if not variables:
        raise TableError(
            "It holds no vector or matrix. MATLAB's table and string objects are not read: use "
            "writetable, or table2struct."
        )
    n_rows, columns, targets = _count_rows(variables), dict[str, pa.Array](), []
    for name, array in variables.items():
        if n_rows not in array.shape:
            options.note(f"Left out variable {name!r}, which does not have {n_rows} rows.")
            continue
        matrix = array if len(array) == n_rows else array.T
        check_size(*matrix.shape)
        width = matrix.shape[1]
        names = [name] if width == 1 else [f"{name}{j + 1}" for j in range(width)]
        if clash := columns.keys() & set(names):
            raise TableError(f"Two variables give a column named {min(clash)!r}.")
        cells = map(plain, arrow_columns(matrix)) if matrix.dtype == object else matrix.T
        columns.update(zip(names, cells, strict=True))
        if _is_target(name, variables):
            targets += names
    return in_memory(pa.table(columns), targets)


def _is_target(name: str, variables: dict[str, Array]) -> bool:
    return name.lower() in _TARGET_NAMES and (name != "t" or len(variables) == 2)  # t may be time


def _count_rows(variables: dict[str, Array]) -> int:
    """The side of the largest variable that all the others share."""
    largest = max(variables.values(), key=np.size)
    # Distinct text, as long as one side, may name the columns instead of labelling the rows.
    needed = {
        name: array
        for name, array in variables.items()
        if array is largest or array.dtype != object or len(set(array.flat)) < array.size
    }
    sides = [n for n in largest.shape if n > 1]
    shared = [n for n in sides if all(n in array.shape for array in needed.values())]
    labelled = [
        n
        for n in shared
        if any(_is_target(name, variables) and a.size == n for name, a in needed.items())
    ]
    if len(needed) == 1 and 1 not in largest.shape:
        return len(largest)
    if labelled or (shared and max(shared) >= len(largest)):
        return max(labelled or shared)
    shapes = listing(f"{name}: {a.shape[0]} × {a.shape[1]}" for name, a in needed.items())
    raise TableError(
        f"The variables do not plainly share their rows: {shapes}. Save only the table's "
        "variables, with the target named y."
    )


def _variables(values: dict[str, Any]) -> Iterator[tuple[str, Array | None]]:
    """Each as a matrix of numbers, or of cells; None if it is neither."""
    for name, value in values.items():
        if name.startswith("__"):  # SciPy's own entries
            continue
        is_plain = type(value) is np.ndarray
        if hasattr(value, "toarray"):
            check_size(math.prod(value.shape), 1)
            value, is_plain = value.toarray(), True
        if is_plain and value.dtype.names:  # one struct holds variables, several hold rows
            fields = {
                f: value[f].item() if value.size == 1 else value[f] for f in value.dtype.names
            }
            yield from _variables(fields)
        elif is_plain and value.dtype.kind == "U":
            yield name, np.char.rstrip(value).astype(object).reshape(-1, 1)
        elif is_plain and value.ndim == 2 and value.dtype.kind in "biuf":
            yield name, value.astype(float, copy=False)
        elif is_plain and value.ndim == 2 and all(map(_is_one_value, value.flat)):
            yield name, np.vectorize(lambda c: c.item() if c.size else None, otypes=[object])(value)
        else:
            yield name, None


def _is_one_value(cell: Any) -> bool:
    return type(cell) is np.ndarray and cell.size <= 1 and cell.dtype.kind in "biufU"


def _load(stream: Any) -> dict[str, Any]:
    try:
        for _, shape, _ in scipy.io.whosmat(stream):
            check_size(math.prod(shape), 1)
        return dict(scipy.io.loadmat(stream))
    except TableError:
        raise
    except _DAMAGE as error:
        raise TableError(f"It is damaged ({error}).") from None
