"""One rule for what a category, a date and a missing cell are, in any container and batch."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, classifier, quick, regressor

from stable_elm import ExtrapolationWarning, HiddenLayer, TableEncoder

pytestmark = pytest.mark.filterwarnings(
    "error::stable_elm.ExtrapolationWarning", "ignore:X does not have valid feature names"
)
BINS = pd.cut([0.5, 2], [0, 1, 2.5])
DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]
SAME_VALUES = {
    "whole": [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", "2.0"], np.float32([1, 2]), [1, "2.00"]],
    "long": [[2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]],
    "decimal": [[0.1, 0.3], ["0.1", "0.3"], np.float32([0.1, 0.3])],
    "truth": [[False, True], ["False", "True"], ["FALSE", "TRUE"], [0, 1]],
    "bins": [BINS, BINS.astype(object), BINS.astype(str), ["(0, 1]", "(1, 2.5]"]],
    "days": [DAYS, pd.to_datetime(DAYS), ["2024-01-01", "2024-01-02"]],
    "words": [["a", "b"], [b"a", b"b"], pd.array(["a", "b"], "string[pyarrow]")],
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.table(frame),
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame, 3),
    "records": lambda frame: frame.to_records(index=False),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": np.where(np.arange(60) % 7, rng.normal(size=60), np.nan),
        "code": rng.choice(["01", "02", "2", "A7"], 60),
        "grade": rng.choice(["1", "2", "3"], 60),
        "open": rng.random(60) < 0.5,
        "when": pd.Series(pd.date_range("2024-01-01", periods=60, freq="50h")).mask(
            np.arange(60) == 5
        ),
    }
)
y = (FRAME.code == "02") + FRAME.grade.astype(int) ** 2 + FRAME.open + rng.normal(0, 0.1, 60)


@pytest.mark.parametrize("spellings", SAME_VALUES.values(), ids=SAME_VALUES)
def test_a_value_is_one_category_however_it_is_spelt(spellings):
    for fitted in spellings:
        encoder = TableEncoder().fit(pd.DataFrame({"k": fitted}).astype("category"))
        for later in (pd.DataFrame({"k": values}) for values in spellings):
            for table in (later, later.astype("category"), later.astype(object).to_numpy()):
                assert_array_equal(encoder.transform(table), np.eye(2))


def test_spellings_merge_in_fit_but_codes_and_versions_do_not():
    cells = ["1", "1.0", 1, "01", "1.1", "1.10"]
    encoder = TableEncoder().fit(pd.DataFrame({"k": cells}))
    assert encoder.get_feature_names_out().tolist() == ["k=01", "k=1", "k=1.1", "k=1.10"]
    with pytest.warns(ExtrapolationWarning, match="'001'"):
        assert not encoder.transform(pd.DataFrame({"k": ["001"]})).any()


def test_a_boolean_column_takes_its_words():
    encoder = TableEncoder().fit(pd.DataFrame({"k": [True, False]}))
    for values in (["true", "False"], pd.Categorical([True, False])):
        assert_array_equal(encoder.transform(pd.DataFrame({"k": values})), [[1], [0]])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("family", ["ELM", "AutoELM"])  # the others read tables as ELM does
def test_the_container_does_not_matter(family, container):
    table = CONTAINERS[container](FRAME)
    model, other = (quick(family, encoder=TableEncoder()).fit(t, y) for t in (FRAME, table))
    for predicted in (model.predict(table), other.predict(table)):
        assert_allclose(np.asarray(predicted), model.predict(FRAME), atol=1e-6)


@pytest.mark.parametrize("container", ["lazy polars", "record batch", "dask", "records"])
def test_columns_are_matched_by_name_in_lazy_containers(container):
    frame, convert = FRAME[["x", "open"]].fillna(0), CONTAINERS[container]
    for model in (regressor("ELM"), HiddenLayer(5), TableEncoder()):
        model.fit(convert(frame), y)
        apply = getattr(model, "predict", None) or model.transform
        assert_allclose(np.asarray(apply(convert(frame[["open", "x"]]))), apply(frame))


@pytest.fixture(scope="module")
def models():
    return [quick(family, encoder=TableEncoder()).fit(FRAME, y) for family in FAMILIES]


@given(
    rows=st.lists(st.integers(0, 59), min_size=1, max_size=3),
    container=st.sampled_from(sorted(CONTAINERS.keys() - {"dask"})),
)
def test_a_row_alone_equals_the_row_in_a_batch(models, rows, container):
    few = CONTAINERS[container](FRAME.iloc[rows].reset_index(drop=True))
    for model in models:
        together = np.array(model.predict_interval(FRAME))[:, rows]
        assert_allclose(model.predict_interval(few), together, atol=1e-7)


@pytest.mark.parametrize(
    ("zone", "hours"), [("Z", 0), ("+09:00", 9), (" -0330", -3.5), ("", 0), (".000000000 UTC", 0)]
)
def test_iso_text_is_a_date_in_any_zone(zone, hours):
    stamps = [f"1970-01-{day:02}T12:00:00" for day in range(1, 26)]
    encoder = TableEncoder().fit(pd.DataFrame({"t": [stamp + zone for stamp in stamps]}))
    mixed = pd.DataFrame({"t": [stamps[0] + zone, stamps[1], stamps[2] + "+01:00"]})
    assert_array_equal(encoder.transform(mixed)[:, 0] / 3600, [12 - hours, 36, 59])


def test_nat_and_masked_cells_are_missing():
    days = np.array(["1970-01-02", "NaT", "1970-01-04"], "M8[D]")[:, None]
    masked = np.ma.masked_equal([[86400.0], [-999], [3 * 86400]], -999)
    for table in (days, days.astype("M8[ns]"), np.array([[*day] for day in days], object), masked):
        encoded = TableEncoder().fit_transform(table)
        assert_array_equal(encoded, [[86400, 0], [86400, 1], [3 * 86400, 0]])
    three = np.arange(3.0)
    for model, inputs, target in (
        (regressor("ELM"), days, three),
        (regressor("ELM"), three[:, None], pd.Series(days[:, 0] - days[0, 0])),
        (classifier("ELM"), three[:, None], days[:, 0]),
        (HiddenLayer(), days, None),
        (HiddenLayer(), [list(day) for day in days], None),
        (HiddenLayer(), np.array([[1.0], [days[1, 0]], [2.0]], object), None),
    ):
        with pytest.raises(ValueError, match=r"contains NaN.*row 1"):
            model.fit(inputs, target)


def test_masked_labels_and_weights_are_refused():
    X, masked = np.arange(4.0)[:, None], np.ma.masked_equal([1, 2, 9, 1], 9)
    with pytest.raises(ValueError, match="masked labels"):
        classifier("ELM").fit(X, masked)
    with pytest.raises(ValueError, match="sample_weight must be finite"):
        regressor("ELM").fit(X, X[:, 0], masked)


def test_the_unit_of_a_time_array_does_not_matter():
    days, waits = np.arange(40).astype("M8[D]")[:, None], np.arange(40).astype("m8[h]")
    model = regressor("WellConditionedELM").fit(days, waits)
    model.partial_fit(days.astype("M8[ns]"), waits.astype("m8[s]"))
    assert_allclose(model.predict(days + np.timedelta64(720, "m")), np.arange(40) + 0.5, atol=1e-8)
