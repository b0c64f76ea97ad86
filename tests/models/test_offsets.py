import copy

import numpy as np
import pytest
from export.runners import assert_exports_agree, run_c_plant
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.exceptions import NotFittedError
from support import quick, regressor, surface

from stable_elm import NARX, DataWarning, StateSpaceELM, distill, load, save

pytestmark = pytest.mark.filterwarnings("ignore:.*leaves its training range")
X, Y = surface(150)


@pytest.mark.parametrize("family", ["ELM", "StaELM", "AutoELM"])
def test_every_answer_moves_by_the_level_and_no_more(family, tmp_path):
    old = quick(family).fit(X, Y)
    measured = old.predict(X[:4]) + np.array([2.9, np.nan, 3.0, 3.1])
    save(copy.copy(old).partial_fit(X[:4], measured, offset_only=True), tmp_path / "m.elm")
    new = load(tmp_path / "m.elm")
    shift = (new.predict(X) - old.predict(X))[0]
    assert shift == pytest.approx(3, abs=0.03)
    for answer in (
        lambda model: model.predict(X),
        lambda model: model.predict(X[:1]),
        lambda model: np.array(model.predict_interval(X)),
        lambda model: model.sample(X[:5], 3),
    ):
        assert_allclose(answer(new), answer(old) + shift)
    assert_allclose(new.predict_gradient(X), old.predict_gradient(X))
    assert new.n_samples_seen_ == 150
    more, truth = surface(50, seed=1)
    new.partial_fit(more, truth + shift), old.partial_fit(more, truth)
    assert_allclose(new.predict(X), old.predict(X) + shift, atol=1e-5)


def test_the_offset_reaches_the_intercept_the_exports_and_a_distilled_model(tmp_path):
    model = quick("ELM").fit(X, Y)
    model.partial_fit(X[:3], model.predict(X[:3]) + 3, offset_only=True)
    by_hand = model.hidden_output(X) @ model.output_weights_ + model.intercept_
    assert_allclose(by_hand[:, 0], model.predict(X))
    assert_exports_agree(model, X[:20], tmp_path, 1e-8)
    assert abs(np.mean(distill(model, X, n_hidden=5).predict(X) - model.predict(X))) < 0.1


def test_lone_values_are_trusted_as_far_as_they_predict_each_other():
    old, rng = quick("ELM").fit(X, Y), np.random.default_rng(0)
    predicted, deviation = old.predict(X), np.std(old.predict(X) - Y)
    for errors, most in ((rng.normal(size=80), 1.1), (np.linspace(0, 8, 80), 0.2)):
        model, left = copy.copy(old), []
        for i, error in enumerate(errors):
            left.append(error - (model.predict(X[[i]]) - predicted[i]) / deviation)
            model.partial_fit(X[[i]], [predicted[i] + deviation * error], offset_only=True)
        assert np.sqrt(np.mean(np.square(left))) < most * np.sqrt(np.mean(errors**2))


def test_a_skewed_target_moves_by_a_factor_and_keeps_to_its_bounds(tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 2, (260, 2))
    y = np.exp(2 * inputs[:, 0] + inputs[:, 1] + rng.normal(0, 0.2, 260))
    model = regressor("AutoELM", target_bounds=(0, 1e4)).fit(inputs[:200], y[:200])
    before = model.predict([[1, 1], [1.6, 1.5]])
    save(model.partial_fit(inputs[200:], 1.5 * y[200:], offset_only=True), tmp_path / "m.elm")
    assert_allclose(load(tmp_path / "m.elm").predict([[1, 1], [1.6, 1.5]]), 1.5 * before, rtol=0.1)
    assert_exports_agree(model, inputs[:5], tmp_path, 1e-7)
    with pytest.raises(ValueError, match="outside its target_bounds"):
        model.partial_fit(inputs[:1], [-1], offset_only=True)


def test_a_typing_error_does_not_move_the_level():
    model = quick("ELM").fit(X, Y)
    before = model.predict(X[:5])
    with pytest.warns(DataWarning, match="in rows 3 lie far"):
        model.partial_fit(X[:5], before + np.array([1, 1, 1, 9, 1]), offset_only=True)
    with pytest.warns(DataWarning, match="Left out the measurements -999"):
        model.partial_fit(X[:2], [-999, -999], offset_only=True)
    assert_allclose(model.predict(X[:5]), before + 1, atol=0.05)
    with pytest.raises(ValueError, match="X has 5 rows, but y has 4"):
        model.partial_fit(X[:5], Y[:4], offset_only=True)
    with pytest.raises(NotFittedError):
        quick("ELM").partial_fit(X, Y, offset_only=True)


@pytest.mark.parametrize(
    "model",
    [
        NARX(regressor("WellConditionedELM"), 1, 1),
        NARX(quick("ELM", direct_links=True, alpha=1e-6), 1, 1),
        StateSpaceELM(1, n_hidden=0),
    ],
    ids=["linear", "units", "state space"],
)
def test_a_plant_moves_its_level_and_keeps_its_dynamics(model, tmp_path):
    u = np.random.default_rng(0).normal(size=500)
    y = lfilter([0, 1], [1, -0.8], u)
    model.fit(u[:300], y[:300])
    measured = np.where(np.arange(500) % 10 == 3, y + 2, np.nan)
    for start in range(300, 400, 5):
        model.partial_fit(u[start : start + 5], measured[start : start + 5], offset_only=True)
    save(model, tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    assert_allclose(model.forecast(20, u[400:420])["prediction"], y[400:420] + 2, atol=0.02)
    assert_allclose(model.simulate(u, y[:50] + 2), y + 2, atol=0.02)
    assert_allclose(model.predict(u, y + 2, 3), y + 2, atol=0.02)
    assert_allclose(run_c_plant(model, tmp_path, u, y + 2)[-100:], y[-100:] + 2, atol=0.02)
    assert model.linearize(0.2).y0 == pytest.approx(3, abs=0.02)
    model.partial_fit(u[400:], y[400:] + 2)
    assert_allclose(model.simulate(u, y[:50] + 2), y + 2, atol=0.02)


def test_a_plant_with_no_level_of_its_own_is_refused():
    u, linear = (
        np.random.default_rng(0).normal(size=100),
        NARX(regressor("WellConditionedELM"), 1, 1),
    )
    for inputs in (u, None):
        with pytest.raises(ValueError, match="no offset to correct"):
            linear.fit(inputs, np.cumsum(u) - u).partial_fit(inputs, u, offset_only=True)
