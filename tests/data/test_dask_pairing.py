"""Rows and columns of Dask collections stay paired, on the local schedulers."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import classifier, regressor, surface

from stable_elm import TableEncoder, compare

X, y = surface(300)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=np.arange(300) % 7, w=1 + X[:, 0] ** 2)
INPUTS = list("abc")
REORDERINGS = {
    "sort_values": lambda frame: frame.sort_values("g"),
    "set_index": lambda frame: frame.set_index("g"),
    "shuffle": lambda frame: frame.shuffle("g"),
    "merge": lambda frame: frame.merge(frame[["a"]], on="a"),
}
pytestmark = pytest.mark.filterwarnings("error::stable_elm.DataWarning")


@pytest.fixture(autouse=True)
def threads():
    with dask.config.set(scheduler="threads", num_workers=2):
        yield


def small():
    return regressor("ELM", n_hidden=20)


@pytest.mark.parametrize(
    "reorder", [*REORDERINGS.values(), lambda own: own], ids=[*REORDERINGS, "none"]
)
@pytest.mark.parametrize("from_files", [False, True])
def test_columns_of_one_frame_stay_paired(reorder, from_files, tmp_path):
    lazy, expected = dd.from_pandas(FRAME, 3), small().fit(FRAME[INPUTS], y, FRAME.w)
    if from_files:
        lazy.to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
    frame = reorder(lazy)
    model = small().fit(frame[INPUTS], frame.y, frame.w)
    assert_allclose(model.predict(FRAME), expected.predict(FRAME), atol=1e-7)
    score = model.score(frame[INPUTS], frame.y, frame.w)
    assert score == pytest.approx(expected.score(FRAME, y, FRAME.w))


def test_compare_keeps_the_pairs():
    frame = dd.from_pandas(FRAME, 6).sort_values("g")
    result = compare({"elm": small()}, frame[INPUTS], frame.y, n_repeats=1, n_seeds=0, n_jobs=1)
    assert result.summary["test_error"][0].as_py() < 0.3 * y.std()


def test_rows_from_separate_shuffles_are_refused():
    frame = dd.from_pandas(FRAME, 3).shuffle("g")
    with pytest.raises(ValueError, match="do not share the Dask shuffle"):
        small().fit(frame[INPUTS].to_dask_array(True), frame.y.to_dask_array(True))
    whole = dd.from_pandas(FRAME, 3)
    with pytest.raises(ValueError, match="same index in different orders"):
        small().fit(whole[INPUTS], whole.y.map_partitions(lambda part: part[::-1]))


@pytest.mark.parametrize("n_parts", [None, 1, 3, 7])
def test_targets_are_matched_by_name_however_they_are_cut(n_parts):
    Y = pd.DataFrame({"low": y, "high": 100 - y})
    inputs = FRAME[INPUTS] if n_parts is None else dd.from_pandas(FRAME[INPUTS], n_parts)
    swapped = dd.from_pandas(Y[["high", "low"]], 4)
    model = small().fit(FRAME[INPUTS], Y).partial_fit(inputs, swapped)
    assert_allclose(model.predict(FRAME).mean(axis=0), Y.mean())
    assert model.score(inputs, swapped) == pytest.approx(model.score(FRAME, Y.to_numpy()))


def test_a_classifier_is_scored():
    model, lazy = classifier("ELM").fit(FRAME[INPUTS], y > 0), dd.from_pandas(FRAME, 3)
    assert model.score(lazy, lazy.y > 0) == np.mean(model.predict(FRAME) == (y > 0))


@pytest.mark.parametrize("encoder", [None, TableEncoder()])
def test_a_faulty_row_has_its_number_in_the_whole(encoder):
    spoiled, model = X.copy(), small().set_params(encoder=encoder).fit(X, y)
    spoiled[257, 1] = np.inf
    with pytest.raises(ValueError, match=r"first at row 257\."):
        model.partial_fit(da.from_array(spoiled, 100), y)
    with pytest.raises(ValueError, match=r"first at row 257\."):
        model.fit(da.from_array(spoiled, 100), y)
    with pytest.raises(ValueError, match=r"partition 2.*first at row 57\."):
        model.predict(da.from_array(spoiled, 100)).compute()
