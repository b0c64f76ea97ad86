"""How a table becomes finite numbers: each cell is read as one, and those are expanded."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, all_finite
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.values import cached_property
from stable_elm.data.encoding.codes import MOST_LEVELS, ColumnCode
from stable_elm.data.encoding.identifiers import identifiers
from stable_elm.data.encoding.notices import Novelty, warn_of_identifiers
from stable_elm.data.encoding.spellings import with_one_spelling
from stable_elm.data.encoding.text import ngram_numbers, text_widths
from stable_elm.io.columns import arrow_columns, as_text, plain
from stable_elm.io.frames import shape_of
from stable_elm.io.text_columns import typed


class Encoded(NamedTuple):
    cells: Array  # as `ColumnCode.read` gives them
    matrix: Array
    novelties: frozenset[Novelty] = frozenset()
    is_novel: Array | bool = False  # per row


class _Outputs(NamedTuple):
    """Encoded columns of one kind."""

    positions: Array
    sources: Array  # among the cells
    constants: Array  # a level's position, or a period


@dataclass(frozen=True)
class Encoding(Part):
    """It evaluates cells to encoded columns."""

    columns: tuple[ColumnCode, ...]

    @classmethod
    def fit(
        cls,
        table: pa.Table,
        targets: pa.Table | None,
        weights: Array,
        max_categories: int,
        as_given: Collection[str] = (),
        categories: Collection[str] = (),
        has_tokens: bool = False,
    ) -> Self:
        """The tables are as `plain_table` gives them.

        Columns ``as_given`` are taken as they come, and ``categories`` are not retyped.
        """
        is_learned, names = weights > 0, table.column_names
        table, spellings = typed(table.filter(is_learned), [*as_given, *categories])
        weights = weights[is_learned]
        targets = None if targets is None else targets.filter(is_learned)
        table, aliases = with_one_spelling(table, targets, as_given)
        texts = text_widths(table.drop_columns(list(categories)), targets) if has_tokens else {}
        warn_of_identifiers(left_out := identifiers(table, targets, [*as_given, *texts]))

        def code_of(name: str) -> ColumnCode:
            if name in left_out:
                return ColumnCode(name, "identifier")
            if name in texts:
                return ColumnCode(name, "text", n_tokens=texts[name])
            most = MOST_LEVELS if has_tokens else max_categories
            code = ColumnCode.fit(name, table[name].combine_chunks(), weights, most)
            code = code.numbered(max_categories) if has_tokens else code
            reading, words = spellings.get(name, ("", ()))
            known = [pair for pair in aliases.get(name, {}).items() if pair[1] in code.levels]
            return replace(code, reading=reading, missing_words=words, aliases=tuple(known))

        return cls(tuple(map(code_of, names)))

    @cached_property
    def spans(self) -> list[slice]:
        """For each column of the table, the encoded columns that it makes."""
        stops = np.cumsum([code.width for code in self.columns]).tolist()
        return [
            slice(stop - code.width, stop) for code, stop in zip(self.columns, stops, strict=True)
        ]

    @cached_property
    def is_token(self) -> Array:
        """Of each encoded column."""
        return np.concatenate([np.arange(c.width) >= c.width - c.n_tokens for c in self.columns])

    @cached_property
    def is_used(self) -> Array:
        """Of each encoded column. An ignored one is all zeros."""
        return np.repeat([not c.is_ignored for c in self.columns], [c.width for c in self.columns])

    @cached_property
    def _outputs(self) -> dict[str, _Outputs]:
        by_kind: dict[str, list[tuple[int, int, float]]] = {}
        for source, (code, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            terms = [("level", float(position)) for position in range(code.n_indicators)]
            terms = terms or [("value" if code.kind in ("number", "date") else "zero", 0.0)]
            terms += [(wave, period) for _, period in code.cycles for wave in ("sin", "cos")]
            terms += [("missing", 0.0)] * code.flags_missing
            terms += [("number" if code.levels else "zero", 0.0)] * code.n_tokens
            for position, (kind, constant) in enumerate(terms, span.start):
                by_kind.setdefault(kind, []).append((position, source, constant))
        return {
            kind: _Outputs(*map(np.array, zip(*terms, strict=True)))
            for kind, terms in by_kind.items()
        }

    @cached_property
    def _order(self) -> Array:
        return np.argsort(np.concatenate([outputs.positions for outputs in self._outputs.values()]))

    @cached_property
    def _fills(self) -> Array:
        return np.array([code.fill for code in self.columns])

    @cached_property
    def _missing_codes(self) -> list[tuple[Array, Array]]:
        """For every column's first code, then its second: the codes, and which columns have one."""
        layers = zip_longest(*(code.missing_codes for code in self.columns), fillvalue=np.nan)
        return [(np.nan_to_num(layer), ~np.isnan(layer)) for layer in map(np.array, layers)]

    def is_missing(self, ops: Ops, x: Value) -> Value:
        is_missing = ops.isnan(x)
        for codes, has_code in self._missing_codes:
            is_missing = ops.maximum(is_missing, ops.equal(x, codes) * has_code)
        return is_missing

    def evaluate(self, ops: Ops, x: Value) -> Value:
        is_missing = self.is_missing(ops, x)
        filled = ops.where(is_missing, self._fills, x)

        def of_kind(kind: str, outputs: _Outputs) -> Value:
            if kind == "level":
                return ops.equal(ops.columns(x, outputs.sources), outputs.constants)
            if kind in ("missing", "zero"):
                return ops.columns(is_missing, outputs.sources) * float(kind == "missing")
            values = ops.columns(filled, outputs.sources)
            if kind == "value":
                return values
            if kind == "number":  # of a level, or 0 for one that is missing or unseen
                return values + 1 - ops.columns(is_missing, outputs.sources)
            angle = 2 * np.pi * ops.remainder(values, outputs.constants) / outputs.constants
            # Rounded, so that equal phases give equal values.
            return ops.rounded(ops.sin(angle) if kind == "sin" else ops.cos(angle), 12)

        joined = ops.join([of_kind(*pair) for pair in self._outputs.items()])
        return ops.as_type(ops.columns(joined, self._order), "float64")

    def is_novel(self, ops: Ops, x: Value, encoded: Value) -> Value:
        """Whether a row has a level, or a missing cell, that training lacked."""
        flags = [ops.row_max(ops.isnan(x) * np.array([code.lacks_blanks for code in self.columns]))]
        for code, span in zip(self.columns, self.spans, strict=True):
            if code.levels and code.has_every_level:
                flags.append(ops.equal(ops.row_max(encoded[:, span]), 0.0))
        return ops.greater(ops.row_max(ops.join(flags)), 0.0)

    @cached_property
    def _is_all_numbers(self) -> bool:
        return all(code.kind == "number" and code.width == 1 for code in self.columns)

    def read_row(self, values: list[Any]) -> Encoded | None:
        """`read` of one ordinary row; None if any of its values is not."""
        found = list(map(ColumnCode.usual_cell, self.columns, values))
        if None in found:
            return None
        cells = np.array([found])
        if self._missing_codes:
            cells[self.is_missing(NUMPY, cells)] = np.nan
        return Encoded(cells, cells if self._is_all_numbers else self(cells))

    def read(self, table: Any) -> Encoded:
        is_float_array = isinstance(table, np.ndarray) and table.dtype.char in "fd"
        if self._is_all_numbers and is_float_array and all_finite(table):
            return Encoded(table, table)
        n_rows, width = shape_of(table)[0], self.spans[-1].stop
        require_memory(
            8 * n_rows * width,
            f"Encoding {n_rows:,} rows as {width:,} numbers each",
            "Lower max_categories, or pass the rows in batches.",
        )
        cells = np.empty((n_rows, len(self.columns)), order="F")
        novelties, is_novel = set[Novelty](), np.zeros(n_rows, dtype=bool)
        columns = arrow_columns(table)
        for code, out, column in zip(self.columns, cells.T, columns, strict=True):
            out[:], unseen, is_stray = code.read(column)
            novelties |= unseen
            is_novel |= is_stray
        if self._missing_codes:
            cells[self.is_missing(NUMPY, cells)] = np.nan
        if self._is_all_numbers and not novelties:
            return Encoded(cells, cells)
        matrix = map_rows(self, cells, strip_rows(width))
        for code, span, column in zip(self.columns, self.spans, columns, strict=True):
            if code.kind == "text":  # which no one cell can hold
                matrix[:, span][:, 1:] = ngram_numbers(as_text(plain(column)), code.n_tokens)
        if novelties:
            is_novel |= self.is_novel(NUMPY, cells, matrix)[:, 0]
        return Encoded(cells, matrix, frozenset(novelties), is_novel)
