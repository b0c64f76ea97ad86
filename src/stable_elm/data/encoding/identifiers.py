"""Columns that name the rows and teach nothing about new ones. A model must not hold them.

A counter is an identifier if its name says so, if it shows no effect on the targets, or if it only
mirrors a table that is sorted by class. Otherwise it is an input, as a battery's cycle is.
"""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.data.encoding.association import Association

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid))|.*[a-z]I[Dd]")
_NUMBERING_NAME = re.compile(
    r"(?i)index|idx|key|#|unnamed: 0|n[or]\.?|num|number|"
    r"(row|record|case|sample|serial|obs|entry|patient|subject|customer|order|invoice|"
    r"(std|standard|run)(\W|_)?order|run|exp|experiment)"
    r"(\W|_)?(n[or]\.?|num|number|#)?"
)
_TIME_NAME = re.compile(r"(?i)[a-z]|.*(time|year|month|week|day|hour|minute|second|period|step).*")
_FEWEST_ROWS = 10
_DISTINCT_SHARE = 0.95
_LEAST_SERIAL_NUMBER = 10_000
_FEWEST_NAMES, _MOST_ROWS_PER_NAME = 30, 10
_FEWEST_EXPECTED_TIES = 14  # a measurement then has none about once in a million tables


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _NUMBERING_NAME.fullmatch(name))


def identifiers(table: pa.Table, targets: pa.Table | None, kept: Collection[str] = ()) -> list[str]:
    """Both tables are as `plain_table` gives them. Without targets, fewer can be told."""
    association = None if targets is None else Association(table, targets)
    names = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in kept or len(column) - column.null_count < _FEWEST_ROWS:
            continue
        if column.type == pa.string():
            names += [name] * _holds_names(name, column, association)
        elif column.type == pa.float64() and table.num_columns > 1:
            names += [name] * _numbers_the_rows(name, column.to_numpy(), association)
    return names


def _holds_names(name: str, column: pa.ChunkedArray, association: Association | None) -> bool:
    """Text that hardly repeats; or many levels, with few rows each, that show no effect."""
    n_rows, n_levels = len(column) - column.null_count, len(column.drop_null().unique())
    if n_levels >= _DISTINCT_SHARE * n_rows:
        return True
    are_many = n_levels >= max(_FEWEST_NAMES, n_rows / _MOST_ROWS_PER_NAME)
    return bool(are_many and association and not association.is_shown_by(name))


def _numbers_the_rows(name: str, values: Array, association: Association | None) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_ROWS or not (np.isfinite(values) & (values == values.round())).all():
        return False
    n_distinct = len(np.unique(values))
    if n_distinct < _DISTINCT_SHARE * len(values):
        return False
    is_dealt_out = _avoids_ties(len(values), n_distinct, np.ptp(values) + 1)
    if _ID_NAME.fullmatch(name):
        return bool(is_dealt_out or np.median(values) >= _LEAST_SERIAL_NUMBER)
    if not is_dealt_out or _NUMBERING_NAME.fullmatch(name):
        return is_dealt_out
    # Under any other name a count from the first row may be a cycle, which its effect shows.
    steps = np.diff(values)
    is_counter = (steps > 0).all() and 0 <= values[0] <= max(1, 5 * (steps.mean() - 1))
    if not is_counter or _TIME_NAME.fullmatch(name):
        return False
    return bool(association and (association.is_sorted or not association.is_shown_by(name)))


def _avoids_ties(n: int, n_distinct: int, n_possible: float) -> bool:
    """Measurements coincide by chance, as birthdays do. Numbers that were dealt out do not."""
    n_expected = n + n_possible * np.expm1(-n / n_possible)
    is_surprising = n_expected > _FEWEST_EXPECTED_TIES and n - n_distinct < n_expected / 4
    return bool(is_surprising or n_distinct >= 0.9 * n_possible)
