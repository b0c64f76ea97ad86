"""Handing a labelled file to an estimator: in memory, as a stream, or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from stable_elm._runtime.checks import missing_extra
from stable_elm.data.cluster import source_of_readers
from stable_elm.data.labelled_table import LabelledTable
from stable_elm.data.sources import Streamed


@contextmanager
def training_data(table: LabelledTable, scheduler: str | None) -> Iterator[tuple[Any, Any, Any]]:
    """Yield X, y and the weights. A stream or a cluster's source carries all three."""
    readers = table.readers()
    if scheduler is not None:
        if find_spec("distributed") is None:
            raise missing_extra("--scheduler", "dask")
        from distributed import Client

        with Client(scheduler):  # type: ignore[no-untyped-call]
            yield source_of_readers(readers, table.lengths), None, None
    elif table.is_whole:
        yield *table.in_hand(), table.weights
    else:
        yield (
            Streamed(lambda: (chunk for read in readers for chunk in read()), table.n_rows),
            None,
            None,
        )
