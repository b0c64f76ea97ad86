"""LIBSVM's sparse text format."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from stable_elm._numerics.arrays import Array, slices
from stable_elm.io.sparse import WIDEST_EXPANDED
from stable_elm.io.table_file import (
    MOST_COLUMNS,
    Piece,
    ReadOptions,
    TableError,
    TableFile,
    check_size,
    in_memory,
    select_typed,
)

_ROW = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?(,\d+)*(\s+(\d+|qid):[-+.\w]+)*\s*(#.*)?")
_MOST_UNUSED_INPUTS = 1000
MOST_SPARSE_COLUMNS = 10_000_000
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS, _MOST_CELLS_HELD = 2**22, 256, 2**25


def is_libsvm(head: str) -> bool:
    lines = [line.strip() for line in head.splitlines()[:20]]
    rows = [line for line in lines if line and not line.startswith("#")]
    first_with_inputs = next((row for row in rows if ":" in row), None)
    return first_with_inputs is not None and all(map(_ROW.fullmatch, (rows[0], first_with_inputs)))


def read_libsvm(text: str, options: ReadOptions) -> TableFile:
    """Columns are named by the file's own indices, whether these start at 0 or at 1."""
    from sklearn.datasets import load_svmlight_file

    if re.search(r"^\s*\d+,\d", text, re.MULTILINE):
        raise TableError("It is LIBSVM with several labels to a row, which is not read.")
    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise TableError(f"It is not valid LIBSVM: {error}.") from None
    X = csr_array(X)
    if options.keeps_sparse and X.shape[1] > MOST_COLUMNS:  # too many to name
        if X.shape[1] > MOST_SPARSE_COLUMNS:
            raise TableError(
                f"It has {X.shape[1]:,} columns; the limit is {MOST_SPARSE_COLUMNS:,}."
            )
        return replace(in_memory(pa.table({"label": y}), ["label"], sparse=True), matrix=X)
    return replace(_as_columns(X, y), matrix=X)


def _as_columns(X: Any, y: Array) -> TableFile:
    """Only the wanted columns are filled in, a block of rows at a time."""
    used = set(np.unique(X.indices).tolist())
    indices = range(0 if 0 in used else 1, X.shape[1])
    check_size(0, len(indices))
    index_of = {f"feature{j}": j for j in indices}

    def select(kinds: Mapping[str, str | None]) -> list[Piece]:
        filled = [name for name in kinds if index_of.get(name) in used]
        chosen = X[:, [index_of[name] for name in filled]]
        if len(filled) > WIDEST_EXPANDED:
            check_size(len(y), len(filled))

        def read() -> Iterator[pa.Table]:
            for rows in slices(len(y), max(_BLOCK_CELLS // max(len(used), 1), _FEWEST_BLOCK_ROWS)):
                zeros = pa.array(np.zeros(len(y[rows])))  # one array serves every unused column
                columns = dict.fromkeys(kinds, zeros) | {"label": pa.array(y[rows])}
                columns.update(zip(filled, map(pa.array, chosen[rows].toarray("F").T), strict=True))
                yield select_typed(pa.table(columns), kinds)

        return [read]

    unused = [name for name, j in index_of.items() if j not in used]
    return TableFile(
        ["label", *index_of],
        select,
        is_large=len(y) * len(used) > _MOST_CELLS_HELD,
        declared_targets=["label"],
        omits_zero_columns=True,
        left_out=dict.fromkeys(unused if len(unused) > _MOST_UNUSED_INPUTS else (), "always zero"),
    )
