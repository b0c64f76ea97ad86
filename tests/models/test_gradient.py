import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, quick, regressor, surface

from stable_elm import TableEncoder

X, y = surface(150)
UNITS = np.array([1e-3, 1, 1e4])
X, NEW = np.exp(X) * UNITS, np.exp(surface(15, seed=1)[0]) * UNITS


def central_differences(predict, rows, steps):
    return np.stack(
        [
            (predict(rows + step) - predict(rows - step)) / (2 * step.sum())
            for step in np.diag(steps)
        ],
        axis=-1,
    )


@pytest.mark.parametrize(
    "model",
    [
        *map(quick, FAMILIES),
        *(
            regressor("ELM", n_hidden=20, activation=name, direct_links=True)
            for name in ("tanh", "relu", "sine")
        ),
        regressor("StaELM", n_hidden=7),
        regressor("HNBKM", n_hidden=30, solver="low_rank"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("target", [np.exp(y), np.c_[y, y**2]], ids=["one", "two"])
def test_it_matches_finite_differences(model, target):
    expected = central_differences(model.fit(X, target).predict, NEW, 1e-5 * UNITS)
    assert_allclose(model.predict_gradient(NEW) * UNITS, expected * UNITS, rtol=1e-3, atol=1e-3)


def test_local_detail(rough_model):
    model, inputs, _ = rough_model
    rows = inputs[:20] + 0.003
    expected = central_differences(model.predict, rows, np.full(2, 1e-6))
    assert_allclose(model.predict_gradient(rows), expected, rtol=1e-3, atol=1e-3)


def test_a_linear_law_in_the_users_units_with_nan_where_there_is_no_slope():
    rng = np.random.default_rng(0)
    days, kind = rng.integers(0, 5, 60), rng.choice(["a", "b"], 60)
    frame = pd.DataFrame({"kind": kind, "mm": rng.normal(0, 1e3, 60), "gappy": rng.random(60)})
    frame["day"] = pd.to_datetime(days, unit="D")
    frame.loc[0, "gappy"] = np.nan
    target = 0.002 * frame.mm - 3 * frame.gappy.fillna(0) + 8.64 * days + (kind == "a")
    model = regressor("ELM", n_hidden=0, direct_links=True, alpha=0, encoder=TableEncoder())
    slopes = model.fit(frame, target).predict_gradient(frame[frame.columns[::-1]][:2])
    assert_allclose(slopes, [[np.nan, 0.002, np.nan, 1e-4], [np.nan, 0.002, -3, 1e-4]])


def test_a_dates_slope_includes_its_cycles():
    seconds = np.random.default_rng(0).uniform(0, 3 * 86_400, 200)
    frame = pd.DataFrame({"when": pd.to_datetime(seconds, unit="s")})
    angle = 2 * np.pi * seconds / 86_400
    model = regressor("ELM", n_hidden=0, direct_links=True, alpha=0, encoder=TableEncoder())
    slopes = model.fit(frame, np.sin(angle) + 2 * np.cos(angle)).predict_gradient(frame)[:, 0]
    assert_allclose(slopes * 86_400 / (2 * np.pi), np.cos(angle) - 2 * np.sin(angle), atol=1e-6)


def test_many_rows_and_dask():
    model, rows = quick("StaELM").fit(X, y), np.tile(NEW, (400, 1))
    expected = np.tile(model.predict_gradient(NEW), (400, 1))
    assert_allclose(model.predict_gradient(rows), expected, rtol=1e-6)
    lazy = model.predict_gradient(da.from_array(rows[:30], chunks=(10, 3)))
    assert_allclose(lazy.compute(scheduler="synchronous"), expected[:30], rtol=1e-6)
