"""A file's inputs and targets, in memory or as a stream."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.fingerprints import position_keys
from stable_elm._numerics.sampling import Sample, smallest
from stable_elm._runtime.checks import listing
from stable_elm._runtime.progress import advancing
from stable_elm.data.table_rows import TableRows
from stable_elm.io.columns import as_text
from stable_elm.io.reading import gather
from stable_elm.io.table_file import Piece, ReadOptions, TableError

TableChunk = tuple[pa.Table, pa.Table, Array | None]
_SAMPLE_ROWS = 25_000


@dataclass(frozen=True)
class LabelledTable:
    """Rows that have their targets."""

    pieces: list[Piece]
    lengths: list[int]
    sample: pa.Table  # all the rows, unless the file is large
    inputs: list[str]
    targets: dict[str, pa.DataType | None]  # each with its type, or its classes in order
    weight: str | None = None  # the column of the rows' weights
    as_given: tuple[str, ...] = ()  # inputs that the user asked for, whatever they look like
    n_skipped: int = 0

    @classmethod
    def survey(
        cls, pieces: list[Piece], targets: list[str], is_large: bool, options: ReadOptions
    ) -> Self:
        lengths, n_skipped = [0] * len(pieces), 0
        needs_all = is_large or options.require_targets or not options.keeps_unmeasured

        def labelled_tables() -> Iterator[pa.Table]:
            nonlocal n_skipped
            for number, piece in enumerate(pieces):
                for whole in piece():
                    yield (table := _labelled(whole, targets, needs_all))
                    lengths[number] += len(table)
                    n_skipped += len(whole) - len(table)
                    advance(len(whole))

        with advancing("Reading", None) as advance:
            tables = (
                [sampled_rows(labelled_tables(), _SAMPLE_ROWS)]
                if is_large
                else list(labelled_tables())
            )
        if n_skipped and not sum(lengths):
            if len(targets) > 1:
                raise TableError(
                    f"No row has all of {listing(targets)}. If they were measured on different "
                    "rows, fit them one at a time."
                )
            raise TableError(
                f"No row has a value for {targets[0]!r}. Choose another with --target."
            )
        if n_skipped and options.require_targets:
            raise TableError(f"{n_skipped:,} rows have no value for {listing(targets)}.")
        if n_skipped:
            what = "that lack a target" if needs_all and targets[1:] else "with no target"
            options.note(f"Skipped {n_skipped:,} rows {what} (--require-targets refuses them).")
        rows = gather([lambda: (table for table in tables if table is not None)])
        return cls(
            pieces,
            lengths,
            rows,
            [n for n in rows.column_names if n not in targets],
            dict.fromkeys(targets),
            n_skipped=n_skipped,
        )

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.n_rows

    def in_hand(self, most: int | None = None) -> tuple[pa.Table, pa.Table]:
        """Inputs and targets of the rows in memory."""
        return inputs_and_targets(self.subsample(most).sample, self.inputs, self.targets)

    def subsample(self, most: int | None) -> Self:
        if most is None or len(self.sample) <= most:
            return self
        rows = smallest(position_keys(0, len(self.sample)), most)
        return replace(self, sample=self.sample.take(rows))

    def complete(self) -> Self:
        """With those of the rows in memory that have every target."""
        return replace(self, sample=_labelled(self.sample, list(self.targets)))

    def unlabelled(self) -> pa.Table:
        """The inputs of the rows that have no target."""
        rows = gather(self.pieces)
        return rows.filter(_lacks(rows, list(self.targets), False)).select(self.inputs)

    def whole(self) -> Self:
        """With every row in memory."""
        if self.is_whole:
            return self
        return replace(self, sample=_labelled(gather(self.pieces), list(self.targets)))

    @property
    def weights(self) -> Array | None:
        """Of the rows in memory."""
        return _weights(self.sample, self.weight)

    def complete_column(self, name: str, flag: str) -> pa.ChunkedArray:
        column = self.sample[name]
        if n_missing := pc.sum(column.is_null(nan_is_null=True)).as_py():
            raise TableError(f"{flag} {name!r} is missing in {n_missing:,} rows; each needs one.")
        return column

    def readers(self) -> list[partial[Iterator[tuple[TableChunk, int]]]]:
        """Per piece, a function that yields its (X, y, weights) chunks with their lengths."""
        return [
            partial(_chunks, piece, self.inputs, self.targets, self.weight) for piece in self.pieces
        ]


def sampled_rows(tables: Iterable[pa.Table], size: int) -> pa.Table | None:
    """A uniform sample, in the rows' order; None if there are no rows."""
    sample: Sample[TableRows] | None = None
    start = 0
    for table in filter(len, tables):
        sampled = Sample.of(
            TableRows(table, position_keys(start, len(table)), np.ones(len(table))), size
        )
        sample, start = sample.merge(sampled) if sample else sampled, start + len(table)
    return sample.rows.table if sample else None


def _lacks(table: pa.Table, targets: list[str], needs_all: bool) -> pa.ChunkedArray:
    blanks = (table[name].is_null(nan_is_null=True) for name in targets)
    return reduce(pc.or_ if needs_all else pc.and_, blanks)


def _labelled(table: pa.Table, targets: list[str], needs_all: bool = True) -> pa.Table:
    is_missing = _lacks(table, targets, needs_all)
    return table.filter(pc.invert(is_missing)) if pc.any(is_missing).as_py() else table


def inputs_and_targets(
    table: pa.Table, inputs: list[str], targets: Mapping[str, pa.DataType | None]
) -> tuple[pa.Table, pa.Table]:
    def typed(name: str) -> pa.Array:
        column, kind = table[name].combine_chunks(), targets[name]
        if isinstance(kind, pa.Array):
            return _in_order(name, inputs_and_targets(table, [], {name: kind.type})[1][name], kind)
        try:
            return (
                as_text(column)
                if kind == pa.string()
                else column.cast(kind or column.type, safe=kind != pa.float64())
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise TableError(f"Target {name!r} must hold {kind} values: {error}.") from None

    return table.select(inputs), pa.table({name: typed(name) for name in targets})


def _in_order(name: str, labels: pa.ChunkedArray, classes: pa.Array) -> pa.Array:
    ranks = pc.index_in(labels, classes).combine_chunks()
    if ranks.null_count:
        others = listing(labels.filter(ranks.is_null()).unique().to_pylist())
        raise TableError(f"Target {name!r} holds {others}, which --order lacks.")
    return pa.DictionaryArray.from_arrays(ranks, classes, ordered=True)


def _weights(table: pa.Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights: Array = table[name].cast(pa.float64(), safe=False).to_numpy()
    if len(faults := weights[~(weights >= 0) | np.isinf(weights)]):
        fault = "a missing cell" if np.isnan(faults[0]) else f"{faults[0]:g}"
        raise TableError(f"--weight {name!r} holds {fault}; weights are finite and not negative.")
    return weights


def _chunks(
    piece: Piece, inputs: list[str], targets: Mapping[str, pa.DataType | None], weight: str | None
) -> Iterator[tuple[TableChunk, int]]:
    for whole in piece():
        if len(table := _labelled(whole, list(targets))):
            yield (*inputs_and_targets(table, inputs, targets), _weights(table, weight)), len(table)
