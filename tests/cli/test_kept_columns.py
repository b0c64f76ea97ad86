"""A kept column has its type in a workbook, unless that would change what it says."""

from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import regressor

from stable_elm import save

TYPED = {
    "km": (["83,4", "", "7"], [83.4, None, 7]),
    "day": (["30.03.2024", "01.04.2024", ""], [datetime(2024, 3, 30), datetime(2024, 4, 1), None]),
}
AS_WRITTEN = {
    "zip": ["01234", "99501", "10001"],
    "key": ["1234567890123456789", "1234567890123456790", "5"],
    "version": ["1.1", "1.10", "2.5"],
    "lab": ["3,5", "n/a", "4"],
    "share": ["7,5%", "8%", "9%"],
    "zoned": ["2024-03-30 15:15+01:00"] * 3,
    "unclear": ["01/02/2024", "02/03/2024", "03/04/2024"],
}


def kept(cli, source, names):
    X = pd.DataFrame({"x": np.arange(30.0)})
    save(regressor("ELM").fit(X, X.x), "m.elm")
    cli("predict", "m.elm", source, "-o", "out.xlsx", *(f"--keep={name}" for name in names))
    columns = zip(*openpyxl.load_workbook("out.xlsx").active.values, strict=True)
    return {name: cells for name, *cells in columns if name in names}


@pytest.mark.parametrize("names", [list(TYPED), list(AS_WRITTEN)])
def test_from_a_text_file(cli, names):
    written = {name: cells for name, (cells, _) in TYPED.items()} | AS_WRITTEN
    expected = {name: values for name, (_, values) in TYPED.items()} | AS_WRITTEN
    pd.DataFrame(written)[names].assign(x=[1, 2, 3]).to_csv("d.csv", sep=";", index=False)
    assert kept(cli, "d.csv", names) == {name: expected[name] for name in names}


def test_from_a_workbook(cli):
    cells = {name: values for name, (_, values) in TYPED.items()} | {"code": ["12", "13", "14"]}
    cells["third"] = [1.234, 2.5e-7, 123456789012345]
    pd.DataFrame(cells).assign(x=[1, 2, 3]).to_excel("d.xlsx", index=False)
    assert kept(cli, "d.xlsx", list(cells)) == cells
