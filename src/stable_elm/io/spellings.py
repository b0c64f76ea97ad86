"""The ways in which people write numbers, dates, booleans and missing values.

Each reading turns an array of text into typed values, with null wherever it does not apply.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from stable_elm.io.columns import TIME, as_times

MISSING_TEXT = (
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NULL",
    "null",
    "?",
    "<null>",
    "<NA>",
    "#N/A",
    "\\N",
)
# These are missing in a column of numbers or dates, but may be real categories.
MISSING_VALUE = (
    *(spelling.lower() for spelling in MISSING_TEXT),
    *("none", "nil", "missing", "n.a.", "nat", "-nan", "-", "--", "---", ".", "–", "—"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)

_GAP = " \u00a0\u202f\u2009'’"
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.]|\.? |(?<=\d)(?=[a-z]{3}\d))"
    r"(?P<b>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:(?:[-/.]|[,.]? |(?<=[a-z]))(?P<c>\d{1,4}))?"
    rf"(?:(?:[t:]|,? ){_CLOCK}\s*(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)
# ISO 8601's basic form, such as 20230131T084500. Without its time it would be a plain number.
_BASIC = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)?(\d\d(?:[.,]\d+)?)?(Z|[-+][\d:]+)?")
CURRENCY = r"(?:[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY)"


_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")
_GUARDED = r"^'(\s*[=+\-@].)"


def inert(text: str | None) -> str | None:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    is_formula = text and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def unguarded(text: str) -> str:
    return re.sub(_GUARDED, r"\1", text)


def read_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    if decimal == ".":
        try:
            return _finite(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    replace, point, group = pc.replace_substring_regex, re.escape(decimal), ",."[decimal == ","]
    cells = pc.replace_substring(cells, "−", "-")
    cells = replace(cells, rf"^{CURRENCY}\s*-+$|^-+\s*{CURRENCY}$", "0")  # Excel's accounting zero
    cells = replace(
        cells, rf"^([-+(]?){CURRENCY}[\s\x{{a0}}]*|[ \x{{a0}}]?{CURRENCY}(\)?)$", r"\1\2"
    )
    cells = replace(cells, r"^\(([^-+]+)\)$|^([^-+]+)-$", r"-\1\2")  # accountants' negatives
    is_percent = pc.ends_with(cells, "%")
    cells = replace(cells, r"[ \x{a0}]?%$", "")
    lakhs = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" * (decimal == ".")
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{group}{_GAP}][0-9]{{3}})+{lakhs})"
    is_number = pc.match_substring_regex(
        cells, rf"^[-+]?({whole}({point}[0-9]*)?|{point}[0-9]+)([eE][-+]?[0-9]+)?$"
    )
    digits = pc.replace_substring(replace(cells, f"[{group}{_GAP}]", ""), decimal, ".")
    values = pc.if_else(is_number, digits, None).cast(pa.float64())
    return _finite(pc.if_else(is_percent, pc.divide(values, 100.0), values))


def _finite(values: pa.Array) -> pa.Array:
    is_finite = pc.is_finite(values)
    return values if pc.all(is_finite).as_py() else pc.if_else(is_finite, values, None)


def read_booleans(cells: pa.Array) -> pa.Array:
    return pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def read_dates(cells: pa.Array, order: str) -> pa.Array:
    try:
        return as_times(cells)
    except pa.ArrowInvalid:
        return each_distinct(cells, partial(_date, order=order), TIME)


def read_clock_times(cells: pa.Array) -> pa.Array:
    def seconds(cell: str) -> float | None:
        match = re.fullmatch(_CLOCK, cell.lower())
        return _clock(match).total_seconds() if match else None

    return each_distinct(cells, seconds, pa.float64())


def read_text(cells: pa.Array) -> pa.Array:
    """One spelling per category: composed accents, plain spaces, 3 for 3.0, and -ve for '-ve."""
    cells = pc.replace_substring_regex(cells, r"^(-?[0-9]+)\.0$", r"\1")
    cells = pc.replace_substring_regex(cells, _GUARDED, r"\1")
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells
    return each_distinct(
        cells, lambda cell: unicodedata.normalize("NFC", cell).replace("\xa0", " "), pa.string()
    )


def each_distinct(cells: pa.Array, read: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    coded = cells.dictionary_encode()
    return pa.array([read(cell) for cell in coded.dictionary.to_pylist()], kind).take(coded.indices)


def _date(cell: str, order: str) -> datetime | None:
    if basic := _BASIC.fullmatch(cell):
        cell = "{}-{}-{}T{}:{}:{}".format(*basic.groups("00")) + (basic[7] or "")
    match = _MOMENT.fullmatch(cell.lower())
    if match is None:
        return None
    a, b, c = match.group("a", "b", "c")
    is_month = c is None and (
        (len(b) == 4 and b.isdigit() and (a.isalpha() or (len(a) == 2 and match["mark"] in "/-")))
        or (len(b) == 2 and a.isalpha() and match["mark"] == "-")  # Excel's Jan-23
    )
    if len(a) == 4 and a.isdigit() and (c or b.isalpha() or (match["mark"] == "-" and len(b) == 2)):
        year, month, day = a, b, c or "1"
    elif is_month and (len(b) == 2 or b[:2] in ("19", "20")):
        year, month, day = b, a, "1"
    elif c is None or len(c) not in (2, 4) or (match["mark"] == "." and len(a + b + c) < 6):
        return None
    elif order == "ymd" and a.isdigit():
        year, month, day = a, b, c
    elif a.isalpha() or (order == "mdy" and b.isdigit() and match["mark"] != "."):
        year, month, day = c, a, b
    else:
        year, month, day = c, b, a
    try:
        if month.isalpha():
            month = str(1 + [name.startswith(month) for name in _MONTHS.split()].index(True))
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX does
        moment = datetime(century + int(year), int(month), int(day))
        if match["hour"]:
            moment += _clock(match)
        if match["zone"]:
            offset = datetime.fromisoformat("2000-01-01T00:00" + match["zone"]).tzinfo
            moment = moment.replace(tzinfo=offset).astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return moment


def _clock(match: re.Match[str]) -> timedelta:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    seconds = float((match["second"] or "0").replace(",", "."))
    return timedelta(hours=hour, minutes=int(match["minute"]), seconds=seconds)


READINGS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(read_numbers, decimal="."),
    ",": partial(read_numbers, decimal=","),
    "boolean": read_booleans,
    "ymd": partial(read_dates, order="ymd"),
    "dmy": partial(read_dates, order="dmy"),
    "mdy": partial(read_dates, order="mdy"),
    "clock": read_clock_times,
}


def is_value(cells: pa.Array) -> pa.Array:
    """Which cells are a number, a date, a time or a boolean in some spelling."""
    is_known = pa.array([False] * len(cells), pa.bool_())
    for read in READINGS.values():
        is_known = pc.or_(is_known, read(cells).is_valid())
    return is_known


def without(cells: pa.Array, spellings: tuple[str, ...], ignore_case: bool = False) -> pa.Array:
    is_missing = pc.is_in(
        pc.ascii_lower(cells) if ignore_case else cells, pa.array(spellings, pa.string())
    )
    return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells
