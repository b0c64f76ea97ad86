import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from export.runners import c_library, pointer
from numpy.testing import assert_allclose
from scipy import signal
from scipy.signal import lfilter
from support import regressor, rmse

from stable_elm import NARX, DataWarning, ModelWarning, load, save

pytestmark = pytest.mark.filterwarnings("ignore:.*leaves its training range")
rng = np.random.default_rng(0)
U = pd.DataFrame(rng.uniform(-1, 1, (300, 2)), columns=["steam", "feed"])
Y = signal.lfilter([0, 1], [1, -0.5], U @ [2, -1])
DAYS = pd.date_range("2024-01-01", periods=300)


def linear(*lags, **parameters):
    return NARX(regressor("WellConditionedELM"), *lags, **parameters)


@pytest.mark.parametrize(
    "twin_of", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copied_stepper_goes_its_own_way(twin_of):
    model = linear(1, 1).fit(U, Y)
    stepper = model.start([[0, 0]], [0])
    stepper.step([1, 0])
    twin = twin_of(stepper)
    model.fit(U, 2 * Y)
    assert_allclose([twin.step([0, 1]) for _ in range(3)], [2, 0, -1], atol=1e-9)
    assert_allclose([stepper.step([0, 0]) for _ in range(3)], [2, 1, 0.5], atol=1e-9)


def test_a_stepper_matches_inputs_by_name():
    stepper, row = linear(1, 1).fit(U, Y).start([[0, 0]], [0]), {"feed": 0.0, "x": 9, "steam": 1.0}
    given = row, pd.Series(row), pd.DataFrame([row]), pd.Series([1.0, 0]), [0, 0]
    assert_allclose(list(map(stepper.step, given)), [0, 2, 3, 3.5, 3.75], atol=1e-9)
    with pytest.raises(ValueError, match="u lacks 'steam'"):
        stepper.step({"feed": 1, "Steam": 0})


@pytest.mark.parametrize(
    "index",
    [
        DAYS.to_period(),
        DAYS.date,
        DAYS.astype(str),
        DAYS.tz_localize("UTC"),
        pd.bdate_range("2024", periods=300),
        pd.period_range("1990", periods=300, freq="M"),
        pd.period_range("1900", periods=300, freq="Q"),
    ],
    ids=["periods", "dates", "text", "zoned", "business days", "months", "quarters"],
)
def test_a_gap_is_refused_in_every_kind_of_index_and_before_one_sample(index):
    u, y = U.set_axis(index), pd.Series(Y, index)
    with pytest.raises(ValueError, match="must rise evenly"):
        linear(1, 1).fit(u.drop(index[50]), y.drop(index[50]))
    model = linear(1, 1).fit(u[:200], y[:200])
    for start, stop in [*((t, t + 1) for t in range(200, 206)), (206, 208), (208, 211)]:
        model.partial_fit(u[start:stop], y[start:stop])
    with pytest.raises(ValueError, match="samples from continuing"):
        model.partial_fit(u[212:213], y[212:213])


def test_time_may_be_a_frame_of_one_column():
    assert linear(1, 1).fit(U, Y, time=pd.DataFrame({"t": DAYS})).sample_time_ == 86_400
    with pytest.raises(ValueError, match="time must be one column"):
        linear(1, 1).fit(U, Y, time=U)


@pytest.mark.parametrize("size", [1, 100])
def test_forgetting_keeps_the_dynamics_through_a_rest_and_then_goes_on(size, tmp_path):
    rng = np.random.default_rng(0)
    model = linear(1, 1).fit(U, Y + rng.normal(0, 0.01, 300))
    with pytest.warns(DataWarning, match="at rest"):
        for start in range(0, 400, size):
            at_rest = np.full((size, 2), 0.25), rng.normal(0.5, 0.01, size)
            model.partial_fit(*at_rest, forgetting=0.9, new_record=start == 0)
    assert_allclose(
        np.r_[model.coefficients()[0].ravel(), model.coefficients()[1].ravel()],
        [0.5, 2, -1],
        atol=0.02,
    )
    save(model, tmp_path / "m.elm")
    model = load(tmp_path / "m.elm").partial_fit(U, 2 * Y, forgetting=0.9, new_record=True)
    assert_allclose(model.coefficients()[1].ravel(), [4, -2], atol=1e-6)


def test_a_short_record_does_not_hide_a_delay():
    u = rng.normal(size=400)
    y = signal.lfilter([0] * 12 + [1], [1, -0.8], u) + rng.normal(0, 0.01, 400)
    with pytest.warns(DataWarning, match="Records 1 are too short"):
        assert 12 in linear().fit([u, u[:10]], [y, y[:10]]).input_lags_


def test_an_unstable_plant_under_feedback_is_identified_for_short_horizons():
    rng, u, y = np.random.default_rng(0), np.zeros(600), np.zeros(600)
    for t, reference in enumerate(np.repeat(rng.normal(size=200), 3)[1:], 1):
        y[t] = 1.2 * y[t - 1] + u[t - 1] + rng.normal(0, 0.02)
        u[t] = reference - 0.7 * y[t]
    with pytest.warns(ModelWarning, match="looks unstable"):
        unasked = linear().fit(u[:400], y[:400])
    for model in (unasked, linear(horizon=3).fit(u[:400], y[:400])):
        assert rmse(model.predict(u, y)[400:], y[400:]) < 0.025
        assert np.abs(np.linalg.eigvals(model.to_dlti().A)).max() == pytest.approx(1.2, abs=0.02)


def test_a_model_chosen_for_a_free_run_predicts_one_step_as_least_squares_does(tmp_path):
    rng = np.random.default_rng(3)
    u = np.repeat(rng.uniform(0, 2, 120), 5)
    upset = lfilter([1], [1, -1.8, 0.82], rng.normal(0, 0.03, 600))
    y = np.tanh(lfilter([0, 0.2], [1, -0.8], u - 1) * 4) + upset
    model = NARX(None, 8, 8, random_state=0).fit(u[:400], y[:400])
    rows = np.column_stack([np.roll(own, lag) for own in (y, u) for lag in range(1, 9)] + [u**0])
    plain = rows[400:] @ np.linalg.lstsq(rows[8:400], y[8:400])[0]
    ahead = model.predict(u, y)[400:]
    assert_allclose(ahead, plain, atol=1e-8)
    assert abs(model.estimator_.predict(rows[400:, :-1])[:, 0] - plain).max() > 0.01
    stepper = model.start(u[:400], y[:400])
    assert np.allclose([stepper.step(u[t], y[t - 1]) for t in range(400, 600)], ahead)
    library, state, found = c_library(model, tmp_path / "m.c"), np.zeros(1000), np.zeros(1)
    library.m_start(pointer(state), pointer(u[392:]), pointer(y[392:]))
    library.m_step(pointer(state), pointer(u[400:]), pointer(y[399:]), pointer(found))
    assert found[0] == pytest.approx(ahead[0])
