"""Records that can be read in two ways, each beside its mirror; and their time stamps."""

from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support import regressor, rmse

from stable_elm import NARX, DataWarning, identify, save
from stable_elm.dynamics.records.prepare import without_codes
from stable_elm.dynamics.records.rival_readings import catches_up

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lag(u, pole=0.8, delay=1):
    return lfilter([0] * delay + [1 - pole], [1, -pole], u)


def linear_narx():
    return NARX(regressor("ELM", n_hidden=10, activation="linear"), 1, 2, random_state=0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gain", [0.0, 0.01])
def test_a_value_spelt_as_a_code_is_a_gap_unless_the_output_answers_it(seed, gain):
    rng = np.random.default_rng(seed)
    usual = np.repeat(rng.integers(0, 12, 40), 10) * 10.0
    u = np.where(np.repeat(np.arange(50) % 12 == 5, 8), -999.0, usual)
    upset = rng.normal(0, 0.02, 400).cumsum()
    for acting, is_measured in ((u, gain > 0), (usual, False)):
        y = gain * lag(acting, delay=4) + upset
        screened = without_codes(np.c_[y, u], ["y", "u"], 1)
        assert np.array_equal(np.isnan(screened[:, 1]), (u == -999) & (not is_measured))


def test_held_values_catch_up_but_those_that_rest_or_are_coarse_do_not():
    signal = lag(np.random.default_rng(0).normal(size=3000), 0.97) * 50
    held = np.repeat(signal[::20], 20)
    assert catches_up(held) and catches_up(held.round())
    assert not catches_up(np.maximum(signal - 5, 0))
    assert not catches_up(np.round(signal / 10))
    assert not catches_up(np.round(np.linspace(100, 20, 3000)))


def test_a_plant_that_answers_only_changes_is_not_taken_for_a_controller():
    u = np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], 60), 10)
    y = lfilter([1, -1], [1, -0.7], u) + np.random.default_rng(1).normal(0, 0.001, 600)
    model = NARX(regressor("ELM", n_hidden=10, activation="linear"), 1, [0, 1]).fit(u, y)
    assert rmse(model.simulate(u, y[:5]), y) < 0.02


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzoffset("CET", -12_600),
        timezone(timedelta(hours=2), "local"),
        tz.gettz(),
        tz.gettz("America/Chicago"),
        tz.tzlocal(),
        tz.UTC,
    ],
)
def test_a_forecast_goes_on_in_any_kind_of_zone(zone):
    index = pd.date_range("2024-01-20", periods=70, freq="D", tz=zone)
    values = np.random.default_rng(0).normal(size=45).cumsum()
    model = NARX(regressor("ELM", n_hidden=5), 2).fit(None, pd.Series(values, index[:45]))
    assert model.forecast(25)["time"].to_pylist() == list(index[45:])


@pytest.mark.parametrize("start", ["2025-03-10", "2025-10-06"])
def test_predictions_follow_the_wall_clock_across_a_change_of_time(start):
    times = pd.date_range(start, periods=24 * 24, freq="h", tz="Europe/Paris")
    shape = 30.0 * (times.hour.to_numpy() // 6 == 2)
    load = pd.Series(100 + shape + np.random.default_rng(0).normal(size=len(times)), times)
    model = NARX(season=24, random_state=0).fit(None, load[: 24 * 18])
    assert rmse(model.predict(None, load)[24 * 18 :], load[24 * 18 :]) < 1.6


def test_a_repeated_stamp_is_named_and_can_be_averaged():
    days = pd.date_range("2024-03-01", periods=40).repeat([1] * 9 + [2] + [1] * 30)
    y = np.random.default_rng(0).normal(size=41)
    with pytest.raises(ValueError, match="stamp 2024-03-10 has more than one row"):
        identify(None, y, time=days)
    forecast = identify(None, y, time=days, every="1d").forecast(1)
    assert forecast["time"][0].as_py() == pd.Timestamp("2024-04-10")


def test_a_long_outage_splits_a_series_but_scattered_blanks_are_refused():
    y = (
        5
        + np.sin(2 * np.pi * np.arange(1000) / 10)
        + np.random.default_rng(0).normal(0, 0.05, 1000)
    )
    with pytest.warns(DataWarning, match="split the record"):
        model = identify(None, np.r_[y[:200], np.full(600, np.nan), y[800:990]], season=10)
    assert rmse(model.forecast(10)["prediction"].to_numpy(), y[990:]) < 0.1
    with pytest.raises(ValueError, match="too much to fill in"):
        identify(None, np.where(np.arange(1000) % 2, np.nan, y), season=10)


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_sensor_knows_an_upset_only_if_it_was_sampled(is_sampled, is_later):
    rng = np.random.default_rng(0)
    u = np.sin(np.arange(1200) / 7) + rng.normal(0, 0.1, 1200)
    u[800:900] -= 6
    y = np.where(np.arange(1200) % 10 == 0, lag(u) + rng.normal(0, 0.05, 1200), np.nan)
    if not is_sampled:
        y[800:1000] = np.nan
    n = 600 if is_later else 1200
    sensor = identify(u[:n], y[:n], drop_outliers=False, random_state=0)
    if is_later:
        sensor.partial_fit(u[n:], y[n:])
    stepper = sensor.start(u[:850])
    stepper.step(u[850])
    assert stepper.reading.status.startswith("out of range") != is_sampled


@pytest.fixture(scope="module")
def two_inputs():
    u = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    return linear_narx().fit(u, pd.Series(2 * lag(u.a) - lag(u.b, delay=2), name="y"))


def test_step_responses_are_exported_as_a_table(two_inputs, cli):
    save(two_inputs, "plant.elm")
    for _ in range(2):  # the second replaces the first
        cli("export", "plant.elm", "-o", "steps.csv")
    steps = pd.read_csv("steps.csv", index_col="sample")
    assert list(steps) == ["y:a", "y:b"] and len(steps) > 30
    assert_allclose(steps["y:a"], 2 * (1 - 0.8**steps.index), atol=1e-3)
    assert_allclose(steps["y:b"], -(1 - 0.8 ** np.maximum(steps.index - 1, 0)), atol=1e-3)


def test_a_linear_model_is_linearized_without_an_operating_point(two_inputs):
    system = two_inputs.linearize()
    gains = system.C @ np.linalg.solve(np.eye(len(system.A)) - system.A, system.B) + system.D
    assert_allclose(gains, [[2, -1]], atol=1e-3)


@pytest.mark.parametrize("is_even", [True, False])
def test_a_column_named_as_a_time_is_one_only_if_it_rises_evenly(cli, is_even):
    rng = np.random.default_rng(0)
    u, other = rng.normal(size=200), np.arange(200) / 4 if is_even else rng.random(200)
    pd.DataFrame({"dwell_time": other, "u": u, "y": lag(u)}).to_csv("log.csv", index=False)
    said = cli("identify", "log.csv", "--output-lags", 1, "--input-lags", 1, "--json").stdout
    assert ('"input": "dwell_time"' in said) != is_even
