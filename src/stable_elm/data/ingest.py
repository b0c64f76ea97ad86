"""From what the user passes to a source of checked, encoded rows."""

from collections.abc import Sequence
from operator import is_, itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.fingerprints import position_keys
from stable_elm._numerics.projection import sparse_summary
from stable_elm._numerics.sampling import Sample, smallest
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.batch import Batch, NoRowsError, Survey
from stable_elm.data.cluster import ClusterSource, dask_source, refuse_lone_shuffles
from stable_elm.data.encoding.codes import ColumnCode
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.encoding.notices import (
    Novelty,
    warn_of_novelties,
)
from stable_elm.data.sources import InMemory, Source, Streamed, merge_present
from stable_elm.data.table_rows import TableRows
from stable_elm.data.targets import Labels, RealTargets
from stable_elm.io.columns import arrow_columns, declared_categories, plain_table, plain_targets
from stable_elm.io.frames import (
    as_table,
    column_names,
    in_memory,
    is_dask,
    row_weights,
    select_by_name,
    shape_of,
    take_rows,
    time_unit,
)
from stable_elm.io.sparse import checked_csr, is_sparse, row_blocks

Chunk = tuple[Any, Any, Any]  # X, y and sample_weight, as given
Targets = RealTargets | Labels
Found = tuple[Survey | None, frozenset[Novelty]]
_ENCODER_ROWS = 100_000
_LARGEST, _LEAST_WEIGHT = 1e150, 1e-100  # beyond these, the squares of sums leave float64
_SOURCES = (Streamed, ClusterSource)


def source_of(
    owner: str,
    X: Any,
    y: Any,
    sample_weight: Any,
    is_projected: bool = False,
    is_whole: bool = False,
) -> Source[Chunk]:
    if isinstance(X, _SOURCES):
        return X
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if is_dask(X):
        return dask_source(X, y, sample_weight)
    if is_dask(y) or is_dask(sample_weight):
        refuse_lone_shuffles(X, y, sample_weight)
    chunk = in_memory(X), in_memory(y), in_memory(sample_weight)
    return _sparse_source(chunk, is_projected, is_whole) if is_sparse(X) else InMemory(chunk)


def _sparse_source(chunk: Chunk, is_projected: bool, is_whole: bool) -> Source[Chunk]:
    """Blocks of rows, so that neither their columns nor their units are ever held for all."""
    X, y, sample_weight = checked_csr(chunk[0]), chunk[1], chunk[2]
    y = y if hasattr(y, "__len__") else np.asarray(y)
    if np.ndim(y) == 0 or len(y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but y has shape {np.shape(y)}.")
    blocks, weights = row_blocks(X, is_projected), row_weights(sample_weight, X.shape[0])

    def block(rows: slice) -> Chunk:
        cells = X[rows] if is_projected else X[rows].toarray()
        return cells, getattr(y, "iloc", y)[rows], weights[rows]

    if is_whole or len(blocks) == 1:
        return InMemory(block(slice(None)))
    return Streamed(lambda: ((block(part), part.stop - part.start) for part in blocks), X.shape[0])


def source_summary(source: Source[Chunk]) -> ColumnSummary:
    """Of sparse rows."""

    def summarise(chunk: Chunk, start: int) -> ColumnSummary | None:
        return sparse_summary(chunk[0], chunk[2]) if chunk[2].any() else None

    if (summary := source.fold(summarise, ColumnSummary.merge, "Reading")) is None:
        raise NoRowsError("There are no rows to learn: all weights are zero.")
    return summary


def row_count(X: Any) -> int:
    """Where it is known at no cost, and the rows will pass through this process; else 0."""
    if isinstance(X, Streamed):
        return X.n_rows or 0
    return 0 if is_dask(X) else next(iter(getattr(X, "shape", ())), 0)


def _encoder_sample(table: Any, y: Any, sample_weight: Any, start: int) -> Sample[TableRows]:
    """Only the rows that can be kept are converted."""
    n_rows = shape_of(table)[0]
    keys = position_keys(start, n_rows)
    kept = smallest(keys, _ENCODER_ROWS)
    plain = plain_table(table if len(kept) == n_rows else take_rows(table, kept))
    targets = plain_targets(y, n_rows)
    targets = None if targets is None else targets.take(kept)
    rows = TableRows(plain, keys[kept], row_weights(sample_weight, n_rows)[kept], targets)
    return Sample(rows, _ENCODER_ROWS, len(kept) == n_rows)


class _Description(NamedTuple):
    names: tuple[str, ...] | None
    n_columns: int
    targets: Any
    sample: Sample[TableRows] | None
    time_unit: str | None
    categories: Sequence[str] = ()

    def merge(self, other: Self) -> "_Description":
        sample = self.sample and other.sample and self.sample.merge(other.sample)
        return self._replace(targets=self.targets.merge(other.targets), sample=sample)


def describe(
    owner: str,
    source: Source[Chunk],
    kind: type[Targets],
    encoder: TableEncoder | None,
    has_tokens: bool = False,
) -> tuple[Inputs, Targets]:
    """Find the columns, their encoding and the classes, which are frozen before any learning."""

    def look(chunk: Chunk, start: int) -> _Description:
        X, y, sample_weight = chunk
        if is_sparse(X):
            return _Description(None, X.shape[1], kind.of(y), None, None)
        table = as_table(X)
        layout = column_names(table), shape_of(table)[1], kind.of(y)
        if encoder is None:
            return _Description(*layout, None, time_unit(table))
        sample = _encoder_sample(table, y, sample_weight, start)
        return _Description(*layout, sample, None, declared_categories(table))

    description = source.fold(look, _Description.merge, "Reading")
    if description is None:
        raise ValueError("There are no rows to learn.")
    encoding = None
    if encoder is not None and description.sample is not None:
        rows = description.sample.rows
        encoding = encoder._encoding(
            rows.table, rows.targets, rows.weights, description.categories, has_tokens
        )
    return Inputs(
        owner, description.n_columns, description.names, encoding, description.time_unit
    ), description.targets


def with_new_classes(source: Source[Chunk], targets: Targets) -> Targets:
    if isinstance(targets, RealTargets):
        return targets
    labels = source.fold(lambda chunk, _: targets.extended(chunk[1]), Labels.merge, "Reading")
    return labels or targets


def with_new_levels(source: Source[Chunk], inputs: Inputs) -> Inputs:
    """For an encoding that numbers its levels."""
    if not (inputs.encoding and inputs.is_token.any()):
        return inputs
    codes = inputs.encoding.columns

    def extended(chunk: Chunk, start: int) -> tuple[ColumnCode, ...]:
        table = as_table(select_by_name(in_memory(chunk[0]), inputs.names))
        if is_sparse(table) or shape_of(table)[1] != len(codes):  # the survey will refuse it
            return codes
        if chunk[2] is not None:
            table = take_rows(table, np.flatnonzero(row_weights(chunk[2], shape_of(table)[0])))
        return tuple(map(ColumnCode.with_levels_of, codes, arrow_columns(table)))

    def merged(a: tuple[ColumnCode, ...], b: tuple[ColumnCode, ...]) -> tuple[ColumnCode, ...]:
        return tuple(
            x.with_levels_of(pa.array(y.levels, pa.string())) for x, y in zip(a, b, strict=True)
        )

    found = source.fold(extended, merged, "Reading") or codes
    return inputs if all(map(is_, found, codes)) else inputs.with_codes(found)


def surveyed(
    source: Source[Chunk], inputs: Inputs, targets: Targets, sample_size: int, forgetting: float
) -> Batch:
    """The encoded rows as a batch, with a warning of what the encoding cannot hold."""

    def encode(chunk: Chunk) -> tuple[Rows, frozenset[Novelty]]:
        (_, X, novelties, is_novel), Y = inputs.read(chunk[0]), targets.encode(chunk[1])
        if len(X) != len(Y):
            raise ValueError(
                f"X has {len(X)} rows, but y has {len(Y)}: inconsistent numbers of samples."
            )
        rows = Rows(X, Y, row_weights(chunk[2], len(X)))
        if chunk[2] is None or rows.weights.all():
            return rows, novelties
        is_learned = rows.weights > 0
        return rows[is_learned], novelties if np.any(is_novel & is_learned) else frozenset()

    def look(encoded: tuple[Rows, frozenset[Novelty]], start: int) -> Found:
        with np.errstate(over="ignore", invalid="ignore"):  # extremes are refused below
            return Survey.of(encoded[0], sample_size, forgetting), encoded[1]

    def merge(first: Found, second: Found) -> Found:
        with np.errstate(over="ignore", invalid="ignore"):
            return merge_present(Survey.merge, first[0], second[0]), first[1] | second[1]

    encoded = source.map(encode)
    if isinstance(encoded, InMemory) and len(encoded.chunk[0]) == 1:
        batch, novelties = Batch.of_row(encoded.chunk[0], forgetting), encoded.chunk[1]
    else:
        survey, novelties = encoded.fold(look, merge, "Surveying") or (None, frozenset())
        batch = Batch.of(encoded.map(itemgetter(0)), survey)
    if not _LEAST_WEIGHT < batch.summary.weight < 1 / _LEAST_WEIGHT:
        raise ValueError(f"sample_weight sums to {batch.summary.weight:.3g}. Rescale it.")
    if novelties:
        warn_of_novelties(novelties, is_learning=True)
    return batch


def refuse_extremes(batch: Batch, inputs: Inputs) -> None:
    """Their squares overflow, which a dense solver would find only when it is next read."""
    ends = [*batch.summary.low.tolist(), *batch.summary.high.tolist(), *batch.target_range.flat]
    if max(map(abs, ends)) <= _LARGEST:
        return
    sizes = np.maximum(-batch.summary.low, batch.summary.high)
    for role, size in (("y", np.abs(batch.target_range).max()), ("X", sizes.max())):
        if size > _LARGEST:
            role = f"Column {inputs.columns_of(sizes == size)[0]!r}" if role == "X" else role
            raise ValueError(
                f"{role} holds a value of size {size:.3g}, and the limit is {_LARGEST:g}. Remove "
                "it if it is a code for no data, or else rescale."
            )
