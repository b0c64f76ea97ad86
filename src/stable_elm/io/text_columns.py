"""A frame's columns of text, typed as those of a file are.

pandas leaves dates, percentages and numbers with a stray word as text. The same evidence that types
a file's columns decides here, with one difference: a frame has types of its own. So whole numbers
that it holds as text were made text on purpose, and stay categories.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.io.inference import ColumnEvidence, Styles
from stable_elm.io.layout import Block
from stable_elm.io.spellings import MISSING_VALUE, READINGS, read_booleans, read_dates, without
from stable_elm.io.table_file import ReadOptions, TableError

_OPTIONS = ReadOptions(skips_words=True)
_CLEAR = re.compile(r" (Pass|Correct|Convert|Remove) ")  # where a file's advice starts


class Spelling(NamedTuple):
    """How a column's text is read as numbers or as dates."""

    reading: str  # one of `READINGS`
    words: tuple[str, ...] = ()  # that count as missing, such as "n.d."

    @property
    def is_date(self) -> bool:
        return self.reading in ("ymd", "dmy", "mdy")

    def read(self, text: pa.Array) -> pa.Array:
        """Raises for a cell that is neither missing nor spelt so."""
        cells = without(pc.utf8_trim_whitespace(text), self.words)
        cells = without(cells, MISSING_VALUE, ignore_case=True)
        values = READINGS[self.reading](cells)
        if self.reading == "." and values.null_count > cells.null_count:
            values = pc.coalesce(values, read_booleans(cells).cast(pa.float64()))
        if values.null_count > cells.null_count:
            cell = cells.filter(pc.and_(cells.is_valid(), values.is_null()))[0].as_py()
            raise ValueError(f"{cell!r} is not {'a date' if self.is_date else 'a number'}")
        return values


def _spellings(columns: Mapping[str, pa.Array]) -> dict[str, Spelling]:
    """Of those columns whose text is numbers or dates."""
    texts = {name: column for name, column in columns.items() if column.type == pa.string()}
    evidence = [_evidence(name, column) for name, column in texts.items()]
    styles = Styles.of(evidence, {","}, ())
    found = {column.name: _spelling(column, styles) for column in evidence}
    return {name: spelling for name, spelling in found.items() if spelling}


def _evidence(name: str, text: pa.Array) -> ColumnEvidence:
    evidence, cells = ColumnEvidence(name, None, _OPTIONS), text.fill_null("")
    if pc.any(pc.match_substring_regex(text.drop_null()[:1000], r"\d")).as_py():
        block = Block([cells], np.arange(len(cells)), [pa.nulls(len(cells), pa.string())])
        evidence.add(block.trimmed(), 0, "Row")
    return evidence


def _spelling(column: ColumnEvidence, styles: Styles) -> Spelling | None:
    n_whole = sum(bool(re.fullmatch(r"-?\d+(\.0)?", cell)) for cell in column.examples)
    has_words = column.is_many and (column.n_failed or column.n_blank_words)
    if n_whole == len(column.examples) and not has_words:
        return None
    try:
        reading = column.decide(styles)
    except TableError as error:
        # Sizes such as 28, 30 and 32L are categories. Measurements and dates must not become them.
        is_labels = not column.is_many or 2 * n_whole > len(column.examples)
        if not column.readings or (is_labels and not column.flawless):
            return None
        raise ValueError(
            f"{_CLEAR.split(str(error))[0]} Convert the column to numbers or dates, or pass "
            f"TableEncoder(use=[{column.name!r}]) to take it as categories."
        ) from None
    if reading not in READINGS or reading == "boolean":
        return None
    return Spelling(reading, tuple(sorted(column.failures.get(reading, ()))))


def as_numbers(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Where the decimal mark is unknown, "6,241" could be either of two numbers."""
    if len(unclear := text.filter(pc.match_substring_regex(text, r"^\D*\d{1,3},\d{3}\D*$"))):
        raise ValueError(f"{unclear[0].as_py()!r} can be read two ways")
    return Spelling(".", words).read(text)


def as_dates(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Where the order of day and month is unknown, each cell must have one reading alone."""
    day_first, month_first = read_dates(text, "dmy"), read_dates(text, "mdy")
    if len(unclear := text.filter(pc.not_equal(day_first, month_first))):
        raise ValueError(f"{unclear[0].as_py()!r} can be read two ways")
    either = pc.coalesce(day_first, month_first)
    Spelling("dmy", words).read(text.filter(either.is_null()))  # which names any that is no date
    return either


def typed(table: pa.Table, kept: Collection[str] = ()) -> tuple[pa.Table, dict[str, Spelling]]:
    """With numbers and dates in place of their text, except in the ``kept`` columns."""
    columns = dict(
        zip(table.column_names, (c.combine_chunks() for c in table.columns), strict=True)
    )
    spellings = _spellings({name: c for name, c in columns.items() if name not in kept})
    for name, spelling in spellings.items():
        if spelling.words:
            said = f"Column {name!r} holds numbers, so {listing(spelling.words)} counts as missing."
            warn(said, DataWarning)
        columns[name] = spelling.read(columns[name])
    return pa.table(columns), spellings
