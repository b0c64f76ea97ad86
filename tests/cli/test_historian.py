"""A historian's export, in each of its forms, gives the clean log's gain."""

import json

import casadi
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from stable_elm import DataWarning, identify, load, read_table

RNG = np.random.default_rng(0)
VALVE = 40 + np.repeat(RNG.integers(-5, 6, 16), 25) * 1.0
HEAT = 80 + lfilter([0, 0, 0.3], [1, -0.8], VALVE - VALVE[0]) + RNG.normal(0, 0.02, 400)
TIMES = pd.date_range("2025-11-03 06:00", periods=400, freq="10s")
CLEAN = pd.DataFrame({"Time": TIMES, "TV-7": VALVE, "TI-9": HEAT.round(3)})
QUICK = "--target", "TI-9", "--output-lags", 1, "--input-lags", "2,", "--model", "well-conditioned"
SPOILED = np.isin(np.arange(400), [33, 34, 170, 251])


def on_change():
    stored, last = CLEAN.copy(), -np.inf
    stored.loc[stored["TV-7"].diff() == 0, "TV-7"] = np.nan
    for t, value in enumerate(HEAT):
        stored.loc[t, "TI-9"], last = (value, value) if abs(value - last) > 0.05 else (np.nan, last)
    return stored.dropna(subset=["TV-7", "TI-9"], how="all")


def by_tag():
    rows = on_change().melt("Time", var_name="Point", value_name="Reading").dropna()
    rows["Q"] = np.where(np.arange(len(rows)) == 60, 24, 192)
    return rows.assign(Reading=rows.Reading.where(rows.Q == 192, 0))


def with_units():
    header, *rows = CLEAN.to_csv(index=False).splitlines(keepends=True)
    return "".join([header, "Description,Steam valve,Outlet\n", "Units,%,°C\n", *rows])


FORMS = {
    "words": lambda: CLEAN.assign(**{"TI-9": CLEAN["TI-9"].astype(str).mask(SPOILED, "Comm Fail")}),
    "codes": lambda: CLEAN.assign(**{"TV-7": CLEAN["TV-7"].mask(SPOILED, -32767.0)}),
    "flags": lambda: CLEAN.assign(
        **{"TI-9": HEAT * ~SPOILED, "TI-9 status": np.where(SPOILED, "Bad", "Good")}
    ),
    "absent": lambda: CLEAN[~SPOILED],
    "late": lambda: CLEAN.assign(Time=TIMES + pd.to_timedelta(np.arange(400) * 7 % 3, "s")),
    "newest first": lambda: CLEAN[::-1],
    "on change": on_change,
    "by tag": by_tag,
    "units": with_units,
}


def gain_of(cli, log, *flags):
    text = log if isinstance(log, str) else log.to_csv(index=False)
    result = json.loads(cli("identify", "-", *QUICK, "--json", *flags, stdin=text).stdout)
    assert result["inputs"] == ["TV-7"]
    return result["responses"][0]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_gain_and_the_times(cli, form):
    row = gain_of(cli, FORMS[form]())
    assert_allclose([row["gain"], row["time_constant"]], [1.5, -10 / np.log(0.8)], rtol=0.04)
    assert row["dead_time"] == pytest.approx(10, abs=0.5)


def test_flags_name_the_columns_that_their_names_do_not(cli):
    rows = by_tag().rename(columns={"Point": "Name", "Reading": "Wert", "Q": "OK?"})
    rows["OK?"] = np.where(rows["OK?"] == 192, "ja", "nein")
    text = rows.to_csv(index=False)
    assert "--tag" in cli("identify", "-", "--target", "Wert", stdin=text, fails=True).stderr
    row = gain_of(cli, rows, "--tag", "Name", "--value", "Wert", "--quality", "OK?")
    assert row["gain"] == pytest.approx(1.5, rel=0.04)


def test_stamps_on_no_grid_name_the_flag_that_resamples_them(cli):
    log = CLEAN.assign(
        Time=TIMES + pd.to_timedelta(np.random.default_rng(1).uniform(-4.5, 4.5, 400), "s")
    )
    text = log.to_csv(index=False)
    assert "--every 1min" in cli("identify", "-", *QUICK, stdin=text, fails=True).stderr
    assert "needs a unit" in cli("identify", "-", "--every", 10, stdin=text, fails=True).stderr
    assert gain_of(cli, log, "--every", "10s")["gain"] == pytest.approx(1.5, rel=0.04)


def test_a_saved_plant_reads_the_same_forms_and_goes_to_casadi(cli):
    CLEAN.to_csv("clean.csv", index=False)
    by_tag().to_csv("tags.csv", index=False)
    assert "TV-7" in cli("identify", "clean.csv", *QUICK, "-o", "m.elm").stdout.splitlines()[-1]
    cli("simulate", "m.elm", "tags.csv", "-o", "run.csv")
    assert_allclose(pd.read_csv("run.csv").simulated[:380], HEAT[:380], atol=0.15)
    for _ in range(2):  # it replaces its own kind
        cli("export", "m.elm", "-o", "m.casadi")
    stepper = load("m.elm").start(VALVE[:20], HEAT[:20])
    y = casadi.Function.load("m.casadi")(stepper.state, 41)[1]
    assert_allclose(y.full()[0], stepper.step(41), atol=1e-9)


def test_resampling_takes_the_mean_round_each_sample():
    y = pd.Series(np.arange(120.0) ** 2, pd.date_range("2025-01-01", periods=120, freq="20min"))
    model = identify(None, y[:119], every="1h", season=1)
    assert model.sample_time_ == 3600
    assert model._state.tail.y[-1] == pytest.approx(y.iloc[116:119].mean())


@pytest.mark.parametrize("frequency", ["B", "MS", "QE", "D"])
def test_an_absent_date_is_a_blank(frequency):
    dates = pd.date_range("2015-03-02", periods=41, freq=frequency)
    y = pd.Series(np.arange(40.0) + np.random.default_rng(2).normal(0, 0.01, 40), dates[:40])
    with pytest.warns(DataWarning):
        (row,) = identify(None, y.drop(dates[17]), season=1).forecast(1).to_pylist()
    assert row["time"] == dates[40] and row["prediction"] == pytest.approx(40, abs=0.2)


def test_dates_as_text_are_put_in_order_and_years_must_go_on():
    months = pd.date_range("2010-01-01", periods=30, freq="MS").strftime("%m/%d/%Y")
    (row,) = (
        identify(None, pd.Series(np.arange(30.0), months)[::-1], season=1).forecast(1).to_pylist()
    )
    assert (str(row["time"])[:10], round(row["prediction"])) == ("2012-07-01", 30)
    yearly = pd.Series(np.arange(40.0), range(1950, 1990))
    with pytest.raises(ValueError, match="from continuing"):
        identify(None, yearly.loc[:1980], season=1).partial_fit(None, yearly.loc[1983:])


def test_a_code_for_missing_matches_every_spelling_of_its_number(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n-1.,x\n-1.00,y\n-1.5,z\n-10,w\n-1,v\n")
    column = read_table(tmp_path / "log.csv", missing=["-1"])["a"]
    assert column.to_pylist() == [None, None, -1.5, -10, None]
