"""Array types, and the batch of rows that every solver takes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stable_elm._numerics.fingerprints import fingerprints, row_keys
from stable_elm._runtime.values import changed

Array = NDArray[Any]
EPSILON = float(np.finfo(np.float64).eps)
_FEW_CELLS = 10_000


@dataclass(frozen=True)
class Rows:
    """Inputs (n, d), targets (n, t) and positive weights (n,)."""

    X: Array
    Y: Array
    weights: Array
    copies: Array | None = None  # how many given rows were merged into each; None for one
    hashes: Array | None = None  # fingerprints of the rows as given, whatever becomes of Y

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: slice | Array) -> Self:
        arrays = self.X, self.Y, self.weights, self.copies, self.hashes
        if isinstance(index, slice) or not self.X.flags.c_contiguous:
            return type(self)(*(a if a is None else a[index] for a in arrays))  # type: ignore[arg-type]
        at = np.flatnonzero(index) if index.dtype == bool else index  # `take` is the quicker
        return type(self)(*(a if a is None else a.take(at, axis=0) for a in arrays))  # type: ignore[arg-type]

    @property
    def count(self) -> float:
        """The rows of the matrix that these stand for, with whole weights written out."""
        return float(np.maximum(self.weights, 1.0).sum())

    @property
    def n_copies(self) -> Array:
        return np.ones(len(self)) if self.copies is None else self.copies

    @property
    def keys(self) -> Array:
        return row_keys(fingerprints(self.X, self.Y) if self.hashes is None else self.hashes)

    def identified(self) -> Self:
        if self.hashes is not None:
            return self
        return type(self)(self.X, self.Y, self.weights, self.copies, fingerprints(self.X, self.Y))

    def joined(self, *others: Self) -> Self:
        parts = (self, *others)
        hashes = [part.hashes for part in parts if part.hashes is not None]
        return type(self)(
            np.concatenate([part.X for part in parts]),
            np.concatenate([part.Y for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.n_copies for part in parts]),
            np.concatenate(hashes) if len(hashes) == len(parts) else None,
        )

    def faded(self, factor: float | Array) -> Self:
        if isinstance(factor, float) and factor == 1:
            return self
        return type(self)(self.X, self.Y, self.weights * factor, self.copies, self.hashes)

    def with_targets(self, Y: Array) -> Self:
        return type(self)(self.X, Y, self.weights, self.copies, self.hashes)

    def with_classes(self, n_targets: int) -> Self:
        return self.with_targets(pad_columns(self.Y, n_targets))

    def copied(self) -> Self:
        """Rows that a model may keep: later edits to the caller's arrays cannot reach them."""
        X, Y = np.array(self.X, dtype=float), np.array(self.Y, dtype=float)
        return type(self)(X, Y, np.array(self.weights), self.copies, self.hashes)

    def merged(self) -> Self:
        """The first of each set of exact copies, with the weight of them all."""
        order = np.argsort(keys := self.keys)
        is_copy = (ordered := keys[order])[1:] == ordered[:-1]
        if not np.count_nonzero(is_copy):
            return self
        is_new, first_of = np.concatenate([[True], ~is_copy]), np.empty(len(self), int)
        first_of[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        copies = np.bincount(first_of, self.n_copies)
        first = np.flatnonzero(first_of == np.arange(len(self)))
        return changed(
            self[first], weights=np.bincount(first_of, self.weights)[first], copies=copies[first]
        )

    def distinct(self) -> Self:
        """Sorted rows with exact copies merged, so that weights and repeats give equal bits."""
        table, d = np.hstack([self.X, self.Y], dtype=float) + 0.0, self.X.shape[1]
        # As text, these bytes sort as the numbers do, and many times faster than rows of numbers.
        bits = np.ascontiguousarray(table).view(np.int64)
        text = (
            (bits ^ (bits >> 63 | np.int64(-(2**63)))).astype(">i8").view(f"S{8 * table.shape[1]}")
        )
        _, first, group = np.unique(text[:, 0], return_index=True, return_inverse=True)
        totals = (np.bincount(group, array) for array in (self.weights, self.n_copies))
        return type(self)(table[first, :d], table[first, d:], *totals)


def pad_columns(array: Array, width: int) -> Array:
    """Append zeros along the last axis: the past of a class that has just appeared."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])])


def all_finite(array: Array) -> bool:
    if array.size > _FEW_CELLS:  # a sum needs no second array
        with np.errstate(all="ignore"):
            if np.isfinite(array.sum()):
                return True
    return np.count_nonzero(np.isfinite(array)) == array.size


def whole_columns(X: Array) -> Array:
    """Whether each column holds whole numbers alone."""
    return np.asarray((X.round() == X).all(axis=0))


def rounded_to(values: Array, steps: Array | float) -> Array:
    """To the nearest multiple. A step of 0 leaves them as they are."""
    return np.where(steps, np.round(values / np.where(steps, steps, 1)) * steps, values)


def read_only(array: Array) -> Array:
    """For a fitted attribute: a write into it would not reach the model, so it must raise."""
    view = array.view()
    view.flags.writeable = False
    return view


def row_squares(matrix: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", matrix, matrix)
    return squares


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def root_mean_square(values: Array) -> float:
    top = float(np.abs(values).max(initial=0.0))  # squares in units of it cannot overflow
    return top * float(np.sqrt(np.mean((values / top) ** 2))) if top else 0.0


def triangular_root(matrix: Array) -> Array:
    """R with RᵀR = MᵀM, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r")) if len(matrix) > matrix.shape[1] else matrix
