"""Weka's ARFF, dense and sparse, and KEEL's dialect of it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from stable_elm.io.columns import TIME
from stable_elm.io.table_file import ReadOptions, TableError, TableFile, check_size, in_memory

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"""\s*({_QUOTED}|(?!['"])[^,%]*)\s*(,|%.*|$)""")
_SPARSE_ENTRY = re.compile(rf"""\s*([0-9]{{1,9}})\s+({_QUOTED}|(?!['"])[^,}}]*)\s*(,|(?=}}))""")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(.*)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_WANTED = {
    "number": "a number",
    "date": "a date in the declared pattern",
    "nominal": "one of the declared values",
}
_KINDS = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": "text",
    "date": "date",
}
# Java's SimpleDateFormat: a letter, or a run of it that differs from the letter alone.
_DATE_FIELDS = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"},
    **{"a": "%p", "Z": "%z", "X": "%z", "z": "%Z"},
}
Cell = float | str | datetime | None


def is_arff(head: str) -> bool:
    lines = (line.strip() for line in head.splitlines())
    first = next((line for line in lines if line and not line.startswith("%")), "")
    return first.lower().startswith(("@relation", "@attribute"))


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    levels: dict[str, None]
    date_format: str = ""  # as strptime takes it; empty for ISO 8601

    def value(self, token: str, options: ReadOptions) -> Cell:
        if token in ("?", "<null>", *options.missing):
            return None
        text = _unquoted(token)
        if self.kind == "number":
            if math.isinf(number := float(text)) or "_" in text:
                raise ValueError
            return None if math.isnan(number) else number
        if self.kind == "date":
            form = self.date_format
            moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        if self.kind == "nominal" and text not in self.levels:
            raise ValueError
        return text

    @property
    def omitted(self) -> Cell:
        """The value of a cell that a sparse row leaves out."""
        return 0.0 if self.kind == "number" else next(iter(self.levels), None)


def read_arff(text: str, options: ReadOptions) -> TableFile:
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = ((n, s) for n, s in numbered if s and s[0] != "%" and n not in options.skip_lines)
    attributes, declared = _header(lines)
    rows = list(lines)
    check_size(len(rows), len(attributes))
    columns: list[list[Cell]] = [[a.omitted] * len(rows) for a in attributes]
    for row, (number, line) in enumerate(rows):
        for position, token in _cells(line, number, len(attributes)):
            attribute = attributes[position]
            try:
                columns[position][row] = attribute.value(token, options)
            except (ValueError, OverflowError, re.error):
                wanted = _WANTED[attribute.kind]
                raise TableError(
                    f"Line {number}, column {attribute.name!r}: {token!r} is not {wanted}. "
                    f"Correct it, or pass --missing {token!r}."
                ) from None
    arrays = [_array(a, cells) for a, cells in zip(attributes, columns, strict=True)]
    table = pa.table(arrays, names=[attribute.name for attribute in attributes])
    targets = declared.get("@output", [])
    opened = in_memory(table, targets)
    if "@input" in declared:
        used = {*declared["@input"], *(targets or opened.names[-1:])}
        return replace(opened, names=[name for name in opened.names if name in used])
    return opened


def _header(lines: Iterator[tuple[int, str]]) -> tuple[list[_Attribute], dict[str, list[str]]]:
    attributes: list[_Attribute] = []
    declared: dict[str, list[str]] = {}
    for number, line in lines:
        keyword, rest = [*line.split(None, 1), ""][:2]
        keyword = keyword.lower()
        if keyword == "@data" and attributes:
            return attributes, declared
        if keyword == "@attribute":
            attributes.append(_attribute(rest, number))
        elif keyword.rstrip("s") in ("@input", "@output"):
            names = declared[keyword.rstrip("s")] = list(map(_unquoted, _tokens(rest, number)))
            if unknown := set(names) - {attribute.name for attribute in attributes}:
                raise TableError(
                    f"Line {number} names {min(unknown)!r}, which is not an attribute."
                )
        elif keyword != "@relation":
            raise TableError(f"Line {number} should be an @attribute line, but is {line[:40]!r}.")
    raise TableError("It has no @data line.")


def _attribute(declaration: str, number: int) -> _Attribute:
    if match := _ATTRIBUTE.fullmatch(declaration):
        name, rest = _unquoted(match[1]), match[2]
        if rest.startswith("{") and "}" in rest:
            levels = map(_unquoted, _tokens(rest[1 : rest.rindex("}")], number))
            return _Attribute(name, "nominal", dict.fromkeys(levels))
        for word, kind in _KINDS.items():
            if rest.lower().startswith(word):
                pattern = _unquoted(rest[len(word) :].strip())
                return _Attribute(
                    name, kind, {}, _date_format(pattern, number) if kind == "date" else ""
                )
    raise TableError(
        f"Line {number}: {declaration[:60]!r} is not numeric, nominal, string or date."
    )


def _date_format(pattern: str, number: int) -> str:
    def translated(match: re.Match[str]) -> str:
        run = match[0]
        if not run[0].isalpha():
            return (run[1:-1] or "'" if run[0] == "'" else run).replace("%", "%%")
        if run[0] not in _DATE_FIELDS:
            raise TableError(f"Line {number}: {run!r} in a date pattern is not read.")
        return _DATE_FIELDS.get(run, _DATE_FIELDS[run[0]])

    return re.sub(r"'[^']*'|([A-Za-z])\1*|%", translated, pattern)


def _cells(line: str, number: int, width: int) -> list[tuple[int, str]]:
    if not line.startswith("{"):
        tokens = _tokens(line, number)
        if len(tokens) == 1 and width > 1:
            tokens = re.findall(rf"{_QUOTED}|\S+", line)
        if len(tokens) != width:
            raise TableError(f"Line {number} has {len(tokens)} values for {width} attributes.")
        return list(enumerate(tokens))
    cells, position = [], 1
    while match := _SPARSE_ENTRY.match(line, position):
        cells.append((int(match[1]), match[2].strip()))
        position = match.end()
    indices = {index for index, _ in cells}
    if (
        not re.fullmatch(r"\s*}\s*(%.*)?", line[position:])
        or len(indices) < len(cells)
        or max(indices, default=0) >= width
    ):
        raise TableError(f"Line {number} is not a sparse row with distinct indices below {width}.")
    return cells


def _tokens(text: str, number: int) -> list[str]:
    tokens, position = [], 0
    while match := _VALUE.match(text, position):
        tokens.append(match[1].strip())
        if match[2] != ",":
            return tokens
        position = match.end()
    raise TableError(f"Line {number} has a quote that is not closed, or text after one.")


def _unquoted(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _array(attribute: _Attribute, cells: list[Cell]) -> pa.Array:
    array = pa.array(cells, {"number": pa.float64(), "date": TIME}.get(attribute.kind, pa.string()))
    return array.dictionary_encode() if attribute.kind == "nominal" else array
