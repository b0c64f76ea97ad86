"""No quote, blank row, header or summary changes the number of rows without a word."""

import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stable_elm import DataWarning, read_table
from stable_elm.io.formats import delimited

COSTS = np.random.default_rng(0).uniform(10, 99, (24, 2)).round(1)
LINES = [f"{'NESW'[i // 6]},{a},{b}\n" for i, (a, b) in enumerate(COSTS)]
HEADER, BODY = "site,a,y\n", "".join(LINES)


def summary(label, statistic, rows=slice(None)):
    return f"{label},{','.join(f'{value:.2f}' for value in statistic(COSTS[rows], axis=0))}\n"


SECTIONS = [slice(start, start + 6) for start in range(0, 24, 6)]
SUMMED_UP = {
    **{f"sum as {label!r}": BODY + summary(label, np.sum) for label in ("", "合計", "Σ", "All")},
    "mean": BODY + summary("Mittel", np.mean),
    "statistics": BODY + "".join(summary(f.__name__, f) for f in (np.sum, np.mean, np.min, np.std)),
    "set apart": BODY + "\n,,\n" + summary("Total", np.sum),
    "one column": BODY + f"Gesamt,,{COSTS[:, 1].sum():.0f}\n",
    "on top": summary("World", np.sum) + BODY,
    "subtotals": "".join("".join(LINES[s]) + summary("Subtotal", np.sum, s) for s in SECTIONS)
    + summary("Total", np.sum),
}


@pytest.mark.parametrize("name", SUMMED_UP)
@pytest.mark.parametrize("style", [{}, {",": ";", ".": ","}])
def test_summary_rows_are_known_by_their_arithmetic(read, name, style, caplog):
    with caplog.at_level(logging.INFO, "stable_elm"):
        table = read((HEADER + SUMMED_UP[name]).translate(str.maketrans(style)))
    assert table["y"] == COSTS[:, 1].tolist() and "as a summary" in caplog.text


def test_a_total_is_found_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 50)
    assert read(HEADER + BODY + summary("", np.sum))["y"] == COSTS[:, 1].tolist()


@pytest.mark.parametrize(
    "rows",
    [
        [(2**i, 3 * 2**i) for i in range(30)],
        [(1, 10), (2, 20), (3, 30)],
        [(a, b) for a in (100, 200) for b in (1.5, 2.5)] + [(150, 2.0)],
        [(0, 0)] * 12 + [(1, 1), (0, 0), (1, 1)],
    ],
    ids=["doubling", "counting", "centre point", "sparse"],
)
def test_rows_that_only_happen_to_add_up_are_data(read, rows):
    assert len(read("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))["a"]) == len(rows)


def test_a_label_alone_does_not_drop_a_row(read):
    with pytest.warns(DataWarning, match="labelled 'Total'.*--skip-line 26"):
        assert read(HEADER + BODY + "Total,50.5,17.5\n")["site"][-1] == "Total"


@given(st.lists(st.integers(0, 23), min_size=1, max_size=4), st.sampled_from(['"', '"x', 'x"']))
def test_stray_quotes_never_swallow_rows(tmp_path_factory, places, cell):
    lines = [cell + line[1:] if i in places else line for i, line in enumerate(LINES)]
    path = tmp_path_factory.mktemp("quotes") / "t.csv"
    path.write_text(HEADER + "".join(lines))
    try:
        assert len(read_table(path)) == 24
    except ValueError as error:
        assert "quote" in str(error) or "cells where" in str(error)


@pytest.mark.parametrize("names", ["2019,2020", "2020,2021,2022", "400,410.5,421,431.5", "0,1,2"])
def test_numbers_in_order_beside_a_word_are_a_header(read, names, caplog):
    width = names.count(",") + 1
    body = "".join(f"{'ab'[i % 2]}{f',{i * 7 % 13}.25' * width}\n" for i in range(30))
    with caplog.at_level(logging.INFO, "stable_elm"):
        assert list(read(f"site,{names}\n{body}")) == ["site", *names.split(",")]
    assert "Line 1 is taken as the header" in caplog.text
    assert len(read(body)["column1"]) == 30


@pytest.mark.parametrize(
    "content",
    [
        "400,410,420,430\n" + "0.5,0.1,0.7,0.2\n0.3,0.9,0.4,0.6\n" * 5,
        "sex,smoker\n" + "m,smoker\nf,never\n" * 15,
    ],
)
def test_a_first_row_in_doubt_is_refused(read, content):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(content)
    assert list(read(content, header=True)) == content.partition("\n")[0].split(",")


def test_rising_rows_without_a_header_are_data(read):
    assert (
        len(read("".join(f"{i},{i + 1},{i + 2},{i + 3}\n" for i in range(1, 30)))["column1"]) == 29
    )


def test_empty_rows_are_skipped_with_a_note(read, caplog):
    with caplog.at_level(logging.INFO, "stable_elm"):
        assert read("a,b\n1,2\n,\n\n3,4\n\n") == {"a": [1, 3], "b": [2, 4]}
    assert "Skipped lines 3, 4 as empty" in caplog.text


def test_a_stale_total_is_refused(read):
    rows = "".join(f"shop {i},{10 + i % 7},{3 + i % 5}\n" for i in range(20))
    with pytest.raises(ValueError, match=r"labelled 'Total'.*--skip-line 22"):
        read(f"name,sales,staff\n{rows}Total,411,160\n")


def test_a_row_with_a_valid_label_is_data_whatever_it_holds(read):
    assert read(HEADER + BODY + summary("N", np.sum))["site"][-1] == "N"
    names = "".join(f"shop {i},{a},{b}\n" for i, (a, b) in enumerate(COSTS))
    assert len(read(HEADER + names + summary("shop 99", np.sum))["site"]) == 25
    assert len(read(HEADER + names + summary("Total", np.sum))["site"]) == 24
    dated = "".join(f"2024-05-{i + 1:02},{a},{b}\n" for i, (a, b) in enumerate(COSTS))
    for statistic in (np.sum, np.min):
        assert len(read(HEADER + dated + summary("2024-05-25", statistic))["site"]) == 25
        assert len(read(HEADER + dated + summary("Overall", statistic))["site"]) == 24


def test_totals_can_be_kept(read):
    assert read(HEADER + BODY + summary("Total", np.sum), keep_totals=True)["site"][-1] == "Total"
