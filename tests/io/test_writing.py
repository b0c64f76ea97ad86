import io

import pyarrow as pa
import pytest

from stable_elm.io.writing import write_csv


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ([3252.713991832851, 2633.8458217508023, 3871.5821619149], "3253,2634,3872"),
        ([1e5 + 1 / 3, 1e5 + 1 / 7], "100000.333,100000.143"),  # they must still differ
        ([1700000000.5, 0.123456, 1 / 3e9, None], "1700000000.5,0.123456,3.333e-10,"),
    ],
)
@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_shortened_numbers(row, shown, is_terminal):
    stream = type("Stream", (io.BytesIO,), {"isatty": lambda _: is_terminal})()
    write_csv([pa.table({str(j): pa.array([x], "float64") for j, x in enumerate(row)})], stream)
    line = stream.getvalue().decode().splitlines()[1]
    if is_terminal:
        assert line == shown
    else:
        assert [float(x) if x else None for x in line.split(",")] == row
