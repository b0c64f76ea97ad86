"""Deciding what a column of text holds, from all of its cells, or saying why that is unclear."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._runtime.checks import listing
from stable_elm.io.layout import Block
from stable_elm.io.spellings import (
    CURRENCY,
    MISSING_TEXT,
    MISSING_VALUE,
    READINGS,
    read_text,
    without,
)
from stable_elm.io.table_file import TEXT_KINDS, ReadOptions, TableError

_DATE_ORDERS = "ymd", "dmy", "mdy"
_OF_KIND = {"number": (".", ",", "boolean", "clock"), "date": _DATE_ORDERS, None: tuple(READINGS)}
_RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
_NOUN = dict.fromkeys(_DATE_ORDERS, "a date") | {"boolean": "true or false", "clock": "a time"}
_FEW = 10  # different words may be strays; so few different numbers may be categories
_EXACT_DIGITS = 15
_ABBREVIATION = re.compile(r"(?!(YES|NO|TRUE|FALSE)$)[A-Z][A-Z&/-]{1,5}")
_PLAIN_FRACTION = re.compile(r"-?\d*\.(\d\d?|\d{4,})")
_WHOLE_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{4})([ T][\d:.]+)?$"  # with no time zone
_BARE_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?$"
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?([^\d\s.,][^\d]{0,11}[23]?)")


def convert(block: Block, position: int, reading: str, missing: tuple[str, ...]) -> pa.Array:
    cells = block.columns[position]
    if reading == "verbatim":
        return cells
    if reading == "line":
        return pa.array(block.lines)
    if reading == "empty":
        return pa.nulls(len(cells))
    if reading == "text":
        return read_text(without(cells, (*MISSING_TEXT, *missing)))
    if reading == "text with NA":
        return read_text(without(cells, (*(set(MISSING_TEXT) - {"NA"}), *missing)))
    return READINGS[reading](_values(block, position, missing))


def _values(block: Block, position: int, missing: Collection[str]) -> pa.Array:
    cells = block.exact(position)
    if missing:
        codes = _without_idle_zeros(pa.array(missing, pa.string()))
        cells = pc.if_else(
            pc.is_in(_without_idle_zeros(block.columns[position]), codes), None, cells
        )
    return without(cells, MISSING_VALUE, ignore_case=True)


def _without_idle_zeros(cells: pa.Array) -> pa.Array:
    """So that -9999 is also -9999. and -9999.0. Three zeros may be a thousand, so they stay."""
    cells = pc.replace_substring_regex(
        cells, r"^(-?\d+)[.,](0{0,2}|0{4,})$|^(-?\d{4,})[.,]000$", r"\1\3"
    )
    return pc.replace_substring_regex(cells, r"^(-?\d+\.\d*[1-9])0+$", r"\1")


@dataclass(frozen=True)
class Styles:
    """What can settle a cell that reads two ways, such as 1.234 or 01/02/2024."""

    needed: set[str]  # the readings that the file's other columns need
    delimiters: set[str | None]
    known: Collection[str]  # as `to_keep` gave them for the training file
    writes_na: bool  # whether NA stands for a blank in some column, as R writes it

    @classmethod
    def of(
        cls, columns: list["ColumnEvidence"], delimiters: set[str | None], known: Collection[str]
    ) -> Self:
        needed = {c.flawless[0] for c in columns if len(c.flawless) == 1}
        writes_na = any(c.has_na and not c.holds_abbreviations for c in columns)
        return cls(needed, delimiters, known, writes_na)

    @property
    def _form(self) -> set[str]:
        return {f"delimiter {delimiter!r}" for delimiter in self.delimiters}

    def to_keep(self, columns: list["ColumnEvidence"], readings: dict[str, str]) -> set[str]:
        settled = {readings[column.name] for column in columns if column.disagreement}
        return ((self.needed | settled) & _RIVALS.keys()) | self._form

    def settle(self, cell: str, rivals: list[str]) -> str | None:
        shared, known = self.needed.intersection(rivals), set(self.known).intersection(rivals)
        if "dmy" in rivals:
            return _only(shared or known)
        # Between commas, a bare point is a decimal mark, and a comma in quotes groups thousands.
        is_usual = ";" not in self.delimiters and ("." in cell or self.delimiters == {","})
        usual = {"."} if is_usual or re.match(r"[-(]?[$£].*,", cell) else set()
        if shared:
            return _only(shared | usual if self.delimiters == {","} and "." in cell else shared)
        if known and self._form <= set(self.known):
            return _only(known)
        return _only(known | usual) if usual else None


def _may_start_with_year(cells: set[str], readings: list[str]) -> bool:
    """As 23-01-31 may, where that puts the dates much closer together than the other orders."""
    if not (others := set(readings).intersection(_DATE_ORDERS)):
        return False
    dates = {order: READINGS[order](pa.array(sorted(cells))) for order in ("ymd", *others)}
    spans = {
        order: np.ptp(read.drop_null().to_numpy())
        for order, read in dates.items()
        if not read.null_count
    }
    return "ymd" in spans and all(2 * spans["ymd"] < spans[order] for order in others)


def _only(readings: set[str]) -> str | None:
    return next(iter(readings)) if len(readings) == 1 else None


@dataclass
class ColumnEvidence:
    """How each reading fares on a column, gathered chunk by chunk."""

    name: str
    kind: str | None
    options: ReadOptions
    n_present: int = 0
    n_blank_words: int = 0  # cells such as "?" and "n/a"
    has_text: bool = False
    readings: list[str] | None = None
    n_failed: Counter[str] = field(default_factory=Counter)
    first_failure: dict[str, tuple[str, str]] = field(default_factory=dict)  # place and cell
    failures: dict[str, set[str]] = field(default_factory=dict)
    disagreement: tuple[str, str] | None = None
    examples: set[str] = field(default_factory=set)
    is_all_digits: bool = True
    code: str | None = None
    twin: str | None = None
    has_na: bool = False
    labels: set[str] = field(default_factory=set)  # the first few

    @property
    def holds_abbreviations(self) -> bool:
        """Such as EU and APAC, among which NA is one more."""
        labels = self.labels.difference(MISSING_TEXT)
        return 2 * sum(bool(_ABBREVIATION.fullmatch(label)) for label in labels) > len(labels)

    def add(self, block: Block, position: int, place: str) -> None:
        self.has_na = self.has_na or pc.index(block.columns[position], "NA").as_py() >= 0
        if len(self.labels) <= _FEW:
            self.labels.update(block.columns[position][:1000].unique()[: 5 * _FEW].to_pylist())
        if self.kind not in _OF_KIND:
            return
        cells = _values(block, position, self.options.missing)
        self.n_blank_words += (
            cells.null_count - pc.sum(pc.equal(block.columns[position], ""), min_count=0).as_py()
        )
        if cells.null_count == len(cells):
            text = without(block.columns[position], (*MISSING_TEXT, *self.options.missing))
            self.has_text |= text.null_count < len(text)
        cells, lines = cells.drop_null(), block.lines[np.array(cells.is_valid())]
        if len(cells) == 0:
            return
        if self.readings is None:
            probe = cells.take(np.linspace(0, len(cells) - 1, min(len(cells), 300), dtype=int))
            self.examples = set(probe.to_pylist())
            self.readings = self._plausible(probe)
        self.n_present += len(cells)
        values = {reading: READINGS[reading](cells) for reading in self.readings}
        for reading, read in values.items():
            if read.null_count:
                failed = np.flatnonzero(np.array(read.is_null()))
                self.n_failed[reading] += len(failed)
                where = f"{place} {lines[failed[0]]}", cells[failed[0]].as_py()
                self.first_failure.setdefault(reading, where)
                seen = self.failures.setdefault(reading, set())
                if len(seen) <= _FEW:
                    seen.update(cells.take(failed).unique()[: _FEW + 1].to_pylist())
            if self.disagreement is None and (rival := _RIVALS.get(reading)) in values:
                differing = np.flatnonzero(
                    np.array(pc.not_equal(read, values[rival]).fill_null(False))
                )
                if len(differing):
                    self.disagreement = (
                        f"{place} {lines[differing[0]]}",
                        cells[differing[0]].as_py(),
                    )
        self.readings = self.flawless or self.readings
        if self.kind is None and (numbers := values.get(".", values.get(","))) is not None:
            typed = block.numbers and block.numbers[position]
            self._look_for_codes(cells, numbers, bool(typed and typed.null_count == len(typed)))

    def _look_for_codes(self, cells: pa.Array, numbers: pa.Array, is_text_in_sheet: bool) -> None:
        """Text that would lose something as a number: a leading zero, 1.10 beside 1.1, or a key
        so long that it would equal the next one."""
        self.is_all_digits = self.is_all_digits and pc.all(pc.ascii_is_decimal(cells)).as_py()
        if self.is_all_digits and self.code is None:
            padded = cells.filter(pc.match_substring_regex(cells, "^0."))
            self.code = padded[0].as_py() if len(padded) else None
        is_long = self.is_all_digits and pc.max(pc.binary_length(cells)).as_py() > _EXACT_DIGITS
        if (is_text_in_sheet or is_long) and numbers.null_count == 0:
            first_of: dict[float, str] = {}
            for cell, number in zip(read_text(cells).to_pylist(), numbers.to_pylist(), strict=True):
                if first_of.setdefault(number, cell) != cell:
                    self.twin = cell

    def _plausible(self, probe: pa.Array) -> list[str]:
        ruled_out = {
            _RIVALS.get(choice or "") for choice in (self.options.decimal, self.options.date_order)
        }
        ruled_out |= {"dmy", "mdy"} if self.options.date_order == "ymd" else set()
        unasked = {"ymd"} - {self.options.date_order}
        allowed = [r for r in _OF_KIND[self.kind] if r not in ruled_out | unasked]
        plausible = []
        for reading in allowed:
            n_read = len(probe) - READINGS[reading](probe).null_count
            if n_read > len(probe) / 5:
                plausible.append(reading)
            if n_read == len(probe) and reading == ".":
                # Only the other decimal mark can apply too, and only if points may group thousands.
                is_settled = any(map(_PLAIN_FRACTION.fullmatch, self.examples))
                allowed[:] = [other for other in allowed if other in ("." if is_settled else ".,")]
        if plausible:
            return plausible
        contradicted = any(r and READINGS[r](probe).null_count == 0 for r in ruled_out)
        return allowed[:1] if self.kind or contradicted else []

    @property
    def is_many(self) -> bool:
        """Whether it has too many different cells to be a few categories."""
        return len(self.examples) > _FEW + 1

    @property
    def flawless(self) -> list[str]:
        return [reading for reading in self.readings or () if not self.n_failed[reading]]

    def decide(self, styles: Styles) -> str:
        reading = self._reading(styles)
        is_open = reading == "text" and self.kind in (None, "category") and not styles.writes_na
        is_open = is_open and self.has_na and self.holds_abbreviations
        if is_open and "NA" not in self.options.missing:
            self.options.note(
                f"NA is read as a label in column {self.name!r}, since the others are like it "
                "(change with --missing NA)."
            )
            return "text with NA"
        return "text with NA" if self.kind == "labels with NA" else reading

    def _reading(self, styles: Styles) -> str:
        if self.kind not in _OF_KIND:
            return "text" if self.kind in TEXT_KINDS else str(self.kind)
        if self.readings is None:
            return "text" if self.has_text and self.kind is None else "empty"
        if not self.readings:
            self._refuse_units()
            return "text"
        if code := self.twin or (self.is_all_digits and self.code):
            self.options.note(f"Column {self.name!r} is read as codes, since it holds {code!r}.")
            return "text"
        if not self.flawless and not self._forgave_words():
            return self._text_or_refusal(min(self.readings, key=self.n_failed.__getitem__))
        self._refuse_mixed_currencies()
        if self.options.date_order is None and _may_start_with_year(self.examples, self.flawless):
            raise TableError(
                f"Column {self.name!r}: {min(self.examples)!r} may have its year first or last. "
                "Pass --date-order ymd, dmy or mdy."
            )
        if len(self.flawless) == 1 or self.disagreement is None:
            return self.flawless[0]
        place, cell = self.disagreement
        if reading := styles.settle(cell, self.flawless):
            if reading == "." and "," in cell:
                self.options.note(f"Commas in column {self.name!r} are read as thousands marks.")
            return reading
        is_date = "dmy" in self.flawless
        flags = "--date-order dmy or --date-order mdy" if is_date else "--decimal . or --decimal ,"
        raise TableError(
            f"{place}, column {self.name!r}: {cell!r} can be read two ways. Pass {flags}"
        )

    def _forgave_words(self) -> bool:
        """Let stray words among numbers count as missing, as they do in a data frame."""
        is_measured = self.kind == "number" or self.is_many
        if not (self.options.skips_words and is_measured):
            return False
        for reading in {".", ","}.intersection(self.readings or ()):
            words, (place, _) = sorted(self.failures[reading]), self.first_failure[reading]
            are_stray = len(words) <= _FEW and 2 * self.n_failed[reading] < self.n_present
            if are_stray and all(_is_word(word) and word != self.name for word in words):
                self.n_failed[reading] = 0
                self.options.note(
                    f"Column {self.name!r} holds numbers, so {listing(words)} counts as missing "
                    f"(first on {place.lower()})."
                )
        return bool(self.flawless)

    def _text_or_refusal(self, reading: str) -> str:
        place, cell = self.first_failure[reading]
        n_failed, noun = self.n_failed[reading], _NOUN.get(reading, "a number")
        share = n_failed / self.n_present
        is_stray = share <= 0.1 or (share < 0.5 and n_failed <= 2)
        has_few_words = len(self.failures[reading]) <= _FEW and len(self.examples) > _FEW + 2
        is_other_spelling = any(READINGS[r](pa.array([cell])).null_count == 0 for r in _RIVALS)
        if self.kind == "number" and share == 1 and self.options.rows_are_consecutive:
            raise TableError(
                f"Column {self.name!r} holds text, such as {cell!r}, and no signal. Leave it out "
                "with --drop, name the inputs with --input, or pass it as --quality or --tag."
            )
        if self.kind or is_stray or has_few_words or (is_other_spelling and reading in _RIVALS):
            as_text = (
                "" if self.kind else f", --categorical {self.name!r} to read the column as text"
            )
            raise TableError(
                f"{place}, column {self.name!r}: {cell!r} is not {noun} in the column's style. "
                f"Correct it, or pass --missing {cell!r} to treat it as missing{as_text}, or "
                f"--skip-line {place.split()[-1]}."
            )
        self.options.note(
            f"Column {self.name!r} is read as categories: {cell!r} ({place.lower()}) is not {noun}."
        )
        return "text"

    def _refuse_mixed_currencies(self) -> None:
        signs = set(re.findall(CURRENCY, " ".join(self.examples)))
        if len(signs) > 1 and self.flawless[0] in ".,":
            raise TableError(
                f"Column {self.name!r} mixes the currencies {' and '.join(sorted(signs))}. Convert "
                f"them, or pass --categorical {self.name!r} to read the column as text."
            )

    def _refuse_units(self) -> None:
        units = {match[1] if (match := _WITH_UNIT.fullmatch(c)) else None for c in self.examples}
        if len(self.examples) > _FEW and len(units) <= 3 and None not in units:
            raise TableError(
                f"Column {self.name!r} holds numbers with units, such as {min(self.examples)!r}. "
                f"Remove the units, or pass --categorical {self.name!r} to read it as text."
            )


def _is_word(cell: str) -> bool:
    """Text such as "<0.1" or "inf" says something of the value, so it is no mere blank."""
    return not re.search(r"\d|(?i:^\W*inf)", cell)


class CopyEvidence(ColumnEvidence):
    """A column that is only copied gets a type if nothing is lost, or else stays as written."""

    is_plain: bool = True

    def add(self, block: Block, position: int, place: str) -> None:
        super().add(block, position, place)
        written = block.columns[position]
        if block.numbers:  # a sheet's own numbers are sound, and its numbers in text stay text
            written = written.filter(block.numbers[position].is_null())
        written = written.filter(pc.not_equal(written, ""))
        pattern = _WHOLE_DATE if block.numbers else f"{_WHOLE_DATE}|{_BARE_NUMBER}"
        self.is_plain &= pc.all(pc.match_substring_regex(written, pattern), min_count=0).as_py()
        distinct = written.unique()  # 1.10 beside 1.1 is a code
        self.is_plain &= len(_without_idle_zeros(distinct).unique()) == len(distinct)

    def decide(self, styles: Styles) -> str:
        with suppress(TableError):
            if self.is_plain and (reading := self._reading(styles)) in (".", ",", *_DATE_ORDERS):
                return reading
        return "verbatim"
