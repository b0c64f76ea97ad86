"""SciPy's sparse matrices: checked, and cut into blocks of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from stable_elm._numerics.arrays import Array, slices
from stable_elm._runtime.checks import RowError

WIDEST_EXPANDED = 2000  # columns; wider rows go through the hidden weights as they are
_BLOCK_CELLS = 2**22
_LARGEST = 1e150


def is_sparse(X: Any) -> bool:
    return type(X) is not np.ndarray and sparse.issparse(X)


def is_wide(X: Any) -> bool:
    return is_sparse(X) and X.shape[-1] > WIDEST_EXPANDED


def checked_csr(X: Any) -> Any:
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        raise ValueError(f"A sparse X must hold rows of real numbers; got {X.shape} of {X.dtype}.")
    X = sparse.csr_array(X, dtype=float)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if len(faults := np.flatnonzero(~(abs(X.data) <= _LARGEST))):
        value, column = X.data[faults[0]], X.indices[faults[0]]
        kind = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:.3g}"
        row = int(np.searchsorted(X.indptr, faults[0], "right")) - 1
        raise RowError(
            f"X contains {kind} in column {column}, first at row ",
            row,
            ". Remove or replace such values.",
        )
    return X


def row_blocks(X: Any, is_projected: bool) -> list[slice]:
    width = min(X.shape[1], WIDEST_EXPANDED) if is_projected else X.shape[1]
    return slices(X.shape[0], max(_BLOCK_CELLS // width, 1))


def in_blocks(
    function: Callable[[Any], tuple[Array, ...]], X: Any, is_projected: bool
) -> tuple[Array, ...]:
    """``function(X)``; for a sparse X, a block of rows at a time."""
    if not is_sparse(X):
        return function(X)
    X = checked_csr(X)
    parts = [function(X[rows]) for rows in row_blocks(X, is_projected)]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
