"""The rows of an Arrow table, keyed by their positions so that they can be sampled."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.io.columns import as_text


@dataclass(frozen=True)
class TableRows:
    table: pa.Table
    keys: Array
    weights: Array
    targets: pa.Table | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, positions: Array) -> Self:
        targets = None if self.targets is None else self.targets.take(positions)
        table = self.table.take(positions)
        return type(self)(table, self.keys[positions], self.weights[positions], targets)

    def joined(self, other: Self) -> Self:
        has_targets = self.targets is not None and other.targets is not None
        return type(self)(
            _stacked(self.table, other.table),
            np.r_[self.keys, other.keys],
            np.r_[self.weights, other.weights],
            _stacked(self.targets, other.targets) if has_targets else None,
        )

    def merged(self) -> Self:
        return self

    def copied(self) -> Self:
        return self


def _stacked(upper: pa.Table, lower: pa.Table) -> pa.Table:
    """Names settle the order. A column whose types have no common one is text in both."""
    tables = [upper, lower.select(upper.column_names)]
    for i, (first, second) in enumerate(zip(*(t.schema for t in tables), strict=True)):
        if first.type != second.type and not _have_a_common_type(first, second):
            tables = [t.set_column(i, first.name, as_text(t[i].combine_chunks())) for t in tables]
    return pa.concat_tables(tables, promote_options="permissive")


def _have_a_common_type(*fields: pa.Field) -> bool:
    try:
        pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")
    except pa.ArrowTypeError:
        return False
    return True
