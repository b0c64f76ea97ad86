import pickle

import numpy as np
import pandas as pd
import pytest
from export.runners import run_c_plant
from numpy.testing import assert_allclose
from support import rmse

from stable_elm import NARX, DataWarning, ModelWarning, identify, load, save
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.seasonal.fit.seasons import found_season

pytestmark = pytest.mark.filterwarnings("ignore:On held-out forecasts")


def sales(n, seed=0, season=12):
    rng, t = np.random.default_rng(seed), np.arange(n)
    pattern = np.random.default_rng(season).normal(0, 0.25, season)[t % season]
    return np.exp(4 + np.cumsum(rng.normal(0.01, 0.01, n)) + pattern + rng.normal(0, 0.03, n))


def test_a_growing_season_is_found_and_beats_repeating_it():
    y = sales(72)
    model = identify(None, y[:48], random_state=0)
    table = model.forecast(24)
    assert model.season_ == 12 and table.column_names == ["time", "prediction", "lower", "upper"]
    assert table["time"].to_pylist() == list(range(48, 72))
    assert rmse(table["prediction"], y[48:]) < 0.5 * rmse(np.tile(y[36:48], 2), y[48:])


@pytest.mark.parametrize("season", [1, 4, 7, 13, 168])
def test_seasons_are_found(season):
    series = (sales(max(6 * season, 60), seed, season)[:, None] for seed in range(10))
    assert sum(found_season(Record(y[:, :0], y)) == season for y in series) >= 9


def test_an_exact_season_is_continued_exactly():
    y = np.tile([3.0, -1, 4, 0], 12)
    assert_allclose(identify(None, y[:40]).forecast(8)["prediction"], y[40:], atol=1e-9)
    assert_allclose(identify(None, np.zeros(20)).forecast(3)["upper"], 0)


def test_bands_hold_and_widen():
    held, widths = [], []
    for seed in range(12):
        y = sales(84, seed)
        table = NARX(season=12).fit(None, y[:60]).forecast(24, coverage=0.8).to_pandas()
        held.append(np.mean((table.lower < y[60:]) & (y[60:] < table.upper)))
        widths.append(np.log(table.upper / table.lower))
    assert 0.7 < np.mean(held) < 0.97 and np.mean(widths, 0)[-1] > 1.3 * np.mean(widths, 0)[0]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2019-01-01", periods=60, freq="MS"),
        pd.date_range("2019-01-31", periods=60, freq="ME"),
        pd.date_range("2010-01-01", periods=60, freq="QS", tz="Asia/Tokyo"),
        pd.date_range("1960-12-31", periods=60, freq="YE"),
        pd.bdate_range("2024-02-01", periods=60, tz="Europe/Berlin"),
        pd.date_range("2035-08-01", periods=60, freq="MS", tz="Europe/Berlin"),  # summers past 2037
        pd.date_range("2024-02-10 09:30", periods=60, freq="D", tz="Europe/Berlin"),
        pd.date_range("2024-03-29", periods=60, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-01-01", periods=60, freq="28D"),
        pd.date_range("2024-01-01", periods=60, freq="100ms"),
        pd.timedelta_range(0, periods=60, freq="5min"),
        pd.Index(range(1900, 2020, 2)),
        pd.Index(np.arange(60) / 4),
    ],
    ids=lambda index: getattr(index, "freqstr", None) or str(index.dtype),
)
def test_time_goes_on_as_pandas_would(index):
    y = pd.Series(sales(60, season=4), index)
    model = pickle.loads(pickle.dumps(NARX(season=4).fit(None, y.iloc[:40])))
    assert model.forecast(20)["time"].to_pylist() == list(index[40:])
    model.partial_fit(None, y.iloc[40:41]).partial_fit(None, y.to_numpy()[41:44])
    assert model.forecast(16)["time"].to_pylist() == list(index[44:])


def test_months_and_quarters_may_be_text():
    for periods in (pd.period_range("2020", periods=25, freq=own) for own in "MQ"):
        model = NARX(season=4).fit(None, sales(24), time=periods[:24].astype(str).tolist())
        assert model.forecast(1)["time"][0].as_py() == periods[24].start_time


@pytest.mark.parametrize("n_inputs, n_outputs", [(0, 1), (2, 2)])
def test_every_way_to_run_agrees(n_inputs, n_outputs, tmp_path):
    u = np.random.default_rng(0).normal(size=(90, n_inputs))
    y = np.c_[sales(90), sales(90, 1) - 80 + 5 * u.sum(axis=1)][:, :n_outputs].squeeze()
    given = (lambda rows: u[rows]) if n_inputs else (lambda rows: None)
    save(NARX(season=12).fit(given(slice(70)), y[:70]), tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    table, first = model.forecast(20, given(slice(70, 90))), 70 - model.n_initial_
    free = np.array(table.columns[1::3]).T.squeeze()
    ahead = model.predict(given(slice(90)), y)[70:]
    assert_allclose(model.simulate(u, y[:70])[70:], free)
    for expected, is_measured in ((free, False), (ahead, True)):
        stepper = model.start(u[:70], y[:70])
        steps = [stepper.step(u[t], y[t - 1] if is_measured else None) for t in range(70, 90)]
        assert_allclose(steps, expected)
        assert_allclose(run_c_plant(model, tmp_path, u[first:], y[first:], is_measured), expected)


def test_an_input_and_a_calendar_season_are_both_used():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=110)
    cold = pd.DataFrame({"cold": rng.normal(size=110)}, days)
    y = (
        5 * cold.cold
        + np.where(days.day_of_week < 5, 10, -10)
        + np.cumsum(rng.normal(0.5, 0.1, 110))
    )
    model = identify(cold[:45], y[:45], random_state=0)
    assert model.season_ == 7
    assert rmse(model.forecast(7, cold[45:52])["prediction"], y[45:52]) < 2
    for u, message in [
        (None, "needs their next 7"),
        (cold[45:50], "5 samples"),
        (cold[46:53], r"\+1 samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(7, u)


def test_a_cycle_that_is_no_season_goes_to_narx():
    wave = np.sin(0.3 * np.arange(80))
    model = identify(None, wave[:60], random_state=0)
    assert model.season_ is None
    assert_allclose(model.forecast(20)["prediction"], wave[60:], atol=1e-6)


def test_noise_round_a_level_is_forecast_as_that_level():
    y = np.random.default_rng(1).normal(50, 1, 80)
    assert_allclose(identify(None, y, random_state=0).forecast(20)["prediction"][5:], 50, atol=0.5)


@pytest.mark.parametrize("growth", [-0.02, 0.05])
def test_a_noisy_last_change_does_not_compound_but_a_steady_growth_goes_on(growth):
    trend = 5000 * np.exp(growth * np.arange(68))
    for seed in range(6):
        noise = np.r_[np.random.default_rng(seed).normal(0, 0.3, 48), -0.5, 0.5]
        model = identify(None, trend[:50] * np.exp(noise), season=1, random_state=0)
        assert 0.4 < model.forecast(18)["prediction"][-1].as_py() / trend[-1] < 2.5


def test_a_missed_season_is_warned_of():
    y = np.tile([0.0] * 9 + [9], 12) + np.random.default_rng(0).normal(0, 0.1, 120)
    with pytest.warns(ModelWarning, match="repeating the last season of 10 .* Pass season=10"):
        NARX(output_lags=2).fit(None, y)


def test_blanks_are_filled_with_the_season_and_last_ones_are_forecast():
    y = np.tile([3.0, -1, 40, 0], 11)
    blank = np.where(np.isin(np.arange(44), [0, 38, 42, 43]), np.nan, y)
    with pytest.warns(DataWarning) as caught:
        table = identify(None, blank, season=4).forecast(2)
    assert "Bridged 1" in str(caught[0].message) and table["time"].to_pylist() == [42, 43]
    assert_allclose(table["prediction"], [40, 0], atol=1e-9)


def test_a_season_seen_twice_and_a_late_gap_and_a_spike_still_give_a_forecast():
    y = sales(72)
    assert identify(None, y[:26]).season_ == 12
    for faulty, message in [
        (np.where(abs(np.arange(60) - 45) < 5, np.nan, y[:60]), "Bridged 9"),
        (np.where(np.arange(60) == 14, 1e9, y[:60]), "1000000000.0 in 'y0'|Bridged 1"),
    ]:
        with pytest.warns(DataWarning, match=message):
            table = identify(None, faulty, season=12).forecast(12)
        assert rmse(np.log(table["prediction"]), np.log(y[60:])) < 0.25


def test_bad_requests_are_named():
    y = sales(48)
    for call, message in [
        (lambda: identify(None, y[:20], season=12), "needs 24 samples in a row"),
        (lambda: identify(None, y[:1]), "A forecast needs 9 samples"),
        (lambda: identify(None, y, season="yearly"), "season must be an integer"),
        (lambda: identify(None, np.where(np.arange(48) % 2, y, np.nan)), "too much to fill in"),
        (lambda: NARX(output_lags=2, season=12).fit(None, y), "no estimator, lags"),
        (lambda: NARX(season=12).fit(None, y).forecast(0), "horizon must be"),
        (lambda: NARX(season=12).fit(None, y).linearize(), "no equilibrium"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.warns(DataWarning, match="works in logarithms"):
        NARX(season=12).fit(None, y**3).partial_fit(None, [0.0])
