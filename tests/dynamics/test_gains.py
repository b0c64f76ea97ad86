"""Gains, time constants and dead times of plants whose truth is known, under drift and feedback."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from export.runners import run_c_plant
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter
from support import regressor, rmse

from stable_elm import NARX, StateSpaceELM, backtest, identify, load, save, to_casadi
from stable_elm.dynamics.transfer.equation import Equation, Path, StaticCurve
from stable_elm.dynamics.transfer.prediction_error import EquationFit, Residuals, Samples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lag(gain, time_constant, dead_time, u):
    pole = np.exp(-1 / time_constant)
    return lfilter([0] * (dead_time + 1) + [gain * (1 - pole)], [1, -pole], u)


def steps(rng, n):
    return np.repeat(rng.uniform(-1, 1, n // 20), rng.integers(20, 60, n // 20))[:n]


def drift(rng, n, size=0.03):
    return np.cumsum(rng.normal(0, size, n)) + rng.normal(0, 0.02, n)


def mixer(seed, n=500, size=0.03):
    """Two inputs and two outputs. The second input does not reach the second output."""
    rng = np.random.default_rng(seed)
    u = np.c_[steps(rng, n), steps(rng, n)]
    y = np.c_[lag(3, 8, 2, u[:, 0]) + lag(-2, 15, 6, u[:, 1]), lag(1.5, 5, 0, u[:, 0])]
    return 10 + u, 50 + y + np.c_[drift(rng, n, size), drift(rng, n, size)]


def under_control(rng, n, moves):
    u, y, x, integral, upset = np.zeros(n), np.zeros(n), 0, 0, drift(rng, n, 0.05)
    for t, set_point in enumerate(moves * steps(rng, n)):
        x = 0.85 * x - 0.45 * u[t - 2] * (t > 1)
        y[t] = x + upset[t]
        integral += 0.05 * (y[t] - set_point)
        u[t] = integral + 0.3 * (y[t] - set_point)
    return u, y


def holds(table, truth):
    return np.all((np.array(table["lower"]) <= truth) & (truth <= np.array(table["upper"])))


@pytest.fixture(scope="module")
def model():
    return identify(*mixer(0), time=30.0 * np.arange(500), random_state=0)


@pytest.fixture(scope="module")
def curved():
    """An equal-percentage valve before a lag, under drift."""
    u = steps(rng := np.random.default_rng(1), 500)
    return identify(u, lag(1, 6, 2, np.exp(1.2 * u)) + drift(rng, 500, 0.015), random_state=0)


def test_each_pair_gets_its_gain_time_constant_and_dead_time(model):
    table, truth = model.responses(), [3, -2, 1.5, 0]
    assert table["output"].to_pylist() == ["y0", "y0", "y1", "y1"]
    assert table["input"].to_pylist() == ["u0", "u1", "u0", "u1"]
    assert_allclose(table["gain"], truth, atol=0.25)
    assert holds(model.responses(coverage=0.99), truth)
    assert (np.subtract(table["upper"], table["lower"]) < 1).all()
    assert_allclose(table["time_constant"][:3], 30 * np.array([8, 15, 5]), rtol=0.2)
    assert_allclose(table["dead_time"][:3], 30 * np.array([2, 6, 0]), atol=1)
    s = model.to_dlti()
    gains = s.C @ np.linalg.solve(np.eye(len(s.A)) - s.A, s.B) + s.D
    assert_allclose(gains.ravel(), table["gain"], atol=1e-9)


def test_a_curved_plant_has_its_gain_at_each_operating_point(curved):
    assert not curved.is_linear_
    for u0 in (-0.5, 0.5):
        truth = 1.2 * np.exp(1.2 * u0)
        assert curved.responses(u0)["gain"][0].as_py() == pytest.approx(truth, rel=0.15)
        assert holds(curved.responses(u0), truth)


def test_an_integrator_has_a_rate_for_its_gain():
    u = steps(rng := np.random.default_rng(2), 400)
    y = np.cumsum(lag(0.1, 1, 3, u - 0.1)) + drift(rng, 400)
    (row,) = identify(u, y, time=2.0 * np.arange(400)).responses().to_pylist()
    assert row["gain"] == pytest.approx(0.05, rel=0.1) and row["time_constant"] == np.inf


def test_feedback_with_set_point_moves_gives_the_plant_and_without_them_a_refusal():
    table = identify(*under_control(np.random.default_rng(3), 1500, 1.0)).responses()
    assert table["gain"][0].as_py() == pytest.approx(-3, rel=0.2) and holds(table, -3)
    for fit in (identify, NARX().fit):
        with pytest.raises(ValueError, match=r"'u0' moves only by feedback.*set point"):
            fit(*under_control(np.random.default_rng(3), 600, 0.0))


@pytest.mark.parametrize("test", ["ratio", "sine", "drift"])
def test_what_a_model_could_not_learn_shows_as_width(test):
    rng, n = np.random.default_rng(4), 500
    first = np.sin(np.arange(n) / 2) if test == "sine" else steps(rng, n)
    u = np.c_[first, 3 * first if test == "ratio" else steps(rng, n)]

    def plant(u):
        return lag(2, 12, 0, lag(1, 4, 0, u[:, 0])) + lag(-1, 5, 1, u[:, 1])

    y = plant(u) + (drift(rng, n, 0.1) if test == "drift" else rng.normal(0, 0.02, n))
    narx = NARX(regressor("ELM", n_hidden=0, direct_links=True), 2, 3).fit(u[100:], y[100:])
    assert holds(narx.responses(coverage=0.99), [2, -1])
    step = np.c_[np.repeat([0, 0.5], 100), np.zeros(200)]
    lower, upper = narx.simulate_interval(step, np.zeros(50))
    assert lower[-1] < plant(step)[-1] < upper[-1]


def test_residuals_follow_the_equation_and_their_slopes_finite_differences():
    rng, curve = (
        np.random.default_rng(5),
        StaticCurve(np.array([-1.0, 1]), 2.0, np.array([0.3, -0.2])),
    )
    path = Path(2, np.array([0.5, 0.2]), np.array([-0.9, 0.2]), curve)
    equation = Equation((path,), False, curve, 0.4, np.array([0.3]), np.array([-0.8]), 0.01)

    def bent(z):
        return z + 0.3 * np.sin(np.arctan((z + 1) / 2)) - 0.2 * np.sin(np.arctan((z - 1) / 2))

    u, e = np.r_[np.zeros(40), rng.normal(size=260)], rng.normal(0, 0.01, 300)
    y = bent(lfilter([0, 0, 0.5, 0.2], [1, -0.9, 0.2], bent(u))) + 0.4
    y += lfilter([1, 0.3], [1, -0.8], e)
    samples = Samples(u[:, None], y, np.ones(300))
    assert_allclose(Residuals(equation, samples).innovations[40:], e[43:], atol=1e-4)
    theta, descent = equation.parameters, Residuals(equation, samples).normal_equations()[1]
    costs = [
        [
            EquationFit(equation.with_parameters(theta + h * move), [samples]).squares
            for h in (-1e-6, 1e-6)
        ]
        for move in np.eye(len(theta))
    ]
    assert_allclose(descent[:-2], -np.diff(costs)[:-2, 0] / 4e-6, rtol=0.1, atol=0.01)


@pytest.mark.parametrize("name", ["model", "curved"])
def test_it_steps_saves_and_exports_as_it_simulates(name, request, tmp_path):
    plant = request.getfixturevalue(name)
    u, y = mixer(1, 80) if name == "model" else (steps(np.random.default_rng(0), 80), np.ones(80))
    n, run, ahead = plant.n_initial_, plant.simulate(u, y[:30]), plant.predict(u, y)
    stepper = pickle.loads(pickle.dumps(plant.start(u[:30], y[:30])))
    step, x, fed = to_casadi(plant), stepper.state, copy.copy(stepper)
    for t in range(30, 80):
        x, symbolic = step(x, u[t])
        assert_allclose(
            [np.ravel(stepper.step(u[t])), symbolic.full()[:, 0]], [np.ravel(run[t])] * 2, atol=1e-8
        )
        assert_allclose(fed.step(u[t], y[t - 1]), ahead[t], atol=1e-8)
    assert_allclose(run_c_plant(plant, tmp_path, u, y, is_measured=True), ahead[n:], atol=1e-7)
    save(plant, tmp_path / "m.elm")
    assert_array_equal(
        load(tmp_path / "m.elm").simulate_interval(u, y[:30]), plant.simulate_interval(u, y[:30])
    )
    assert load(tmp_path / "m.elm").responses().equals(plant.responses())


def test_the_band_holds_a_new_drift_and_a_run_starts_at_the_measured_level(model):
    u, y = mixer(2)
    lower, upper = model.simulate_interval(u, y[:50] + 1)
    assert np.mean((lower <= y + 1) & (y + 1 <= upper)) > 0.9
    assert rmse(model.simulate(u, y[:50] + 1)[50:60], y[50:60] + 1) < 0.15


@pytest.mark.parametrize("size", [7, 300])
def test_it_follows_a_change_of_gain_in_batches_of_any_size(model, size):
    (u, y), plant = mixer(3, 300), copy.copy(model)
    for start in range(0, 300, size):
        part = slice(start, start + size)
        plant.partial_fit(u[part], 50 + 1.5 * (y[part] - 50), forgetting=0.98, new_record=not start)
    assert_allclose(plant.responses()["gain"], [4.5, -3, 2.25, 0], atol=0.6)
    assert_allclose(model.responses()["gain"], [3, -2, 1.5, 0], atol=0.25)


def test_check_passes_a_true_model_and_names_what_a_false_one_misses(model):
    u, y = mixer(4)
    assert np.mean(model.check(u, y)["passed"]) > 0.85
    y[:, 1] += lag(1, 3, 2, u[:, 1] - 10)
    failures = [row for row in model.check(u, y).to_pylist() if not row["passed"]]
    assert ("independence", "y1", "u1") in [(r["test"], r["output"], r["input"]) for r in failures]
    assert {row["output"] for row in failures} == {"y1"}


def test_whiteness_is_ljung_and_boxs_test():
    u, e = np.random.default_rng(6).normal(size=(2, 400))
    narx = NARX(regressor("ELM", n_hidden=0, direct_links=True), 1, 1).fit(u, np.roll(u, 1) + e)
    errors = (np.roll(u, 1) + e - narx.predict(u, np.roll(u, 1) + e))[40:]
    errors, n = errors - errors.mean(), 360
    terms = [(errors[k:] @ errors[:-k] / (errors @ errors)) ** 2 / (n - k) for k in range(1, 21)]
    expected = stats.chi2.sf(n * (n + 2) * sum(terms), 20)
    assert narx.check(u, np.roll(u, 1) + e)["p_value"][0].as_py() == pytest.approx(expected)


def test_a_backtest_fits_again_before_each_origin():
    u, y = (
        pd.Series(signal[:, 0], name=name) for signal, name in zip(mixer(5, 200), "uy", strict=True)
    )
    narx = NARX(regressor("ELM", n_hidden=0, direct_links=True), 2, 4, random_state=0)
    table = backtest(narx, u, y, horizon=10, n_origins=3).to_pandas()
    assert list(table) == ["origin", "lead", "measured", "prediction", "lower", "upper"]
    assert table.origin.unique().tolist() == [100, 145, 190] and not hasattr(narx, "summary_")
    assert_array_equal(table.measured, y[table.origin + table.lead - 1])
    expected = narx.fit(u[:145], y[:145]).forecast(10, u[145:155]).to_pandas()
    assert_allclose(table[table.origin == 145].iloc[:, 3:], expected.iloc[:, 1:])
    with pytest.raises(ValueError, match="too short for 5 origins"):
        backtest(narx, u, y, horizon=99)


def test_units_are_not_fitted_to_a_linear_structure_with_process_noise():
    u, shocks, noise = np.random.default_rng(7).normal(size=(3, 600))
    poles = [r * np.exp(1j * w) for r, w in ((0.99, 0.3), (0.98, 0.8), (0.98, 1.5))]
    a = np.poly([*poles, *np.conj(poles)]).real
    y = lfilter([0, 0.1, 0.05], a, u + 0.15 * shocks) + 0.01 * noise
    assert "nonlinear state" not in identify(u[200:], y[200:], random_state=0).summary_


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda m, u: m.simulate_interval(u, n_trajectories=10**6), "n_trajectories"),
        (lambda m, u: StateSpaceELM(n_hidden=10**5).fit(u, u), "n_hidden"),
        (lambda m, u: m.simulate(None, n_steps=10**8), "n_steps"),
    ],
)
def test_sizes_past_any_use_are_refused(model, call, name):
    with pytest.raises(ValueError, match=f"{name} must be at most"):
        call(model, mixer(0)[0])


@pytest.mark.parametrize("seed", range(3))
def test_one_sine_wave_is_no_proof_of_an_integrator(seed):
    u = np.sin(np.arange(800) / 3)
    y = lag(2, 10, 2, lag(1, 5, 0, u)) + drift(np.random.default_rng(seed), 800)
    assert holds(identify(u[200:], y[200:], random_state=0).responses(), 2)
