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
def test_every_answer_moves_by_the_mean_error_and_no_more(family, tmp_path):
    old = quick(family).fit(X, Y)
    measured = old.predict(X[:4]) + np.array([2.9, np.nan, 3.0, 3.1])
    save(copy.copy(old).partial_fit(X[:4], measured, offset_only=True), tmp_path / "m.elm")
    new = load(tmp_path / "m.elm")
    for answer in (
        lambda model: model.predict(X),
        lambda model: model.predict(X[:1]),
        lambda model: np.array(model.predict_interval(X)),
        lambda model: model.sample(X[:5], 3),
    ):
        assert_allclose(answer(new), answer(old) + 3)
    assert_allclose(new.predict_gradient(X), old.predict_gradient(X))
    assert new.n_samples_seen_ == 150
    more, truth = surface(50, seed=1)
    new.partial_fit(more, truth + 3), old.partial_fit(more, truth)
    assert_allclose(new.predict(X), old.predict(X) + 3, atol=1e-5)


def test_the_offset_reaches_the_intercept_the_exports_and_a_distilled_model(tmp_path):
    model = quick("ELM").fit(X, Y)
    model.partial_fit(X[:3], model.predict(X[:3]) + 3, offset_only=True)
    by_hand = model.hidden_output(X) @ model.output_weights_ + model.intercept_
    assert_allclose(by_hand[:, 0], model.predict(X))
    assert_exports_agree(model, X[:20], tmp_path, 1e-8)
    assert abs(np.mean(distill(model, X, n_hidden=5).predict(X) - model.predict(X))) < 0.1


def test_lone_values_give_a_fading_mean():
    old = quick("ELM").fit(X, Y)
    for forgetting, fade in ((1.0, 0.7), (0.9, 0.9)):
        model, shifts = copy.copy(old), [1.0, 2.0, 4.0]
        for shift in shifts:
            model.partial_fit(
                X[:1], old.predict(X[:1]) + shift, offset_only=True, forgetting=forgetting
            )
        assert_allclose(
            model.predict(X) - old.predict(X), np.average(shifts, weights=[fade**2, fade, 1])
        )


def test_a_typing_error_does_not_move_the_level():
    model = quick("ELM").fit(X, Y)
    before = model.predict(X[:5])
    with pytest.warns(DataWarning, match="1 of the 5 measurements lie far"):
        model.partial_fit(X[:5], before + np.array([1, 1, 100, 1, 1]), offset_only=True)
    assert_allclose(model.predict(X[:5]), before + 1)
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
