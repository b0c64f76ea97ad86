"""Files as people save them."""

import csv
import gzip
import io
from datetime import datetime

import numpy as np
import pytest

from stable_elm import read_table
from stable_elm.io import streams
from stable_elm.io.formats import delimited
from stable_elm.io.table_file import ReadOptions

CLEAN = "size,place,y\n1234.5,Zürich,1\n-0.25,Le Mans,2\n,Zürich,3\n17,Oslo,4\n"
EXPECTED = {
    "size": [1234.5, -0.25, None, 17],
    "place": ["Zürich", "Le Mans", "Zürich", "Oslo"],
    "y": [1, 2, 3, 4],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234", "1\u202f234"),
    "brackets and currency": CLEAN.replace("-0.25", "($0.25)"),
    "percent": CLEAN.replace("-0.25", "−25%"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Survey of 2024\nmade in May\n\n" + CLEAN,
    "padded titles": "Survey,,\n,,\n" + CLEAN,
    "wide notes": "site,north,field\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "comments": "# a, b, c\n" + CLEAN.replace("\n17", "\n# note\n17"),
    "units": CLEAN.replace("y\n", "y\n(m),,[kg]\n"),
    "totals": CLEAN + "Total,,10\n",
    "empty rows": CLEAN.replace("\n17", "\n\n,,\n   \n17") + "\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , ").replace("Le Mans", '"Le Mans"'),
    "whitespace": CLEAN.replace("\n,", "\n?,").replace(",", "   ").replace("Le Mans", '"Le Mans"'),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "dashes for units": CLEAN.replace("y\n", "y\n-,,-\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    **{
        f"missing as {word}": CLEAN.replace("\n,", f"\n{word},")
        for word in ("NA", "nan", "?", "-", "#N/A", "None")
    },
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_same_table(read, name):
    assert read(SAME[name]) == EXPECTED


def test_no_header(read):
    assert read(CLEAN.partition("\n")[2]) == dict(
        zip(["column1", "column2", "column3"], EXPECTED.values(), strict=True)
    )
    assert list(read("0,1,2\n5,6,7\n")) == ["0", "1", "2"]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14",
        "2024/3/14",
        "14/03/2024",
        "3/14/24",
        "14.03.2024",
        "14 March 2024",
        "Mar 14, 2024",
        "14-Mar-24",
        "2024-03-14T02:00:00+02:00",
        "3/14/2024 12:00 AM",
    ],
)
def test_dates(read, cell):
    assert read(f'day,y\n"{cell}",1\n')["day"] == [datetime(2024, 3, 14)]


def test_labels_keep_their_case_and_none_is_a_category(read):
    assert read("x,v\n1,hid\n2,hId\n3,none\n4,NA\n")["v"] == ["hid", "hId", "none", None]


NUMBERS = "x,y\n" + "".join(f"{i}.5,{i}\n" for i in range(30))


@pytest.mark.parametrize(
    ("content", "message", "settled", "value"),
    [
        (
            "x,y\n01/02/2024,1\n",
            r"Line 2, column 'x'.*--date-order",
            {"date_order": "mdy"},
            datetime(2024, 1, 2),
        ),
        ("x;y\n1.234;1\n", r"Line 2, column 'x'.*--decimal", {"decimal": ","}, 1234),
        ("x\ty\n1,234\t1\n", r"Line 2, column 'x'.*--decimal", {"decimal": "."}, 1234),
        (
            NUMBERS + "oops,1\n",
            r"Line 32, column 'x': 'oops'.*--missing",
            {"missing": ["oops"]},
            None,
        ),
        (
            NUMBERS + "inf,1\n",
            r"Line 32, column 'x': 'inf'.*--categorical",
            {"categorical": ["X"]},
            "inf",
        ),
        (NUMBERS + "7\n", r"Line 32 has 1 cells.*--skip-line 32", {"skip_lines": [32]}, 29.5),
        (NUMBERS + "7,5,1\n", r"Line 32 has 3 cells", {"skip_lines": [32]}, 29.5),
        (
            NUMBERS.replace(".5", " kg"),
            r"'x' holds numbers with units",
            {"categorical": ["x"]},
            "29 kg",
        ),
        ("x,7\n1,2\n3,4\n", r"Line 1 .*--header or --no-header", {"header": True}, 3),
    ],
)
def test_what_is_unclear_is_refused_with_the_flag_that_settles_it(
    read, content, message, settled, value
):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **settled)["x"][-1] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ('x,y\n1,"a\n2,b\n3,c\n', "Line 2 has a quote that is not closed"),
        ("x,y\n1,2,3\n4,5,6\n7,8,9\n", "Line 1 looks like a header with 2 names"),
        (gzip.compress(NUMBERS.encode())[:-9], "damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(40)), "NUL"),
        ("x,y\n1," + "a" * 200_000, "longer than 131,072"),
        ("1," * 200_000 + "1\n", "limit is 100,000"),
    ],
    ids=range(8),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_the_unpacked_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(streams, "MOST_UNPACKED_BYTES", 10**6)
    with pytest.raises(ValueError, match="unpacks to more"):
        read(gzip.compress(b"0,0\n" * 10**6))


def test_types_and_line_numbers_hold_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 64)
    rows = [[i, "two\nlines" if i % 7 == 0 else "one"] for i in range(299)] + [[1.5, "one"]]
    text = io.StringIO()
    csv.writer(text).writerows([["x", "note"], *rows])
    assert read(text.getvalue()) == {"x": [r[0] for r in rows], "note": [r[1] for r in rows]}
    with pytest.raises(ValueError, match="Line 345, column 'x'"):
        read(text.getvalue() + "oops,one\n")


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *((month, 1) for month in ("Mar-24", "March 2024", "03/2024", "2024-Mar")),
        *((day, 14) for day in ("14mar2024", "Thursday, March 14, 2024", "14th March 2024")),
    ],
)
def test_months_and_long_dates(read, cell, day):
    assert read(f'day,y\n"{cell}",1\n')["day"] == [datetime(2024, 3, day)]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$49,817", 49817),
        ("6,718", 6718),
        (" $-   ", 0),
        (" $(1,200.50)", -1200.5),
        ("-£ 3", -3),
        ("₹1,00,000", 1e5),
        ("12.5 EUR", 12.5),
    ],
)
def test_amounts(read, cell, value):
    assert read(f'x,y\n"{cell}",1\n7,2\n')["x"] == [value, 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n$5,1\n€6,2\n", "mixes the currencies"),
        ('ticks,x\n"1,2",1.125\n3,2.375\n', "'1.125' can be read two ways"),
        ('{"a": 1, "y": 2}\n{"a": 3, "y": 4}\n', "JSON lines"),
        ("[1, 2]\n[3, 4]\n", "JSON lines"),
        ('<?xml version="1.0"?>\n<a>1,2</a>\n', "XML"),
        ("1,2 1:0.5\n0 2:1\n", "several labels"),
        (b"ARROW1\0\0" + bytes(40), "Feather"),
        (b"\x93NUMPY\x01\0" + bytes(40), "NumPy array"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_rightly_is_refused_by_name(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("label", ["±", "✓", "½", "éèà", "№5"])
def test_valid_utf_8_is_never_read_as_anything_else(read, label):
    assert read(f"x,y\n{label},1\n")["x"] == [label]


def test_leading_zeros_make_codes_of_whole_numbers_only(read):
    table = read("zip,x\n01234,007.5\n90210,10\n")
    assert table == {"zip": ["01234", "90210"], "x": [7.5, 10]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32"])
def test_an_accent_is_read_however_late_it_comes(read, encoding):
    text = "place,y\n" + "Bern,2\n" * 35_000 + "Zürich,3\n"
    assert read(text.encode(encoding))["place"][-1] == "Zürich"


def test_a_line_that_is_not_in_the_encoding_is_named(read):
    content = "x,y\né,1\n".encode() + b"\xe9,2\n"
    with pytest.raises(ValueError, match=r"Line 3 is not valid UTF-8.*--encoding"):
        read(content, encoding="utf-8")
    assert read(content, encoding="latin-1")["x"][-1] == "é"


def test_text_that_is_not_unicode_names_the_flag_that_reads_it(read):
    content, notes = "место,цена\nМосква,1\nТула,2\n".encode("cp1251"), []
    assert read(content, encoding="cp1251")["место"] == ["Москва", "Тула"]
    streams.Text.of(streams.Bytes(content), ReadOptions(note=notes.append))
    assert notes == ["Not UTF-8: read as Windows-1252 (change with --encoding)."]


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_numpys_savetxt(tmp_path, delimiter):
    header = f"made by a script\n{delimiter.join('ay')}"
    np.savetxt(tmp_path / "t", [[1.5, 2], [3, 4]], delimiter=delimiter, header=header, footer="end")
    assert read_table(tmp_path / "t").to_pydict() == {"a": [1.5, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    "text", ['"a" "y"\n"Fiat 128" 1.5 2\n"7" NA 4\n', "a\ty\n1\t1.5\t2\n2\tNA\t4\n"]
)
def test_rs_write_table(read, text):
    table = read(text)
    assert (table["a"], table["y"]) == ([1.5, None], [2, 4])


def test_a_year_that_may_come_first_is_asked_about(read):
    content = "day,y\n" + "".join(f"23-01-{day:02},{day % 3}\n" for day in range(1, 29))
    with pytest.raises(ValueError, match=r"year first or last\. Pass --date-order"):
        read(content)
    assert read(content, date_order="ymd")["day"][4] == datetime(2023, 1, 5)
    assert read(content, date_order="dmy")["day"][4] == datetime(2005, 1, 23)


@pytest.mark.parametrize("delimiter", ["\t", ";", "|"])
def test_a_title_with_commas_and_spaces_does_not_choose_the_delimiter(read, delimiter):
    rows = "".join(f"{k},5{delimiter}{k},25\n" for k in range(9))
    table = read(f"Plant 7, week 12\n\nflow{delimiter}level\n{rows}")
    assert (table["flow"][2], table["level"][2]) == (2.5, 2.25)


@pytest.mark.parametrize(("step", "kind"), [(1, str), (10**9, float)])
def test_long_keys_are_codes_but_stamps_in_nanoseconds_are_numbers(read, step, kind):
    values = [1711808100000000000 + k * step for k in range(5)]
    assert read("a,b\n" + "".join(f"{value},1\n" for value in values))["a"] == list(
        map(kind, values)
    )
