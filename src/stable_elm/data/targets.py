"""Targets as a matrix for the read-out, and predictions back in the user's form."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.data.encoding.levels import by_plain_key, plain_key
from stable_elm.data.encoding.spellings import slips
from stable_elm.data.roles import MOST_CLASSES
from stable_elm.io.columns import arrow_columns, level_name
from stable_elm.io.frames import (
    as_frame,
    column_names,
    finite_matrix,
    in_memory,
    select_by_name,
    time_unit,
)

RARE_SHARE = 0.4  # of the rows, below which the lesser of two classes is the one of interest


def _layout(y: Any) -> tuple[tuple[str, ...] | None, bool]:
    """The targets' names, and whether y is a single flat column."""
    if (names := column_names(y)) is not None:
        return names, False
    name = getattr(y, "name", None)
    return ((name,) if isinstance(name, str) and name else None), np.asarray(y).ndim == 1


def _check_width(n_given: int, expected: int) -> None:
    if n_given != expected:
        raise ValueError(f"y has {n_given} columns, but the model was fitted with {expected}.")


@dataclass(frozen=True)
class RealTargets:
    names: tuple[str, ...] | None
    is_flat: bool
    width: int
    time_unit: str | None = None  # in which dates or durations are predicted

    @classmethod
    def of(cls, y: Any) -> Self:
        names, is_flat = _layout(y)
        width = len(names) if names else (*np.asarray(y).shape, 1)[1]
        return cls(names, is_flat, width, time_unit(y))

    def merge(self, other: Self) -> Self:
        return self

    @property
    def order(self) -> list[int]:
        return list(range(self.width))

    def encode(self, y: Any, has_gaps: bool = False) -> Array:
        y = select_by_name(y, self.names, "y")
        if as_frame(y) is None:
            y = np.asanyarray(y)
            y = y[:, None] if y.ndim == 1 else y
        matrix = finite_matrix(y, "y", unit=self.time_unit, has_gaps=has_gaps)
        _check_width(matrix.shape[1], self.width)
        return matrix

    def shaped(self, values: Array) -> Array:
        return values[:, 0] if self.is_flat else values


@dataclass(frozen=True)
class Labels:
    """Sorted classes per output. One-hot columns are in order of arrival, so they can grow."""

    names: tuple[str, ...] | None
    classes: tuple[Array, ...]
    columns: tuple[tuple[int, ...], ...]  # per output, the one-hot column of each class
    ranking: tuple[str, ...] = ()  # the labels from the lowest, if the one output has an order

    @classmethod
    def of(cls, y: Any) -> Self:
        labels = _label_columns(y)
        none = tuple(column[:0] for column in labels), ((),) * len(labels)
        empty = cls(_layout(y)[0], *none, ranking_of(y) if len(labels) == 1 else ())
        return empty.with_classes([np.unique(column) for column in labels])

    @property
    def width(self) -> int:
        return sum(map(len, self.classes))

    @property
    def order(self) -> list[int]:
        """The one-hot columns in the order of the sorted classes."""
        return [column for columns in self.columns for column in columns]

    @property
    def ranks(self) -> Array:
        """Of each one-hot column, in the `ranking`."""
        names = list(map(level_name, self.classes[0].tolist()))
        if unknown := [name for name in names if name not in self.ranking]:
            raise ValueError(
                f"The order of the classes, {listing(self.ranking)}, lacks {listing(unknown)}."
            )
        return np.array(list(map(self.ranking.index, names)), float)[np.argsort(self.columns[0])]

    def merge(self, other: Self) -> Self:
        return self.with_classes(list(other.classes))

    def extended(self, y: Any) -> Self:
        return self.with_classes(self._columns_of(y))

    def _columns_of(self, y: Any) -> list[Array]:
        columns = _label_columns(select_by_name(y, self.names, "y"))
        _check_width(len(columns), len(self.classes))
        return list(map(respelled, columns, self.classes))

    def with_classes(self, seen_now: list[Array]) -> Self:
        _check_width(len(seen_now), len(self.classes))
        classes, columns, width = [], [], self.width
        for known, positions, labels in zip(self.classes, self.columns, seen_now, strict=True):
            if (known.dtype.kind in "OU") != (labels.dtype.kind in "OU"):
                raise ValueError(
                    f"y mixes text and numbers: the classes are {listing(known.tolist())}, but "
                    f"it has {listing(np.unique(labels).tolist())}."
                )
            new = np.setdiff1d(labels, known)
            merged = np.concatenate([known, new]) if len(new) else known
            order = np.argsort(merged)
            classes.append(merged[order])
            columns.append(
                tuple(np.r_[positions, width : width + len(new)][order].astype(int).tolist())
            )
            width += len(new)
            if len(new) and len(merged) > MOST_CLASSES:
                raise ValueError(
                    f"y has {len(merged):,} different labels, and the limit is {MOST_CLASSES:,} "
                    "classes. Check that it is the target."
                )
        return replace(self, classes=tuple(classes), columns=tuple(columns))

    def encode(self, y: Any) -> Array:
        labels = self._columns_of(y)
        one_hot = np.zeros((len(labels[0]), self.width), dtype=np.uint8)
        for classes, columns, column in zip(self.classes, self.columns, labels, strict=True):
            one_hot[np.arange(len(column)), np.take(columns, np.searchsorted(classes, column))] = 1
        return one_hot

    def read(self, y: Any) -> list[Array]:
        """Each output's labels as objects, with None where one is missing."""
        y = select_by_name(y, self.names, "y")
        table = y if as_frame(y) is not None else np.asarray(y, object).reshape(len(y), -1)
        columns = arrow_columns(table)
        present = [column.filter(pc.invert(column.is_null(nan_is_null=True))) for column in columns]
        if all(map(len, present)):  # which refuses text for numbers, and a wrong width
            self.with_classes([target.to_numpy(zero_copy_only=False) for target in present])
        cells = (np.array(column.to_pylist(), object) for column in columns)
        labels = (np.where(cell != cell, np.array(None), cell) for cell in cells)
        return list(map(respelled, labels, self.classes))

    def decode(self, votes: Iterable[Array]) -> Array:
        """From a matrix for each output, with a column for each of its classes."""
        pairs = zip(self.classes, votes, strict=True)
        best = [classes[labels.argmax(axis=1)] for classes, labels in pairs]
        if len(best) == 1:
            return best[0]
        is_mixed = len({column.dtype.kind for column in best}) > 1
        return np.column_stack([column.astype(object) if is_mixed else column for column in best])


def respelled(labels: Array, classes: Array) -> Array:
    """A new plain word that differs from just one class, and only in case or spaces, is that."""
    if not (labels.dtype.kind in "OU" and classes.dtype.kind in "OU"):
        return labels
    cells, known = labels.tolist(), classes.tolist()
    new = [label for label in set(cells).difference(known) if isinstance(label, str)]
    positions = by_plain_key(known) if new else {}
    meant = {label: known[at] for label in new if (at := positions.get(plain_key(label), -1)) >= 0}
    return np.array([meant.get(cell, cell) for cell in cells], object) if meant else labels


def ranking_of(y: Any) -> tuple[str, ...]:
    """Of an ordered Categorical, a Polars Enum or an ordered Arrow dictionary."""
    if getattr(y, "ordered", False):  # pandas' own, outside a series
        return tuple(map(level_name, y.categories.tolist()))
    y = pa.chunked_array([y]) if isinstance(y, pa.Array) else y
    frame = as_frame(y)
    series = (
        nw.from_native(y, series_only=True, pass_through=True) if frame is None else frame[:, 0]
    )
    if not (isinstance(series, nw.Series) and nw.is_ordered_categorical(series)):
        return ()
    return tuple(map(level_name, series.cat.get_categories().to_list()))


def _label_columns(y: Any) -> list[Array]:
    if (frame := as_frame(y)) is not None:
        return [_checked_labels(column.to_numpy()) for column in frame.iter_columns()]
    if np.ma.is_masked(y):
        raise ValueError("y contains masked labels. Leave those rows out.")
    array = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"y must hold one label, or one row of labels, per row; got shape {array.shape}."
        )
    return [_checked_labels(column) for column in array.reshape(len(array), -1).T]


def _checked_labels(labels: Array) -> Array:
    if labels.dtype.kind == "S":
        return labels.astype(str)
    if labels.dtype.kind == "T":  # NumPy's text of any length, which may hold a missing value
        labels = labels.astype(object)
    if labels.dtype.kind == "O":
        cells = labels.tolist()
        kinds = set(map(type, cells))
        if all(issubclass(kind, str) for kind in kinds):
            return labels
        labels = np.array(cells)
        if labels.dtype.kind not in "biuf":
            odd = next(
                cell
                for cell in cells
                if not isinstance(cell, type(cells[0])) or cell is None or len(kinds) == 1
            )
            raise ValueError(
                f"y contains {odd!r}. Labels must be all text or all numbers, with none missing."
            )
    if labels.dtype.kind in "Mm":
        finite_matrix(labels[:, None], "y")
    if labels.dtype.kind in "fc":
        finite_matrix(labels[:, None], "y")
        if (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: y is continuous. Use a regressor, or turn y into classes."
            )
    return labels


def target_columns(y: Any) -> dict[str, Array]:
    y = in_memory(y)
    if (frame := as_frame(y)) is not None:
        return {str(column.name): column.to_numpy() for column in frame.iter_columns()}
    array = np.asarray(y)
    if array.ndim == 1:
        return {str(getattr(y, "name", None) or "y"): array}
    return {f"y{j}": column for j, column in enumerate(array.T)}


def without_slips(labels: Array) -> Array:
    """With a rare spelling of a plain word, such as one "YES" among "yes", put right."""
    if labels.dtype.kind not in "OU" or not all(isinstance(x, str) for x in set(labels.tolist())):
        return labels
    usual = slips(Counter(cells := labels.tolist()))
    return np.array([usual.get(cell, cell) for cell in cells], labels.dtype) if usual else labels
