from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from stable_elm import read_table
from stable_elm.io.reading import open_table
from stable_elm.io.table_file import ReadOptions


def written(tmp_path, text):
    (tmp_path / "data").write_text(text)
    return tmp_path / "data"


def test_arff_dense_sparse_and_quoted(tmp_path):
    text = """% a comment
@RELATION 'a test'
@attribute 'first size' NUMERIC
@attribute kind {'a, b', "it's", NA}
@attribute day date "dd/MM/yyyy"
@data
1.5, 'it\\'s', 01/02/2024 % trailing
?, NA, ?
{0 3}
{1 "it's", 2 ?}
"""
    assert read_table(written(tmp_path, text)).to_pydict() == {
        "first size": [1.5, None, 3, 0],
        "kind": ["it's", "NA", "a, b", "it's"],
        "day": [datetime(2024, 2, 1), None, None, None],
    }
    with pytest.raises(ValueError, match="Line 11, column 'kind': 'z' is not one of"):
        read_table(written(tmp_path, text + "1,z,?\n"))


def test_keel_declares_its_target_by_name(tmp_path):
    text = (
        "@relation r\n@attribute y real[0,9]\n@attribute a integer [0, 9]\n@attribute unused "
        "real\n@inputs a\n@outputs y\n@data\n1, <null>, 3\n"
    )
    assert open_table(written(tmp_path, text), ReadOptions()).declared_targets == ["y"]
    assert read_table(written(tmp_path, text)).to_pydict() == {"y": [1], "a": [None]}


def test_libsvm(tmp_path):
    table = read_table(written(tmp_path, "+1 1:0.5 3:2\n-1 2:1\n"))
    assert table.to_pydict() == {
        "label": [1, -1],
        "feature1": [0.5, 0],
        "feature2": [0, 1],
        "feature3": [2, 0],
    }
    with pytest.raises(ValueError, match="limit is 100,000"):
        read_table(written(tmp_path, "1 2000000000:1\n"))


def test_matlab_with_rows_as_columns(tmp_path):
    scipy.io.savemat(
        tmp_path / "d.mat", {"y": np.array([7, 8, 9]), "X": np.arange(6).reshape(2, 3)}
    )
    assert read_table(tmp_path / "d.mat").to_pydict() == {
        "y": [7, 8, 9],
        "X1": [0, 1, 2],
        "X2": [3, 4, 5],
    }
    (tmp_path / "d.mat").write_bytes((tmp_path / "d.mat").read_bytes()[:140])
    with pytest.raises(ValueError, match="damaged"):
        read_table(tmp_path / "d.mat")


def test_excel(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "b.xlsx"
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Title"],
        [],
        [None, "x", "day"],
        [None, 1.234, datetime(2024, 2, 1)],
        [None, "2.5", None],
    ):
        sheet.append(row)
    book.save(path)
    assert read_table(path).to_pydict() == {"x": [1.234, 2.5], "day": [datetime(2024, 2, 1), None]}

    book.active.append(["a", "b"])
    book.save(path)
    with pytest.raises(ValueError, match="--sheet"):
        read_table(path)
    assert read_table(path, sheet="data") == read_table(path, sheet=2)

    sheet["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="1,048,576 rows by 16,384 columns"):
        read_table(path, sheet=2)


def test_folders_and_pandas_indexes(tmp_path):
    frame = pd.DataFrame({"part": list("aab"), "x": [1.0, 2, 3]}, index=[5, 9, 2])
    frame.to_parquet(tmp_path / "hive", partition_cols=["part"])
    assert read_table(tmp_path / "hive").to_pydict() == frame.to_dict("list")
    (tmp_path / "csv").mkdir()
    (tmp_path / "csv" / "1.csv").write_text("x,y\n1,2\n")
    (tmp_path / "csv" / "2.csv").write_text("y,x\n4,3.5\n")
    assert read_table(tmp_path / "csv").to_pydict() == {"x": [1, 3.5], "y": [2, 4]}


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("MM.dd.yyyy", "03.04.2020", (2020, 3, 4)),
        ("yy-MM-dd", "20-01-31", (2020, 1, 31)),
        ("yyyyMMdd", "20200131", (2020, 1, 31)),
        ("d MMM yyyy 'at' h:mm a", "'4 Mar 2020 at 1:05 PM'", (2020, 3, 4, 13, 5)),
        ("yyyy-MM-dd'T'HH:mmZ", "2020-03-04T01:00+0200", (2020, 3, 3, 23)),
        ("", "2020-03-04T05:06:07", (2020, 3, 4, 5, 6, 7)),
    ],
)
def test_an_arff_date_follows_its_own_pattern(read, pattern, cell, moment):
    head = f'@relation r\n@attribute d date "{pattern}"\n@data\n'
    assert read(f"{head}{cell}\n") == {"d": [datetime(*moment)]}
    with pytest.raises(ValueError, match=r"Line 4.*not a date in the declared pattern"):
        read(head + "31/31\n")


MATRIX, LABELS = np.arange(24.0).reshape(8, 3) ** 2, np.array(list("uv") * 4, dtype=object)
COLUMNS = {f"X{j + 1}": column.tolist() for j, column in enumerate(MATRIX.T)}


@pytest.mark.parametrize(
    ("variables", "more"),
    [
        ({"X": MATRIX, "kind": LABELS[:, None]}, {"kind": LABELS.tolist()}),
        ({"X": MATRIX, "kind": LABELS.astype(str)}, {"kind": LABELS.tolist()}),
        ({"data": {"X": MATRIX, "y": MATRIX[:, 0], "note": "text"}}, {"y": COLUMNS["X1"]}),
        ({"X": MATRIX.T, "t": MATRIX.T[:2]}, {"t1": COLUMNS["X1"], "t2": COLUMNS["X2"]}),
        ({"X": MATRIX, "names": np.array(["a", "b", "c"], dtype=object)}, {}),
        ({"rows": np.rec.fromarrays(MATRIX.T, names=list(COLUMNS))}, {}),
    ],
    ids=["cells", "characters", "struct", "transposed", "names", "struct array"],
)
def test_matlab_as_its_users_save_it(tmp_path, variables, more):
    scipy.io.savemat(tmp_path / "d.mat", variables)
    assert read_table(tmp_path / "d.mat").to_pydict() == COLUMNS | more


def test_matlab_version_4_and_variables_that_do_not_fit(tmp_path):
    scipy.io.savemat(path := tmp_path / "d.mat", {"X": MATRIX}, format="4")
    assert read_table(path).to_pydict() == COLUMNS
    for other in ({"mean": MATRIX.mean(axis=0)}, {"X_test": MATRIX[:5]}, {"y": np.arange(7)}):
        scipy.io.savemat(path, {"X": MATRIX} | other)
        with pytest.raises(ValueError, match="do not plainly share their rows"):
            read_table(path)


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


@settings(max_examples=20)
@given(st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 3)), min_size=1, max_size=4))
def test_a_numeric_cell_keeps_its_value_in_any_style(tmp_path_factory, values):
    rows = [["pasted", "x", "mixed"], *(["2,5", x, x] for x in values), ["3,5", 1.125, "4,5"]]
    table = read_table(workbook(tmp_path_factory.mktemp("b") / "b.xlsx", rows), decimal=",")
    assert table["x"].to_pylist() == [*values, 1.125]
    assert table["mixed"].to_pylist() == [*values, 4.5]


def test_text_cells_that_would_merge_as_numbers_stay_text(tmp_path):
    path = workbook(tmp_path / "b.xlsx", [["version", "x"], ["1.1", "1.5"], ["1.10", "2"]])
    assert read_table(path).to_pydict() == {"version": ["1.1", "1.10"], "x": [1.5, 2]}


def test_merged_cells_fill_their_range_but_a_title_does_not(tmp_path):
    def merge(book):
        for cells in ("A1:C1", "B2:C2", "A3:A4", "B5:C5"):
            book.active.merge_cells(cells)

    rows = [["Survey"], ["site", "size"], ["north", 1, 2], [None, 3, 4], ["south", 5]]
    assert read_table(workbook(tmp_path / "b.xlsx", rows, merge)).to_pydict() == {
        "site": ["north", "north", "south"],
        "size": [1, 3, 5],
        "size_2": [2, 4, 5],
    }


def test_a_hidden_sheet_is_not_the_default_and_its_stray_cell_does_no_harm(tmp_path):
    def hide(book):
        book.active["BZ1048576"], book.active.sheet_state = "stray", "hidden"
        book.active = book.create_sheet("Shown")
        for row in (["x", "y"], [1, 2]):
            book.active.append(row)

    path = workbook(tmp_path / "b.xlsx", [["old", "y"], *[[7, 8]] * 9], hide)
    assert read_table(path).to_pydict() == {"x": [1], "y": [2]}
    with pytest.raises(ValueError, match=r"1,048,576 rows by 78 columns.*stray cell"):
        read_table(path, sheet=1)


def test_hives_null_partition_string_views_and_delta_tables(tmp_path):
    table = pa.table({"k": [None, "01", "a/b"], "c": pa.array(list("uvw"), pa.string_view())})
    for row, key in enumerate(["__HIVE_DEFAULT_PARTITION__", "01", "a%2Fb"]):
        (folder := tmp_path / "t" / f"k={key}").mkdir(parents=True)
        pq.write_table(table.select(["c"])[row : row + 1], folder / "0.parquet")
    found = read_table(tmp_path / "t").sort_by("c")
    assert found.to_pydict() == table.to_pydict() and found["c"].type == pa.string()
    (tmp_path / "t" / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="a Delta table"):
        read_table(tmp_path / "t")


def test_many_row_groups_are_read_in_order_from_one_look_at_the_metadata(tmp_path):
    table = pa.table({"x": np.arange(3000.0)})
    pq.write_table(table, tmp_path / "t", row_group_size=10)
    assert len(open_table(tmp_path / "t", ReadOptions()).select({"x": None})) == 1
    assert read_table(tmp_path / "t") == table
