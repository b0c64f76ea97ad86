import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stable_elm import TableEncoder

CELLS = {
    "mass": [1.0, None, 5.0, 2.0],
    "kind": ["b", "a", None, "b"],
    "flag": [True, False, True, True],
}


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c).convert_dtypes()]
)
def test_a_small_table_by_hand(make):
    encoder = TableEncoder().fit(make(CELLS))
    assert encoder.get_feature_names_out().tolist() == [
        "mass",
        "mass:missing",
        "kind=a",
        "kind=b",
        "kind:missing",
        "flag",
    ]
    expected = [[1, 0, 0, 1, 0, 1], [2, 1, 1, 0, 0, 0], [5, 0, 0, 0, 1, 1], [2, 0, 0, 1, 0, 1]]
    assert_array_equal(encoder.transform(make(CELLS)), expected)
    new = make({"flag": [False], "kind": ["unseen"], "mass": [float("nan")]})
    assert_array_equal(encoder.transform(new), [[2, 1, 0, 0, 0, 0]])


def test_an_array_of_mixed_cells():
    rows = [[1.5, "a"], [None, "b"], [2.5, float("nan")]]
    assert_array_equal(
        TableEncoder().fit_transform(rows),
        [[1.5, 0, 1, 0, 0], [1.5, 1, 0, 1, 0], [2.5, 0, 0, 0, 1]],
    )


def test_numbered_categories_match_in_any_type():
    encoder = TableEncoder().fit(pd.DataFrame({"k": pd.Categorical([1, 2])}))
    for values in ([2], [2.0], ["2"]):
        assert_array_equal(encoder.transform(pd.DataFrame({"k": values})), [[0, 1]])


def test_dates_are_seconds_with_the_cycles_that_they_span():
    days = [datetime.date(1970, 1, 1) + datetime.timedelta(n) for n in (0, 7, 10)]
    encoder = TableEncoder().fit(pl.DataFrame({"d": days}))
    assert encoder.get_feature_names_out().tolist() == ["d", "d:week_sin", "d:week_cos"]
    zoned = pd.DataFrame({"d": pd.to_datetime(["1970-01-08 02:00+02:00"])})
    assert_allclose(encoder.transform(zoned), [[7 * 86400, 0, 1]], atol=1e-9)


def test_iso_dates_left_as_text_are_dates():
    frame = pd.DataFrame({"d": [f"1970-01-{day:02}" for day in range(1, 26)]})
    assert_array_equal(TableEncoder().fit_transform(frame)[:, 0], 86400 * np.arange(25))


def test_only_the_commonest_levels_are_kept():
    frame = pd.DataFrame({"k": list("aaabbc")})
    assert TableEncoder(max_categories=2).fit(frame).get_feature_names_out().tolist() == [
        "k=a",
        "k=b",
    ]


def test_a_stray_word_is_announced_and_changed_kinds_are_refused():
    with pytest.warns(UserWarning, match="'x' holds numbers, so 'oops' counts as missing"):
        TableEncoder().fit(pd.DataFrame({"x": [*map(str, range(30)), "oops"]}))
    encoder = TableEncoder().fit(pd.DataFrame({"x": [1.0, 2.0]}))
    for cell in ("oops", np.inf, pd.Timestamp("2020-01-01")):
        with pytest.raises(ValueError, match="Column 'x'"):
            encoder.transform(pd.DataFrame({"x": [cell]}))
