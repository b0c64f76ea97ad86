"""A soft sensor in service: readings, late corrections, restarts, and the same in C."""

import copy
import ctypes
import pickle

import numpy as np
import pandas as pd
import pytest
from export.runners import c_library, pointer
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support import regressor, rmse

from stable_elm import NARX, DataWarning, StateSpaceELM, identify, load, monitor, save
from stable_elm._numerics.ops import NUMPY
from stable_elm.models.calibration import bias_filter

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(leaves its training range|blank or absurd|lies far)"),
    pytest.mark.xdist_group("service"),
]
STATUSES = ["ok", "no history", "blank", "absurd", "out of range", "jump", "frozen", "inconsistent"]
rng = np.random.default_rng(0)
U = lfilter([0.3], [1, -0.95], rng.normal(size=(6000, 3)), axis=0).clip(-2.5, 2.5)
U[:, 2] = U[:, 1] + 0.05 * rng.normal(size=6000)
U += 0.01 * rng.normal(size=U.shape)
TRUE = 5 + lfilter([0] * 6 + [0.5] * 4, 1, U[:, 0]) - U[:, 1]
LAB = TRUE + 0.1 * rng.normal(size=6000)


@pytest.fixture(scope="module")
def sensor():
    model = NARX(regressor("ELM", n_hidden=0, direct_links=True, alpha=1e-3), output_lags=0)
    inputs = pd.DataFrame(U[:2000], columns=["feed", "top", "tray"])
    return model.fit(inputs, np.where(np.arange(2000) % 10 == 0, LAB[:2000], np.nan))


def spoiled():
    u = U[2000:].copy()
    u[100:103, 0], u[300, 0], u[500, 0], u[700:760, 1] = np.nan, -9999, 9, u[700, 1]
    u[900, 0] = -2.4 * np.sign(u[899, 0])
    u[1100:1140, 2] += np.linspace(0, 1, 40)
    return u


def readings(stepper, u, measured=None):
    rows = []
    for t, row in enumerate(u):
        value = stepper.step(row)
        rows.append(stepper.reading)
        assert np.array_equal(value, rows[-1].value)
        if measured is not None and t % 10 == 5:
            stepper.correct(measured[t - 5], age=5)
    return pd.DataFrame(rows)


def test_a_bad_input_taints_each_reading_whose_windows_hold_it(sensor):
    found = readings(sensor.start(U[:2000]), spoiled()[:1300])
    clean = readings(sensor.start(U[:2000]), U[2000:3300])
    for t, status in [
        (100, "blank: input 'feed'"),
        (309, "absurd: input 'feed'"),
        (509, "out of range: input 'feed'"),
        (759, "frozen: input 'top'"),
        (909, "jump: input 'feed'"),
        (1139, "inconsistent: input 'tray'"),
    ]:
        assert found.status[t] == status
        assert found.upper[t] - found.lower[t] > clean.upper[t] - clean.lower[t]
        assert found.status[t + 100] == "ok"
    is_ok = (found.status == "ok") & ~found.index.isin([*range(700, 712), *range(1100, 1200)])
    assert_allclose(found.value[is_ok], clean.value[is_ok], atol=1e-9)
    assert found.lower[508] < TRUE[2508] < found.upper[508]
    assert_allclose(clean.value, sensor.simulate(U[:3300])[2000:])


def test_readings_that_lack_their_history_say_so_and_have_a_band_to_match(sensor):
    found, n = readings(sensor.start(U[2000:2001]), U[2001:2100]), sensor.n_initial_
    assert list(found.status) == ["no history"] * (n - 1) + ["ok"] * (100 - n)
    bands = [sensor.simulate_interval(U[t : t + 8]) for t in range(2000, 3000, 20)]
    truth = np.concatenate([TRUE[t : t + 8] for t in range(2000, 3000, 20)])
    lower, upper = np.hstack(bands)
    assert np.mean((lower < truth) & (truth < upper)) > 0.95


def test_words_and_wrong_shapes(sensor):
    stepper = sensor.start(U[:2000])
    stepper.step({"tray": U[2000, 2], "top": U[2000, 1], "feed": "Bad Input"})
    assert stepper.reading.status == "blank: input 'feed'"
    with pytest.raises(ValueError, match="u has 2 values, but the model has 3"):
        stepper.step([1, 2])
    with pytest.raises(ValueError, match="age"):
        stepper.correct(5.0, age=1500)


def test_one_filter_of_the_bank_is_the_textbook_kalman_filter():
    bank = bias_filter.BiasFilter.untrained(np.zeros(1), np.ones(1)).bank
    (at,) = np.flatnonzero((bias_filter._NOISE == 0.5) & (bias_filter._GROWTH == 0.1))
    mean, variance = 0.0, 1.0
    for gap, error in [(0, 0.8), (2, 1.5), (0.5, 0.2)]:
        bank = bias_filter.conditioned(NUMPY, bank, gap, error, 0.0)
        gain = (variance := variance + 0.1 * gap) / (variance + 0.5)
        mean, variance = mean + gain * (error - mean), (1 - gain) * variance
    assert_allclose(bank[0, [at, bias_filter.N_FILTERS + at]], [mean, variance])


def test_late_values_follow_a_drift_and_cost_little_without_one(sensor):
    plain = sensor.simulate(U)[2000:]
    for drift in (0, 3):
        truth = LAB[2000:] + drift * np.sin(np.arange(4000) / 700)
        measured = truth.copy()
        measured[[1000, 2000]] += 4
        found = readings(sensor.start(U[:2000]), U[2000:], measured)
        assert rmse(found.value, truth) < (1.5 if drift else 1.03) * rmse(plain, LAB[2000:])
        assert 0.92 < np.mean((found.lower < truth) & (truth < found.upper)) < 0.99


def test_the_band_grows_with_the_age_of_the_last_value_and_a_jump_is_taken_twice(sensor):
    stepper = sensor.start(U[:2000])
    before = stepper.reading.value
    with pytest.warns(DataWarning, match="lies far from the reading"):
        stepper.correct(TRUE[1994] + 3, age=5)
    assert stepper.reading.value == pytest.approx(before)
    stepper.correct(np.nan), stepper.correct(TRUE[1999] + 3)
    assert stepper.reading.value == pytest.approx(TRUE[1999] + 3, abs=0.1)
    found = readings(stepper, U[2000:2200])
    assert (np.diff((found.upper - found.lower)[found.status == "ok"]) > 0).all()


def test_a_saved_stepper_resumes_exactly(sensor, tmp_path):
    stepper, u, measured = sensor.start(U[:2000]), spoiled(), LAB[2000:] + 0.3
    readings(stepper, u[:302], measured)
    save(stepper, tmp_path / "running.elm")
    twins = load(tmp_path / "running.elm"), copy.copy(stepper), pickle.loads(pickle.dumps(stepper))
    stepper.correct(measured[250], age=51)
    expected = readings(stepper, u[302:800], measured[302:])
    for twin in twins:
        twin.correct(measured[250], age=51)
        pd.testing.assert_frame_equal(readings(twin, u[302:800], measured[302:]), expected, rtol=0)


def assert_c_agrees(model, folder, u, y, measured, gives_outputs=False):
    n, k = model.n_initial_, y.shape[1]
    library, stepper = c_library(model, folder / "m.c"), model.start(u[:n], y[:n])
    service = ctypes.create_string_buffer(2**20)
    reading = np.zeros(1, [("ends", float, (3, k)), ("status", "i4"), ("input", "i4")])
    library.m_service_start(service, pointer(u[:n]), pointer(y[:n]))
    for t in range(n, len(u)):
        y_previous = y[t - 1] if gives_outputs and t % 200 < 100 else None
        stepper.step(u[t], y_previous)
        status = library.m_read(service, pointer(u[t]), pointer(y_previous), pointer(reading))
        assert stepper.reading.status.startswith(STATUSES[status])
        assert_allclose(reading["ends"].ravel(), np.ravel(stepper.reading[:3]), atol=1e-8)
        if t % 10 == 5 and t > n + 30:
            age = 25 if t % 70 == 5 else 5
            stepper.correct(measured[t - age], age)
            library.m_correct(service, pointer(measured[t - age]), ctypes.c_long(age))


@pytest.mark.filterwarnings("ignore:Left out the measurements")
def test_c_gives_the_same_readings_and_statuses(sensor, tmp_path):
    measured = (LAB[2000:3300] + np.arange(1300) / 500)[:, None]
    measured[[200, 400, 600], 0], measured[800:] = (np.nan, -999, 9), measured[800:] + 3
    assert_c_agrees(sensor, tmp_path, spoiled()[:1300], measured, measured)


def test_c_agrees_for_a_plant_with_two_outputs(tmp_path):
    y = lfilter([0, 0.3], [1, -0.7], U[:, :2], axis=0) + 0.05 * rng.normal(size=(6000, 2))
    model, later = StateSpaceELM(2, n_hidden=0).fit(U[:400], y[:400]), y[2000:2600] + 0.2
    later[[50, 150, 160], [0, 0, 1]] = np.nan
    u = spoiled()[:600]
    u[200:230, 1], u[350:380, 2], u[400:430, 0] = (
        u[200:230, 1] + 90,
        -9999,
        70,
    )  # lasting far values
    later[410:430], later[450:470], later[480:490, 0] = (
        later[410:430] + 8,
        later[450:470] + 90,
        -9999,
    )
    assert_c_agrees(model, tmp_path, u, later, later, gives_outputs=True)


def test_monitor_names_inputs_that_part_and_is_not_blinded_by_a_spike(sensor):
    u, y = U[2000:3000].copy(), LAB[2000:3000].copy()
    u[100, 0], y[50] = -9999, 9.9e37
    y[300:500] += 1
    u[600:, 2] *= -1
    checks = monitor(sensor, u, y).to_pandas()
    assert checks.outside[100:110].all()
    assert not checks.alarm[:300].any()
    assert "measures higher" in checks.reason[450]
    assert checks.bias[450] == pytest.approx(1, abs=0.1)
    assert "Inputs 'top' and 'tray' have parted company" in checks.reason[700]


def test_an_update_screens_its_batch_as_a_first_fit_does():
    u = U[:900, 0].copy()
    y = lfilter([0, 0.3], [1, -0.7], u)
    model = NARX(regressor("WellConditionedELM"), 1, 1).fit(u[:300], y[:300])
    u[350], y[400], y[500:520] = -9999, 700, np.nan
    with pytest.warns(DataWarning) as said:
        model.partial_fit(u[300:], y[300:])
    assert ["-9999" in str(said[0].message), "Gaps split" in str(said[-1].message)] == [True] * 2
    assert_allclose(model.coefficients()[:2], [[0.7], [0.3]], atol=0.01)
    assert model.forecast(1, [0.0])["time"][0].as_py() == 900


def test_update_prints_the_error_before_it_learns(cli, sensor):
    save(sensor, "sensor.elm")
    log = pd.DataFrame(U[2000:2500], columns=["feed", "top", "tray"])
    log.assign(y0=np.where(log.index % 10, np.nan, TRUE[2000:2500] + 0.5)).to_csv(
        "new.csv", index=False
    )
    said = cli("update", "sensor.elm", "new.csv", "--offset-only").stdout
    assert float(said.split()[-1]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore::stable_elm.DataWarning")
@pytest.mark.parametrize("at", [30, 68, 70, 71])
def test_a_spike_is_not_echoed(at):
    t = np.arange(84)
    y = 100 + t + 10 * np.sin(np.pi * t / 6) + np.random.default_rng(1).normal(size=84)
    past = np.where(t == at, 300, y)[:72]
    for model in (identify(None, past), identify(None, past[:60]).partial_fit(None, past[60:])):
        assert rmse(model.forecast(12)["prediction"].to_numpy(), y[72:]) < 3


@pytest.mark.filterwarnings("ignore::stable_elm.DataWarning", "ignore::stable_elm.ModelWarning")
def test_a_step_a_late_launch_and_a_falling_count():
    future = identify(None, np.r_[np.full(19, 50.0), 55]).forecast(12).to_pandas()
    assert_allclose(future.prediction, 55)
    assert 50 < future.lower[0] < 54
    for before in (0, np.nan):
        future = identify(None, np.r_[np.full(40, before), 30, 34, 31, 33, 32], season=12).forecast(
            3
        )
        assert_allclose(future["prediction"], 32, atol=3)
    counts = np.random.default_rng(0).poisson(np.linspace(60, 3, 60)) * (np.arange(60) % 4 > 0)
    assert identify(None, counts).forecast(40)["lower"].to_numpy().min() == 0


@pytest.mark.parametrize("end", ["2024-04-03", "2024-10-30"])
def test_a_daily_pattern_follows_the_wall_clock(end):
    stamps = pd.date_range(end=end, periods=24 * 20, freq="h", tz="Europe/Berlin")
    load = pd.Series(10.0 + 20 * ((stamps.hour >= 8) & (stamps.hour < 18)), stamps)
    load += np.random.default_rng(0).normal(0, 0.3, len(load))
    early = identify(None, load[:-120], season=24)
    assert_allclose(early.forecast(120)["prediction"], load[-120:], atol=2)
    assert not any(monitor(early, None, load[-120:])["alarm"].to_pylist())
    for t in range(-120, -24):
        early.partial_fit(None, load[t : t + 1])
    for model in (early, identify(None, load[:-24], season=24)):
        assert_allclose(model.forecast(24)["prediction"], load[-24:], atol=2)
