"""Seeded round trips through the parsers, and mangled bytes."""

import contextlib
import csv
import io
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from stable_elm import read_table
from stable_elm.io.table_file import TableError

numbers = st.floats(-1e12, 1e12)
words = st.text("abé ,;'\"\\%{}\t|\n", max_size=8).map(lambda middle: f"w{middle}w")
tables = st.lists(st.tuples(numbers, words, numbers), min_size=2, max_size=12)


def read(content, **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_bytes(content)
        return [
            tuple(row.values()) for row in read_table(Path(folder, "data"), **options).to_pylist()
        ]


def as_csv(rows, delimiter=",", decimal=".", line_end="\n"):
    text = io.StringIO()
    spelled = [
        (repr(a).replace(".", decimal), word, repr(b).replace(".", decimal)) for a, word, b in rows
    ]
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(
        [("a", "word", "b"), *spelled]
    )
    return text.getvalue()


def as_arff(rows, sparse):
    def quoted(word):
        return "'" + word.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    levels = ",".join(quoted(word) for _, word, _ in rows)
    form = "{{0 {!r}, 1 {}, 2 {!r}}}" if sparse else "{!r}, {}, {!r}"
    lines = [form.format(a, quoted(word), b) for a, word, b in rows]
    return "\n".join(
        [
            "@relation r",
            "@attribute a real",
            f"@attribute word {{{levels}}}",
            "@attribute b real",
            "@data",
            *lines,
        ]
    )


@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
@example([(0.0, "ww", 1e-300)] * 2, ",", ".", "\n", "utf-8")
def test_csv_round_trips(rows, delimiter, decimal, line_end, encoding):
    content = as_csv(rows, delimiter, decimal, line_end).encode(encoding)
    try:
        assert read(content, decimal=decimal) == rows
    except TableError as error:  # a jumble of accents and signs may not pass for Windows text
        assert encoding == "cp1252" and "pass --encoding" in str(error)
        assert read(content, decimal=decimal, encoding=encoding) == rows


@given(tables, st.booleans())
def test_arff_round_trips(rows, sparse):
    assert read(as_arff(rows, sparse).encode()) == rows


ROWS = [(1.5, "w w", 2.0), (-3.0, "w,w", 4e9), (0.0, "ww", 7.25)]
SEEDS = [
    as_csv(ROWS),
    as_csv(ROWS, ";", ","),
    as_arff(ROWS, False),
    as_arff(ROWS, True),
    "1 1:2 3:4\n0 2:1\n",
    "d t\n2024-01-13 10:30\n13/01/2024 9:00pm\n",
]
edits = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 12),
        st.binary(max_size=3) | st.text(",;\"'\n{}@ 1.e-#٣", max_size=4).map(str.encode),
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=200)
@given(st.sampled_from(SEEDS), edits)
def test_mangled_bytes_raise_only_our_error(seed, changes):
    content = bytearray(seed.encode())
    for place, n_removed, inserted in changes:
        at = int(place * len(content))
        content[at : at + n_removed] = inserted
    with contextlib.suppress(TableError):
        assert len(read(bytes(content))) > 0
