"""The state-space ELM against its equations, a known plant, and NARX."""

import copy
import ctypes
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from export.runners import c_library, pointer
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support import bouc_wen, regressor

from stable_elm import NARX, DataWarning, StateSpaceELM, load, save
from stable_elm._numerics.scaling import Scaling
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.splits import BlockedFolds
from stable_elm.dynamics.state_space.system import System, loops

pytestmark = [
    pytest.mark.xdist_group("state_space"),  # so that the loops are compiled once
    pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning"),
]
POLES = [0.8 - 0.3j, 0.8 + 0.3j]


def rmse(a, b):
    return np.sqrt(np.mean((a - b)[50:] ** 2))


def resonant(seed, n=600, gain=1.0, noise=0.05):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=n)
    return 5 + u, 20 + gain * lfilter([0, 0.5, 0.2], np.poly(POLES), u) + rng.normal(0, noise, n)


def two_by_two(seed, n):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (n, 2))
    a, b = (lfilter([0, 0.6], [1, -pole], own) for pole, own in zip((0.8, 0.5), u.T, strict=True))
    y = np.c_[np.tanh(2 * a), 100 * (a + b)] + rng.normal(0, [0.01, 1], (n, 2))
    return pd.DataFrame(u, columns=["feed", "steam"]), pd.DataFrame(y, columns=["top", "bottom"])


@pytest.fixture(scope="module")
def linear():
    return StateSpaceELM(n_hidden=0, random_state=0).fit(*resonant(0))


@pytest.fixture(scope="module")
def column():
    u, y = zip(two_by_two(0, 400), two_by_two(1, 200), strict=True)
    return StateSpaceELM(2, n_hidden=8, n_starts=2, random_state=0).fit(list(u), list(y))


def test_runs_and_sensitivities_follow_the_equations():
    rng = np.random.default_rng(0)
    M, Z, beta, W = (0.3 * rng.normal(size=shape) for shape in [(4, 7), (2, 5), (2, 3), (3, 3)])
    system, u, x = System(2, M, Z, beta, W), rng.normal(size=(12, 2)), rng.normal(size=2)

    def written_out(values):
        own, state, y = system.with_parameters(values[:-2]), values[-2:], []
        for inputs in u:
            a = np.r_[own.Z @ np.r_[state, inputs, 1], 1] @ W
            both = own.M @ np.r_[state, inputs, 1, own.beta @ (a / np.sqrt(1 + a**2))]
            state, y = both[:2], [*y, *both[2:]]
        return np.array(y)

    values = np.r_[system.parameters, x]
    assert_allclose(system.run(x, u)[1].ravel(), written_out(values))
    steps = 1e-6 * np.eye(len(values))
    slopes = np.array([written_out(values + h) - written_out(values - h) for h in steps]).T / 2e-6
    rows = loops().sensitivities(system.parts, x, u, np.zeros((12, 2)), np.ones((12, 2)))
    assert_allclose(rows, np.c_[slopes, -written_out(values)], atol=1e-7)


def test_a_linear_plant_gets_a_linear_model_with_its_poles_and_level(linear):
    assert linear.is_linear_ and "linear state-space model of order 2" in linear.summary_
    system = linear.linearize(6.0)
    assert_allclose(np.sort(np.linalg.eigvals(system.A)), POLES, atol=2e-3)
    gain = 0.7 / np.poly(POLES).sum()
    assert system.y0 == pytest.approx(20 + gain, abs=0.05)
    settled = system.C @ np.linalg.solve(np.eye(2) - system.A, system.B) + system.D
    assert settled.item() == pytest.approx(gain, rel=0.01)
    assert_allclose(linear.to_dlti().A, system.A)


def test_bands_hold_and_widen_for_a_plant_that_has_changed(linear):
    for gain, widths in [(1.0, (0.17, 0.3)), (1.2, (1.0, 3.0))]:
        u, y = resonant(1, gain=gain)
        lower, upper = linear.simulate_interval(u, y[:100])
        assert np.mean(((lower <= y) & (y <= upper))[100:]) > 0.88
        assert widths[0] < np.mean((upper - lower)[100:]) < widths[1]


def test_hysteresis_has_under_half_of_narxs_error():
    (u, y), (u_test, y_test) = bouc_wen(0, 1200), bouc_wen(1, 1000)
    models = StateSpaceELM(3, n_starts=2, random_state=0), NARX(None, 6, 6, random_state=0)
    ours, lagged = (rmse(m.fit(u, y).simulate(u_test, y_test[:50]), y_test) for m in models)
    assert ours < lagged / 2


def test_several_channels_and_records_and_a_nonlinear_operating_point(column):
    u, y = two_by_two(2, 300)
    assert not column.is_linear_
    assert (np.std(column.simulate(u[["steam", "feed"]], y[:20]) - y, axis=0) < [0.03, 1.5]).all()
    system = column.linearize({"steam": 0.0, "feed": 0.1})
    gains = system.C @ np.linalg.solve(np.eye(2) - system.A, system.B) + system.D
    assert_allclose(system.y0 / [1, 100], [np.tanh(0.6), 0.3], atol=0.02)
    assert_allclose(gains / [[1], [100]], [[6 / np.cosh(0.6) ** 2, 0], [3, 1.2]], atol=0.3)
    with pytest.raises(ValueError, match="linearize"):
        column.to_dlti()


def test_predict_simulate_and_the_stepper_agree(column):
    u, y = (own.to_numpy() for own in two_by_two(2, 60))
    n = column.n_initial_
    assert_allclose(column.predict(u, y, horizon=1000), column.simulate(u, y[:n]))
    assert_allclose(column.predict(u, y, horizon=7)[40], column.simulate(u, y[:34])[40])
    stepper = column.start(u[:30], y[:30])
    assert_allclose(copy.copy(stepper).step(u[30], [np.nan, 0]), copy.copy(stepper).step(u[30]))
    for twin in (copy.copy(stepper), pickle.loads(pickle.dumps(stepper))):
        assert_allclose([twin.step(row) for row in u[30:]], column.simulate(u, y[:30])[30:])
    ahead = [stepper.step(u[t], y[t - 1]) for t in range(30, 60)]
    assert_allclose(ahead, column.predict(u, y)[30:])


@pytest.mark.parametrize(("name", "dtype"), [("column", "float64"), ("linear", "float32")])
def test_the_c_step_matches(name, dtype, request, tmp_path):
    model = request.getfixturevalue(name)
    signals = two_by_two(2, 80) if name == "column" else resonant(2, 80)
    u, y = (np.ascontiguousarray(own, dtype).reshape(80, -1) for own in signals)
    library, n = c_library(model, tmp_path / "m.c", dtype=dtype), model.n_initial_
    for is_fed, expected in [(False, model.simulate(u, y[:n])), (True, model.predict(u, y))]:
        state, found = ctypes.create_string_buffer(10_000), y.copy()
        library.m_start(state, pointer(u), pointer(y))
        assert library.m_step(state, pointer(np.nan * u[0]), None, pointer(y[0].copy())) == -1
        for t in range(n, 80):
            library.m_step(
                state, pointer(u[t]), pointer(y[t - 1] if is_fed else None), pointer(found[t])
            )
        assert_allclose(found.ravel(), expected.ravel(), atol=1e-3 if dtype == "float32" else 1e-7)


def test_a_saved_model_answers_and_learns_as_the_original(column, tmp_path):
    u, y = two_by_two(2, 80)
    model = copy.copy(column).partial_fit(u[:40], y[:40], new_record=True)
    save(model, tmp_path / "m.elm")
    bands = [
        own.partial_fit(u[40:], y[40:]).simulate_interval(u, y[:10], n_trajectories=5)
        for own in (load(tmp_path / "m.elm"), model)
    ]
    assert_array_equal(*bands)
    with pytest.raises(ValueError, match="do not match"):
        replace(model._state.dynamics, inputs=Scaling(np.zeros(3), np.ones(3))).verify()


def test_forgetting_follows_a_change_and_outlasts_a_quiet_spell(linear):
    (u, y), (u_test, y_test) = resonant(1, 1200, gain=1.5), resonant(2, gain=1.5)

    def error(model):
        return rmse(model.simulate(u_test, y_test[:50]), y_test)

    kept, followed = (copy.copy(linear) for _ in range(2))
    for part in np.split(np.arange(1200), 4):
        kept.partial_fit(u[part], y[part], new_record=part[0] == 0)
        followed.partial_fit(u[part], y[part], forgetting=0.99, new_record=part[0] == 0)
    assert error(followed) < 0.07 and error(kept) / error(linear) == pytest.approx(1 / 3, abs=0.1)
    with pytest.warns(DataWarning, match="at rest"):
        still = np.random.default_rng(0).normal(20, 0.05, 3000)
        followed.partial_fit(np.full(3000, 5.0), still, forgetting=0.99, new_record=True)
    assert error(followed) < 0.1


def test_a_first_batch_with_forgetting_ends_at_the_later_gain():
    (u, y), (u_test, y_test) = resonant(1, 1200), resonant(2, gain=1.5)
    y[600:] = resonant(1, 1200, gain=1.5)[1][600:]
    model = StateSpaceELM(n_states=2, n_hidden=0, random_state=0).partial_fit(u, y, forgetting=0.99)
    assert rmse(model.simulate(u_test, y_test[:50]), y_test) < 0.1


def test_an_integrator_is_found_and_rests_at_one_input_alone():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 300), 4)
    y = lfilter([0, 0.1], np.poly([1, 0.6]), u) + rng.normal(0, 0.01, len(u))
    model = StateSpaceELM(2, n_hidden=0, random_state=0).fit(u[:900], y[:900])
    assert rmse(model.simulate(u[900:], y[900:950]), y[900:]) < 0.03
    assert_allclose(np.sort(np.linalg.eigvals(model.linearize(0).A)), [0.6, 1], atol=0.01)
    with pytest.raises(ValueError, match="no equilibrium"):
        model.linearize(0.5)


def test_narx_linearizes_about_a_nonlinear_equilibrium():
    u, y = np.random.default_rng(0).uniform(0, 1, 500), np.zeros(500)
    for t in range(1, 500):
        y[t] = 0.5 * y[t - 1] + u[t - 1] ** 2
    system = NARX(regressor("ELM", n_hidden=30, alpha=1e-9), 1, 1).fit(u, y).linearize(0.6, dt=0.1)
    found = system.A.item(), (system.C @ system.B).item(), system.y0, system.dt
    assert_allclose(found, [0.5, 1.2, 0.72, 0.1], atol=0.015)


def test_a_repeated_cycle_is_held_out_of_every_repeat():
    u = np.tile(np.random.default_rng(0).normal(size=(480, 1)), (3, 1))
    assert_array_equal(
        BlockedFolds.of([Record(u, u)]).fold_of, np.tile(np.repeat(range(4), 120), 3)
    )
    assert_array_equal(
        BlockedFolds.of([Record(u[:480], u[:480])]).fold_of, np.repeat(range(4), 120)
    )


def test_the_command_chooses_a_structure_and_runs_it(cli):
    pd.DataFrame(np.transpose(resonant(0, 280)), columns=["u", "y"]).to_csv("d.csv", index=False)
    done = cli("identify", "d.csv", "--test", "d.csv", "-o", "m.elm", "--json")
    assert '"structure": "transfer"' in done.stdout and "Held-out RMSE" in done.stderr
    cli("identify", "d.csv", "--structure", "state-space", "--test", "d.csv", "-o", "m.elm")
    assert "n states          2" in cli("inspect", "m.elm").stdout
    error = cli("simulate", "m.elm", "d.csv").stderr.split()[-1].rstrip(".")
    assert float(error) == pytest.approx(0.05, rel=0.1)
    refused = cli("identify", "d.csv", "--structure", "state-space", "--dead-time", 2, fails=True)
    assert "--structure narx" in refused.stderr


@pytest.mark.parametrize(
    ("model", "u", "message"),
    [
        (StateSpaceELM(), None, "u is None"),
        (StateSpaceELM(), np.arange(20.0), "at least 50"),
        (StateSpaceELM(0), np.arange(60.0), "n_states"),
        (StateSpaceELM(1000), np.arange(60.0), "at most 30"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, u, message):
    with pytest.raises(ValueError, match=message):
        model.fit(u, np.ones(60) if u is None else np.sin(u))
