"""The short tests that a running unit allows, what the engineer states, and the hand-over."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from dynamics.test_gains import drift, holds, lag, mixer, steps
from export.runners import run_c_plant
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from stable_elm import (
    NARX,
    ModelWarning,
    StateSpaceELM,
    TransferFunctions,
    identify,
    load,
    save,
    to_casadi,
)
from stable_elm.dynamics.records.feedback import fed_back, hidden_by_feedback, instant_effects
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.transfer.fit.bank import Shape
from stable_elm.dynamics.transfer.fit.noises import Noise
from stable_elm.dynamics.transfer.fit.observations import Observations, Whitened
from stable_elm.dynamics.transfer.prediction_error import Samples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def one_row(model):
    (row,) = model.responses().to_pylist()
    return row


def test_the_banks_products_are_those_of_the_covariance_written_out():
    rng = np.random.default_rng(0)
    records = [Samples(rng.normal(size=(n, 1)), rng.normal(size=n), np.ones(n)) for n in (40, 25)]
    data, noise, shape = Observations(records, None), Noise(4, 6), Shape(2, 9, 3)
    (c, d), cross, squares = noise.polynomials, 0, 0
    for span in data.spans:
        n = span.stop - span.start
        colouring = lfilter(c, d, np.eye(n), axis=0)
        first = lfilter([1], d, np.eye(n)[0])  # of the upset's own first value
        covariance = 0.25 * colouring @ colouring.T + 100 + np.outer(first, first)
        response = data.bank.response(shape, data.moves[span, 0])
        cross += 0.25 * response @ np.linalg.solve(covariance, data.y[span])
        squares += 0.25 * response @ np.linalg.solve(covariance, response)
    space, at = Whitened(data, noise, 0, 0.25), (3, 2 * 28 + 9)
    assert space.products(0, space.pair(data.y[:, None])[1])[0][at] == pytest.approx(cross)
    assert space.squares(0)[at] == pytest.approx(squares)


@pytest.mark.parametrize("rest", [6, 40])
def test_one_bump_gives_the_gain_and_both_times_with_narrow_intervals(rest):
    u = 4.0 * (np.arange(160) >= rest)
    y = 70 + lag(-1.5, 12, 4, u) + np.random.default_rng(0).normal(0, 0.05, 160)
    (row,) = identify(30 + u, y, random_state=0).responses(coverage=0.99).to_pylist()
    assert -1.6 < row["lower"] < -1.5 < row["upper"] < -1.4
    assert 10.5 < row["time_constant_lower"] < 12 < row["time_constant_upper"] < 13.5
    assert 3 < row["dead_time_lower"] <= 4.01 and 3.99 <= row["dead_time_upper"] < 5


def test_each_record_has_its_own_level_and_a_run_takes_that_of_its_start():
    rng = np.random.default_rng(1)
    u = [steps(rng, 240) for _ in range(4)]
    y = [
        level + lag(2, 9, 1, x) + rng.normal(0, 0.05, 240)
        for level, x in zip((9, 15, 11, 2), u, strict=True)
    ]
    model = identify(u[:3], y[:3], random_state=0)
    assert isinstance(model, TransferFunctions) and one_row(model)["gain"] == pytest.approx(2, 0.02)
    assert_allclose(model.simulate(u[3], y[3][:50]), y[3], atol=0.3)
    assert model.simulate(np.zeros(5))[-1] == pytest.approx(11, abs=0.05)  # the latest record's
    model.partial_fit(u[3], y[3], new_record=True)
    assert one_row(model)["gain"] == pytest.approx(2, 0.02)


def test_idle_inputs_get_no_path_and_no_state_but_still_an_interval():
    rng = np.random.default_rng(2)
    u = np.c_[np.transpose([steps(rng, 400) for _ in range(5)]), np.full(400, 3.0)]
    model = identify(u, lag(1, 5, 20, u[:, 2]) + rng.normal(0, 0.05, 400), random_state=0)
    table = model.responses().to_pandas()
    assert table.gain.tolist() == pytest.approx([0, 0, 1, 0, 0, 0], abs=0.02)
    assert model.n_states_ <= 21 + 4
    widths = table.upper - table.lower
    assert (widths[:5] > 0).all() and (widths[:5] < 0.2).all() and widths[5] > 1  # it never moved


def test_stated_paths_remove_what_they_rule_out_and_are_saved(tmp_path):
    rng = np.random.default_rng(3)
    first = steps(rng, 400)
    u = pd.DataFrame({"reflux": first, "steam": 0.8 * first})  # in ratio
    y = pd.Series(lag(2, 8, 2, lag(1, 3, 0, first)) + rng.normal(0, 0.05, 400), name="top")
    assert identify(u, y, random_state=0).responses()["upper"][0].as_py() > 10
    paths = {("top", "steam"): "zero", ("top", "reflux"): ["positive", "first_order"]}
    save(identify(u, y, paths=paths, random_state=0), tmp_path / "m.elm")
    reflux, steam = (model := load(tmp_path / "m.elm")).responses().to_pylist()
    assert 1.8 < reflux["lower"] < reflux["upper"] < 2.3 and steam["lower"] == steam["upper"] == 0
    assert list(map(len, model.transfer_functions()["denominator"].to_pylist())) == [2, 1]
    assert model.paths == paths


def test_a_stated_sign_bounds_the_interval_and_one_that_is_wrong_is_named():
    u = steps(rng := np.random.default_rng(4), 300)
    faint = lag(0.05, 5, 0, u) + drift(rng, 300)
    assert one_row(identify(u, faint, random_state=0))["lower"] < 0
    assert one_row(identify(u, faint, paths={(0, 0): "positive"}, random_state=0))["lower"] >= 0
    with pytest.warns(ModelWarning, match="contradicts the stated sign of y0:u0"):
        model = identify(u, lag(2, 5, 0, u) + 0.3 * faint, paths={(0, 0): "negative"})
    assert one_row(model)["gain"] == 0


def test_a_stated_integrator_may_share_its_output_with_a_lag():
    rng = np.random.default_rng(5)
    u = np.c_[steps(rng, 500), steps(rng, 500)]
    y = np.cumsum(lag(0.02, 1, 2, u[:, 0])) + lag(1.5, 4, 1, u[:, 1]) + rng.normal(0, 0.02, 500)
    table = TransferFunctions({(0, 0): "integrating"}, random_state=0).fit(u, y).responses()
    assert table["gain"].to_pylist() == pytest.approx([0.02, 1.5], rel=0.05)
    assert table["time_constant"].to_pylist() == pytest.approx([np.inf, 4], rel=0.1)


def test_max_dead_time_bounds_the_search_and_may_widen_it():
    u = steps(rng := np.random.default_rng(6), 900)
    y = lag(1, 4, 200, u) + rng.normal(0, 0.05, 900)
    far = one_row(identify(u, y, max_dead_time=250, random_state=0))
    assert (far["gain"], far["dead_time"]) == pytest.approx((1, 200), rel=0.02)
    near = identify(u, y, max_dead_time=20, random_state=0)
    assert near._state.dynamics.equations[0].paths[0].delay <= 21


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (
            {"paths": {("y0", "steam"): "zero"}},
            "'steam' as an input, but the inputs are 'u0', 'u1'",
        ),
        ({"paths": {(0, 0): "small"}}, "one of 'zero'.*got 'small'"),
        ({"paths": {(0, 0): ["zero", "positive"]}}, "cannot be positive and zero"),
        ({"paths": {"y0": "zero"}}, "paths must be like"),
        ({"max_dead_time": -1}, "max_dead_time"),
        ({"max_dead_time": 3, "kind": "sensor"}, "are for transfer functions"),
        ({"running": [True] * 3}, "each of the 500 rows"),
        ({"running": np.zeros(500, bool)}, "False in every row"),
    ],
)
def test_what_cannot_be_meant_is_refused(known, message):
    with pytest.raises(ValueError, match=message):
        identify(*mixer(0), **known)


def test_rows_in_which_the_plant_is_not_running_are_gaps(cli):
    u = 20 + steps(rng := np.random.default_rng(7), 700)
    y = 50 + lag(2, 6, 1, u - 20) + rng.normal(0, 0.03, 700)
    running = (np.arange(700) < 300) | (np.arange(700) >= 380)
    u[~running], y[~running] = 0.0, np.linspace(45, 20, 80)
    stamps = np.delete(60.0 * np.arange(701), 100)  # a row is absent, so the flags are resampled
    model = identify(u, y, running=running, time=stamps, random_state=0)
    assert one_row(model)["gain"] == pytest.approx(2, rel=0.02)
    log = pd.DataFrame({"mode": np.where(running, "RUN", "TRIP"), "FC:1": u, "top": y})
    log.to_csv("log.csv", index=False)
    for flags in (["--running", "mode == 'RUN'"], ["--running", "FC:1 > 10", "--drop", "mode"]):
        done = cli("identify", "log.csv", *flags, "--path", "top:FC:1=positive", "--json")
        (row,) = json.loads(done.stdout)["responses"]
        assert row["gain"] == pytest.approx(2, rel=0.02)
    for flags, message in [
        (["--running", "top > 99"], "holds in no row"),
        (["--running", "speed > 9"], "no column 'speed'"),
        (["--drop", "mode", "--path", "top=zero"], "OUTPUT:INPUT=FACT"),
        (["--max-dead-time", 3, "--structure", "narx"], "--structure transfer"),
    ]:
        assert message in cli("identify", "log.csv", *flags, fails=True).stderr


def in_a_loop(integral=0.0, count=0.0, set_points=0.0, dither=0.0, every=1, late=0, n=800):
    """A plant of gain 2, with a dead time of one sample."""
    rng, u, y, x, summed = np.random.default_rng(8), np.zeros(n), np.zeros(n), 0.0, 0.0
    upset = lfilter([0.1], [1, -0.95], rng.normal(size=n)) + rng.normal(0, 0.02, n)
    for t, wanted in enumerate(set_points * np.repeat(rng.uniform(-1, 1, n // 100), 100)):
        x = 0.85 * x + 0.3 * u[t - 2]
        y[t] = x + upset[t]
        summed += integral * (error := wanted - y[t - late])
        asked = summed + 0.8 * error + dither * rng.normal()
        u[t] = u[t - 1] if t % every else count * round(asked / count) if count else asked
    return u, y


@pytest.mark.parametrize(
    "loop",
    [{}, {"late": 1}, {"count": 0.02}, {"count": 0.1}, {"integral": 0.05, "count": 0.05}],
    ids=str,
)
@pytest.mark.parametrize("fit", [identify, NARX(output_lags=2).fit], ids=["identify", "NARX"])
def test_a_loop_at_one_set_point_gives_no_sure_wrong_gain(loop, fit):
    with pytest.warns(ModelWarning, match="'u0' follows the outputs as it would under feedback"):
        assert holds(fit(*in_a_loop(**loop)).responses(), 2)


@pytest.mark.parametrize(
    "loop",
    [
        {"set_points": 2},
        {"set_points": 2, "integral": 0.05},
        {"dither": 0.15},
        {"every": 6, "integral": 0.02},
    ],
    ids=str,
)
def test_a_loop_that_something_else_moves_shows_the_plant(loop):
    model = identify(*in_a_loop(**loop), random_state=0)
    assert 0 < one_row(model)["lower"] < 2 and 1 < one_row(model)["gain"] < 3
    assert model.linearize(0).D.item() == 0


@pytest.mark.parametrize(
    "name", ["steps", "binary", "white", "wandering", "rounded", "waves", "filtered"]
)
@pytest.mark.parametrize("at_once", [0, 0.2])
def test_an_open_loop_is_not_taken_for_a_closed_one(name, at_once):
    rng, t = np.random.default_rng(9), np.arange(800)
    wandering = lfilter([0.3], [1, -0.95], rng.normal(size=800))
    u = {
        "steps": steps(rng, 800) + rng.normal(0, 0.01, 800),
        "binary": np.repeat(rng.choice([-1.0, 1], 200), 4),
        "white": rng.normal(size=800),
        "wandering": wandering,
        "filtered": lfilter([1, 0.8], 1, rng.normal(size=800)),
        "rounded": wandering.round(1),
        "waves": (np.sin(t / 9) + np.sin(t / 23) + np.sin(t / 4)).round(2),
    }[name]
    y = lfilter([at_once, 0.3], [1, -0.8], u) + rng.normal(0, 0.005, 800)
    record = Record(u[:, None], y[:, None])
    assert not (fed_back(record).any() or hidden_by_feedback(record).any())
    assert instant_effects(record).item() == bool(at_once)


def test_a_plant_with_no_lag_looks_like_a_controller_until_its_sign_is_stated():
    u, noise = np.random.default_rng(10).normal(size=(2, 300))
    assert one_row(identify(u, 2 * u + 0.01 * noise, random_state=0))["lower"] < 0
    row = one_row(identify(u, 2 * u + 0.01 * noise, paths={(0, 0): "positive"}, random_state=0))
    assert 1.99 < row["lower"] < row["upper"] < 2.01


@pytest.mark.parametrize(
    "model",
    [TransferFunctions(), NARX(), StateSpaceELM(2, n_hidden=0)],
    ids=lambda model: type(model).__name__,
)
def test_polynomials_give_the_run_and_the_state_follows_a_load(model):
    (u, y), (new, _) = mixer(0, size=0), mixer(1, 200)
    model.set_params(random_state=0).fit(u, y[:, 1:] if isinstance(model, StateSpaceELM) else y)
    new[:60], total = new[0], 0
    for row, column in zip(
        model.transfer_functions().to_pylist()[-2:], (new - new[0]).T, strict=True
    ):
        total += lfilter([0] * row["delay"] + row["numerator"], row["denominator"], column)
    run = model.simulate(new)
    assert_allclose(run[:, -1] - run[0, -1], total, atol=1e-5)

    stepper, step = model.start(new[:60], run[:60]), to_casadi(model)
    for t in range(400):
        stepper = pickle.loads(pickle.dumps(stepper)) if t == 5 else stepper
        stepper.step(new[0], y_previous=run[0] + 1)
    x = stepper.state
    for _ in range(60):
        x, predicted = step(x, new[0])
    assert_allclose(predicted.full()[:, 0], run[0] + 1, atol=0.05)


@pytest.mark.parametrize(
    ("jitter", "is_measured", "is_followed"),
    [(0.02, False, True), (0, True, True), (0, False, False)],
)
def test_a_far_value_is_followed_if_it_wavers_or_moves_the_output(jitter, is_measured, is_followed):
    rng = np.random.default_rng(11)
    u = np.r_[50 + steps(rng, 300), 80 + rng.normal(0, jitter, 100)]
    y = 100 + lag(2, 8, 0, u - 50) + rng.normal(0, 0.02, 400)
    stepper = identify(u[:300], y[:300], random_state=0).start(u[:300], y[:300])
    for t in range(300, 400):
        stepper.step(u[t], y[t - 1] if is_measured else None)
    assert (abs(stepper.reading.value - y[-1]) < 1) == is_followed
    assert stepper.reading.status.startswith("out of range" if is_followed else "absurd")


def test_a_model_with_several_levels_and_short_memories_exports(tmp_path):
    (u, y), (later, higher) = mixer(0, 300, size=0), mixer(1, 300, size=0)
    model = identify([u, later], [y, higher + 3], random_state=0)
    expected = model.predict(u[:80], y[:80])[model.n_initial_ :]
    assert_allclose(run_c_plant(model, tmp_path, u[:80], y[:80], is_measured=True), expected, 1e-8)


def test_one_bump_on_a_level_gives_its_rate_and_the_state_follows_a_load_on_that():
    rng, u = np.random.default_rng(12), 50 + 5.0 * (np.arange(150) >= 30)
    model = identify(
        u, np.cumsum(lag(0.02, 2, 1, u - 50)) + rng.normal(0, 0.02, 150), random_state=0
    )
    assert holds(model.responses(coverage=0.99), 0.02) and one_row(model)["upper"] < 0.022
    stepper, step = model.start(np.full(60, 50.0), np.zeros(60)), to_casadi(model)
    for _ in range(3000):  # a load that only an input of 51 balances
        stepper.step(51.0, y_previous=0.0)
    x = stepper.state
    for _ in range(40):
        x, predicted = step(x, 51.0)
    assert abs(float(predicted)) < 0.05  # of the 0.8 by which it would rise


@pytest.mark.parametrize(("n", "count"), [(30, 0.001), (200, 2.5)])
def test_a_brief_or_coarsely_rounded_bump_gets_no_richer_model(n, count):
    u = 5.0 * (np.arange(n) >= n // 5)
    y = lag(2, n / 12, 1, u) + np.random.default_rng(13).normal(0, 0.02, n)
    model = identify(u, count * np.round(y / count), random_state=0)
    assert isinstance(model, TransferFunctions) and one_row(model)["gain"] == pytest.approx(2, 0.05)


def test_a_far_output_is_followed_if_it_wavers_and_a_code_is_not():
    u, y = mixer(0, size=0)
    stepper = identify(u[:, 0], y[:, 1], random_state=0).start(u[:60, 0], y[:60, 1])
    for measured in [-9999] * 50:
        stepper.step(10.0, measured)
    assert abs(stepper.state[-1]) < 0.01
    for measured in np.random.default_rng(14).normal(150, 0.02, 300):
        stepper.step(10.0, measured)
    assert stepper.state[-1] == pytest.approx(100, rel=0.01)


def test_a_mask_of_short_stretches_leaves_a_plant_and_no_soft_sensor():
    u, y = mixer(0, 600, size=0)
    model = identify(u[:, 0], y[:, 1], running=np.arange(600) % 80 < 42, random_state=0)
    assert "sensor" not in model.summary_ and one_row(model)["gain"] == pytest.approx(1.5, 0.05)
