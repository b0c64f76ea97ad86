"""Dask collections as a source of rows, and lazy prediction on them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import add
from typing import Any, TypeVar

import numpy as np

from stable_elm._numerics.arrays import Array, slices
from stable_elm._runtime.checks import RowError
from stable_elm.data.sources import Source, Streamed, counting_from, merge_present
from stable_elm.io.frames import as_frame, in_memory, is_dask, is_pandas

R = TypeVar("R")
_FAN_IN = 4
_UNORDERED_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")  # as their tasks are named


@dataclass(frozen=True)
class ClusterSource(Source[Any]):
    """Folds run as a tree on the caller's scheduler. Only the summaries travel."""

    chunks: tuple[Any, ...]  # delayed chunks, or streams that a worker can read by itself
    starts: tuple[int, ...]
    steps: tuple[Callable[[Any], Any], ...] = ()

    def map(self, function: Callable[[Any], Any]) -> "ClusterSource":
        return ClusterSource(self.chunks, self.starts, (*self.steps, function))

    def fold(
        self, summarise: Callable[[Any, int], R | None], merge: Callable[[R, R], R], stage: str
    ) -> R | None:
        from dask.delayed import delayed

        job = _sent_once(_Job(self.steps, summarise))
        parts = [
            delayed(_summarise)(job, merge, *pair)
            for pair in zip(self.chunks, self.starts, strict=True)
        ]
        while len(parts) > 1:
            parts = [delayed(merge_present)(merge, *parts[s]) for s in slices(len(parts), _FAN_IN)]
        return parts[0].compute() if parts else None


class _Job:
    """Opaque to Dask, which would otherwise search a model's arrays for collections."""

    def __init__(self, steps: tuple[Callable[[Any], Any], ...], last: Callable[..., Any]) -> None:
        self.steps, self.last = steps, last


def _sent_once(job: _Job) -> Any:
    from dask.delayed import delayed

    return delayed(job, traverse=False)


def _run(job: _Job, chunk: Any, *arguments: Any) -> Any:
    for step in job.steps:
        chunk = step(chunk)
    return job.last(chunk, *arguments)


def _summarise(job: _Job, merge: Callable[[R, R], R], chunk: Any, start: int) -> R | None:
    with counting_from(lambda: start):
        if isinstance(chunk, _Job):
            return Streamed(chunk.last).fold(
                lambda part, at: _run(job, part, start + at), merge, ""
            )
        return _run(job, chunk, start)


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "chunks")  # a frame would answer for a column of that name


def _partitions(data: Any) -> list[Any]:
    if _is_array(data):
        whole_rows = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
        return list(whole_rows.to_delayed().ravel())
    # Optimised one by one, X and y would each get a shuffle and a merging of files of their own.
    return list(data.to_delayed(optimize_graph=False))


def _lengths(data: Any, partitions: list[Any]) -> tuple[int, ...]:
    from dask.base import compute
    from dask.delayed import delayed

    if _is_array(data) and not np.isnan(data.shape[0]):
        return tuple(data.chunks[0])
    return tuple(compute(*map(delayed(len), partitions)))  # type: ignore[no-untyped-call]


def _cut(rows: Any, start: int, stop: int) -> Any:
    return (rows.iloc if is_pandas(rows) else rows)[start:stop]


def _joined(*pieces: Any) -> Any:
    if is_pandas(pieces[0]):
        import pandas

        return pandas.concat(pieces)
    return np.concatenate(pieces)


def _aligned(name: str, data: Any, lengths: tuple[int, ...]) -> list[Any]:
    """``data`` cut where X is cut, with its names and its index kept."""
    from dask.delayed import delayed

    if data is None or np.isscalar(data):
        return [data] * len(lengths)
    if is_dask(data):
        n_rows = _lengths(data, parts := _partitions(data))
    else:
        data = in_memory(data)
        has_names = as_frame(data) is not None or hasattr(data, "name")
        data = data if has_names or np.ma.isMaskedArray(data) else np.asarray(data)
        n_rows = (len(data),)
    if sum(n_rows) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has {sum(n_rows)}.")
    spans = list(pairwise([0, *accumulate(lengths)]))
    if not is_dask(data):
        return [delayed(_cut(data, *span), traverse=False) for span in spans]
    if n_rows == lengths:
        return parts
    starts = [0, *accumulate(n_rows)]

    def pieces(start: int, stop: int) -> Iterator[Any]:
        for i in range(bisect_right(starts, start) - 1, bisect_left(starts, stop)):
            yield delayed(_cut)(parts[i], max(start - starts[i], 0), stop - starts[i])

    return [delayed(_joined)(*pieces(*span)) for span in spans]


def _paired(chunk: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """The chunk, unless its indexes show the same rows in different orders."""
    first, *others = (part.index if is_pandas(part) else None for part in chunk)
    for name, index in zip(("y", "sample_weight"), others, strict=True):
        if first is None or index is None or first.equals(index):
            continue
        if first.sort_values().equals(index.sort_values()):
            raise ValueError(
                f"A partition of X and of {name} hold the same index in different orders, so "
                "their rows would be paired wrongly. Take both from one Dask frame."
            )
    return chunk


def refuse_lone_shuffles(*collections: Any) -> None:
    """Dask's shuffles order the rows of a partition anew in every run."""

    def shuffles(data: Any) -> frozenset[str]:
        graph = _partitions(data)[0].dask if is_dask(data) else ()
        names = (key[0] if isinstance(key, tuple) else key for key in graph)
        return frozenset(name for name in names if str(name).startswith(_UNORDERED_SHUFFLES))

    if len({shuffles(data) for data in collections if not (data is None or np.isscalar(data))}) > 1:
        raise ValueError(
            "X, y and the weights do not share the Dask shuffle that orders one of them, so their "
            "rows could be paired wrongly. Pass columns of one Dask frame, or persist it first."
        )


def dask_source(X: Any, y: Any, sample_weight: Any) -> ClusterSource:
    refuse_lone_shuffles(X, y, sample_weight)
    lengths = _lengths(X, partitions := _partitions(X))
    chunks = zip(
        partitions,
        _aligned("y", y, lengths),
        _aligned("sample_weight", sample_weight, lengths),
        strict=True,
    )
    return _source(list(chunks), lengths).map(_paired)


def computed_together(X: Any, y: Any) -> tuple[Any, Any]:
    """Both in memory, with the rows of Dask collections still paired."""
    if not (is_dask(X) and y is not None):
        return in_memory(X), in_memory(y)
    chunks = dask_source(X, y, None).fold(lambda chunk, _: [chunk], add, "Reading") or []
    return _joined(*(chunk[0] for chunk in chunks)), _joined(*(chunk[1] for chunk in chunks))


def source_of_readers(
    readers: Sequence[Callable[..., Any]], lengths: Sequence[int]
) -> ClusterSource:
    return _source([_sent_once(_Job((), read)) for read in readers], tuple(lengths))


def _source(chunks: list[Any], lengths: tuple[int, ...]) -> ClusterSource:
    starts, kept = [0, *accumulate(lengths)], np.flatnonzero(lengths)
    return ClusterSource(tuple(chunks[i] for i in kept), tuple(starts[i] for i in kept))


def map_lazily(
    function: Callable[[Any], tuple[Array, ...]], X: Any, examples: tuple[Array, ...]
) -> tuple[Any, ...]:
    """Dask arrays of ``function``'s results, which have the columns and types of ``examples``."""
    import dask.array as da
    from dask.delayed import delayed

    nothing = tuple(example[:0] for example in examples)

    def of_partition(part: Any, number: int) -> tuple[Array, ...]:
        try:
            return function(part) if len(part) else nothing
        except RowError as error:
            raise ValueError(f"In partition {number}, counting from 0: {error}") from None

    job = _sent_once(_Job((), of_partition))
    parts = [delayed(_run)(job, part, number) for number, part in enumerate(_partitions(X))]
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(parts)
    return tuple(
        da.concatenate(  # type: ignore[no-untyped-call]
            [
                da.from_delayed(part[i], (n, *empty.shape[1:]), meta=empty)  # type: ignore[no-untyped-call]
                for part, n in zip(parts, lengths, strict=True)
            ]
        )
        for i, empty in enumerate(nothing)
    )
