"""Parquet: a file, or a folder of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from stable_elm.io.streams import Bytes, arrow_reader
from stable_elm.io.table_file import (
    INDEX,
    STREAM_ABOVE_BYTES,
    Piece,
    TableError,
    TableFile,
    check_size,
    select_typed,
)

_BATCH_CELLS = 2**20
_LEAST_BATCH_ROWS = 1024
_MOST_PIECES_PER_FILE = 256  # each carries the file's metadata, which grows with its row groups
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def _open(content: Bytes, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    if isinstance(content.origin, Path) and not content.is_gzip:
        return pq.ParquetFile(
            content.origin, metadata=metadata, buffer_size=2**20, pre_buffer=False
        )
    return pq.ParquetFile(arrow_reader(content.head(-1)), metadata=metadata)


@dataclass(frozen=True)
class _RowGroups:
    """Consecutive row groups of one file, with the keys that its folders give."""

    content: Bytes
    metadata: pq.FileMetaData
    groups: range
    keys: dict[str, str | None]
    kinds: Mapping[str, str | None]

    def __call__(self) -> Iterator[pa.Table]:
        with _open(self.content, self.metadata) as file:
            in_file = set(file.schema_arrow.names)
            stored = [name for name in self.kinds if name in in_file]
            size = max(_BATCH_CELLS // len(self.kinds), _LEAST_BATCH_ROWS)
            for batch in file.iter_batches(size, list(self.groups), stored, use_threads=False):
                table = pa.Table.from_batches([batch])
                for key in self.kinds.keys() - in_file:
                    value = pa.scalar(self.keys[key], pa.string())
                    table = table.append_column(key, pa.repeat(value, len(table)))
                yield select_typed(table, self.kinds)


def _runs(metadata: pq.FileMetaData) -> Iterator[range]:
    """Small row groups are read together."""
    least = max(
        _BATCH_CELLS / max(metadata.num_columns, 1), metadata.num_rows / _MOST_PIECES_PER_FILE
    )
    start, n_rows = 0, 0
    for group in range(metadata.num_row_groups):
        n_rows += metadata.row_group(group).num_rows
        if n_rows >= least or group + 1 == metadata.num_row_groups:
            yield range(start, group + 1)
            start, n_rows = group + 1, 0


def hive_keys(path: Path) -> dict[str, str | None]:
    """The values of the key=value folders above a file, as text."""
    import pyarrow.dataset as ds

    names = [unquote(part.partition("=")[0]) for part in path.parts[:-1] if "=" in part]
    folders = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = ds.get_partition_keys(folders.parse(f"/{path.parent.as_posix()}/"))
    return {name: keys[name] for name in names}


def read_parquet(files: list[tuple[Bytes, Path]]) -> TableFile:
    """Each file comes with its path in the folder."""
    parts, names, index, n_rows = [], list[str](), [], 0
    for content, path in files:
        keys = hive_keys(path)
        with _open(content) as file:
            schema, metadata = file.schema_arrow, file.metadata
        stored = schema.names
        if len(set(stored)) < len(stored):
            raise TableError("Two columns have the same name.")
        # pandas stores its index last, where it would be taken for the target.
        index = [n for n in (schema.pandas_metadata or {}).get("index_columns", []) if n in stored]
        all_names = [
            n for n in dict.fromkeys([*keys, *index, *stored]) if not n.startswith(_UNNAMED_INDEX)
        ]
        names = names or all_names
        if differing := set(all_names) ^ set(names):
            raise TableError(f"{path}: column {min(differing)!r} is not in every file.")
        n_rows += metadata.num_rows
        parts += [(content, metadata, groups, keys) for groups in _runs(metadata)]
    check_size(0, len(names))

    def select(kinds: Mapping[str, str | None]) -> list[Piece]:
        return [_RowGroups(*part, kinds) for part in parts]

    return TableFile(
        names,
        select,
        is_large=8 * n_rows * len(names) > STREAM_ABOVE_BYTES,
        left_out={name: INDEX for name in index if name in names},
    )
