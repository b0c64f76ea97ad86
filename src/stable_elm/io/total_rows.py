"""Rows that sum up the others, which are no data.

Such a row must show it twice. Its label says so, or it has no valid label: a word or a blank stands
where the others have a number, a date or one of a few names. And it holds the sums of the rows
above, or at the end of the table another of their statistics. A row with a date or a name like the
others' is data, whatever its numbers are.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm.io.layout import Block, Layout
from stable_elm.io.spellings import MISSING_VALUE, is_value, read_numbers

_TOTAL = re.compile(
    r"(?i)(.* )?((sub-?)?tota+l(s|e|es|en|t)?|sum(s|a|me|ma)?|somme|(ins)?gesamt|all|overall"
    r"|mean|average|avg|итого|всего|合計|合计|总计|합계)( .*)?:?"
)
_MOST_COLUMNS = 8
_ROWS_AT_ONCE = 2048
_CLOSING_ROWS = 8
_ROUNDING = 0.005  # of a sum of values that were themselves rounded
_BEYOND_DOUBLING = 2.2  # each term of 1, 2, 4, 8 is about the sum of those before it
_FEW_ROWS, _BEYOND_COUNTING = 5, 1.55  # and 3 is the sum of 1 and 2
_CHANCE, _CHANCE_IF_MARKED = 1e-4, 0.1


@dataclass(frozen=True)
class _Totals:
    """Per column, over the rows of data so far."""

    count: Array
    sum: Array
    squares: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(
            np.sum(~np.isnan(values), axis=0),
            np.nansum(values, axis=0),
            np.nansum(values**2, axis=0),
            np.fmin.reduce(values, axis=0, initial=np.inf),
            np.fmax.reduce(values, axis=0, initial=-np.inf),
        )

    def after(self, values: Array) -> Self:
        new = self.of(values)
        return type(self)(
            self.count + new.count,
            self.sum + new.sum,
            self.squares + new.squares,
            np.minimum(self.low, new.low),
            np.maximum(self.high, new.high),
        )

    @property
    def largest(self) -> Array:
        return np.maximum(np.maximum(-self.low, self.high), 0)

    def sum_chances(self, values: Array) -> tuple[Array, Array]:
        """For consecutive rows: the chance of lying so near the sums of the rows above.

        The first is for a row that nothing marks, the second for one that a label does.
        """
        filled = np.nan_to_num(values)
        sums = self.sum + np.cumsum(filled, axis=0) - filled
        largest = np.maximum.accumulate(np.vstack([self.largest, np.abs(filled[:-1])]))
        is_early = self.count + np.arange(len(values))[:, None] < _FEW_ROWS
        chances = _chances(values, sums, largest, np.where(is_early, _BEYOND_COUNTING, 1))
        return _joint(_chances(values, sums, largest, _BEYOND_DOUBLING), values), _joint(
            chances, values
        )

    def statistic_chance(self, row: Array, tolerances: Array) -> float:
        """The chance of lying so near the means, or another statistic."""
        mean = self.sum / self.count
        deviation = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        unbiased = deviation * np.sqrt(self.count / (self.count - 1))
        statistics = [mean, self.low, self.high, deviation, unbiased]
        chances = np.where(np.abs(row - statistics) <= tolerances, tolerances / deviation, 1)
        is_all = ((chances < 1) | np.isnan(row)).all(axis=1)
        return float(chances.prod(axis=1)[is_all].min(initial=1))


def _chances(values: Array, sums: Array, largest: Array, margin: float | Array) -> Array:
    size, misses = np.abs(values), np.abs(values - sums)
    is_sum = (misses <= _ROUNDING * size) & (size > margin * largest)
    precision = np.maximum(2 * misses, np.where(values == values.round(), 1, 0.01))
    return np.where(is_sum, np.minimum(precision / size, 1) * (largest / size) ** 2, 1)


def _joint(chances: Array, values: Array) -> Array:
    """A row of totals may hold a year or a ratio too, but at least half of it is sums."""
    n_sums, n_values = np.sum(chances < 1, axis=1), np.sum(~np.isnan(values), axis=1)
    return np.where(2 * n_sums >= n_values, chances.prod(axis=1), 1)


class TotalRows:
    """Looks through one grid's blocks, in order."""

    def __init__(self, layout: Layout, missing: Sequence[str]) -> None:
        self._missing = {*MISSING_VALUE, *map(str.lower, missing)}
        chosen = np.linspace(0, len(layout.value_columns) - 1, _MOST_COLUMNS, dtype=int)
        self._columns = sorted({layout.value_columns[i] for i in chosen if layout.value_columns})
        self._labels = [j for j in range(min(layout.width, 3)) if j not in layout.value_columns]
        self._decimal: str | None = None
        self._whole = self._section = self._none = _Totals.of(np.empty((0, len(self._columns))))
        self._first: tuple[int, Array, bool | None] | None = None

    def lines_in(self, block: Block, is_last: bool) -> list[int]:
        if not self._columns:
            return []
        values = self.values(block)
        with np.errstate(all="ignore"):
            if self._first is None:
                self._first = int(block.lines[0]), values[:1], self._is_marked(block, values, 0)
            lines = [int(block.lines[row]) for row in self._rows(block, values, is_last)]
            return lines + (self._opening_total() if is_last else [])

    def values(self, block: Block) -> Array:
        def read(decimal: str) -> Array:
            columns = (read_numbers(block.exact(j), decimal) for j in self._columns)
            return np.column_stack([column.to_numpy(zero_copy_only=False) for column in columns])

        if self._decimal is None:
            readings = {".": read(".")}
            if np.isnan(readings["."]).any():
                readings[","] = read(",")
            self._decimal = min(readings, key=lambda mark: np.isnan(readings[mark]).sum())
            return readings[self._decimal]
        return read(self._decimal)

    def _rows(self, block: Block, values: Array, is_last: bool) -> Iterator[int]:
        start, closing = 0, len(values) - _CLOSING_ROWS * is_last
        while start < len(values):
            stop = min(start + _ROWS_AT_ONCE, closing) if start < closing else start + 1
            part = values[start:stop]
            plain, marked = np.minimum(
                self._section.sum_chances(part), self._whole.sum_chances(part)
            )
            summary_row = next(
                (
                    start + i
                    for i in np.flatnonzero(marked < _CHANCE_IF_MARKED).tolist()
                    if _is_total(self._is_marked(block, values, start + i), plain[i], marked[i])
                ),
                start if start >= closing and self._is_statistic(block, values, start) else None,
            )
            data = values[start : stop if summary_row is None else summary_row]
            self._whole, self._section = self._whole.after(data), self._section.after(data)
            if summary_row is not None:
                self._section = self._none
                yield summary_row
            start = stop if summary_row is None else summary_row + 1

    def _is_statistic(self, block: Block, values: Array, row: int) -> bool:
        if self._whole.count.max() < 3 or not self._is_marked(block, values, row):
            return False
        decimals = (
            re.search(r"[.,](\d+)\D*$", block.columns[j][row].as_py()) for j in self._columns
        )
        tolerances = np.array([0.51 * 0.1 ** min(len(d[1]) if d else 0, 9) for d in decimals])
        return self._whole.statistic_chance(values[row], tolerances) < _CHANCE_IF_MARKED / 10

    def _opening_total(self) -> list[int]:
        assert self._first is not None
        line, first, is_marked = self._first
        # The size of the other rows is taken from their squares, since the largest is this one.
        others = replace(self._whole, sum=self._whole.sum - np.nan_to_num(first[0]))
        size = np.sqrt(np.maximum(others.squares - np.nan_to_num(first[0]) ** 2, 0))
        size = np.fmax(size, abs(others.sum) / np.sqrt(others.count - 1))  # tiny squares underflow
        plain, marked = replace(others, low=size, high=size).sum_chances(first)
        return [line] if _is_total(is_marked, plain[0], marked[0]) else []

    def _is_marked(self, block: Block, values: Array, row: int) -> bool | None:
        """True if the row's label marks it, False if that is valid, and None if no row has one.

        A word after its numbers, such as "failed", stands for a measurement.
        """
        pairs = zip(self._columns, values[row], strict=True)
        leading = [j for j, _ in takewhile(lambda pair: np.isnan(pair[1]), pairs)]
        cells = pa.array([block.columns[j][row] for j in (*leading, *self._labels)], pa.string())
        words = cells.filter(pc.invert(is_value(cells))).to_pylist()
        if len(words) < len(cells):  # a date
            return False
        if any(map(_TOTAL.fullmatch, words)):
            return True
        if any(word.lower() not in self._missing for word in words[: len(leading)]):
            return True
        return any(_is_odd(block.columns[j], row) for j in self._labels) if self._labels else None


def _is_total(is_marked: bool | None, plain_chance: float, marked_chance: float) -> bool:
    if is_marked is None:
        return plain_chance < _CHANCE
    return is_marked and marked_chance < _CHANCE_IF_MARKED


def _is_odd(labels: pa.Array, row: int) -> bool:
    """Whether it occurs once, and is blank or stands among labels that recur."""
    if pc.sum(pc.equal(labels, labels[row])).as_py() > 1:
        return False
    return not labels[row].as_py() or bool(pc.count_distinct(labels).as_py() <= len(labels) / 2 + 1)
