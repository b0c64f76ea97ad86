import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from support import FAMILIES, classifier, quick, regressor, rmse, surface

from stable_elm import load, save
from stable_elm.models.solvers.training_state import MomentState, RowState

X, y = surface(1000)
NEW, Y_NEW = surface(300, seed=1)
FIXED = {"noise_variance": 0.01, "signal_variance": 1.0}
SAME_LAYER = [
    ("ELM", {"n_hidden": 30}),
    ("ELM", {"n_hidden": 15, "alpha": 0}),
    ("BayesianELM", {"n_hidden": 30}),
    ("StaELM", {"n_hidden": 10}),
    ("HNBKM", {"n_hidden": 10, "length_scale": 1.0}),
]
pytestmark = pytest.mark.filterwarnings("ignore:Values of")


@pytest.mark.parametrize(("family", "settings"), SAME_LAYER)
@pytest.mark.parametrize("cuts", [(1, 8), (992, 999)])
def test_batches_give_the_one_shot_fit(family, settings, cuts):
    model, whole = (regressor(family, input_scaling="none", **settings) for _ in range(2))
    for rows in np.split(np.arange(1000), cuts):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.predict_interval(NEW), whole.fit(X, y).predict_interval(NEW), atol=1e-6)
    assert model.n_samples_seen_ == 1000


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("BayesianELM", {"n_hidden": 40, "alpha": 1.0, "noise_variance": 0.01}),
        (
            "BayesianELM",
            {"n_hidden": 300, "alpha": 1.0, "noise_variance": 0.01, "fit_intercept": False},
        ),
        ("StaELM", {"n_hidden": 8, **FIXED}),
        ("HNBKM", {"length_scale": 2.0, **FIXED}),
    ],
)
def test_one_row_updates_are_exact_without_a_factorisation(family, settings, monkeypatch):
    model = regressor(family, input_scaling="none", **settings).fit(X[:200], y[:200])
    expected = copy.copy(model).fit(X[:230], y[:230]).predict(NEW, return_std=True)
    for kind in (MomentState, RowState):
        monkeypatch.setattr(kind, "solve", lambda *_: pytest.fail("factorised again"))
    for i in range(200, 230):
        model.partial_fit(X[[i]], y[[i]]).predict_interval(X[[i]])
    assert_allclose(model.predict(NEW, return_std=True), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("BayesianELM", {"n_hidden": 30, "alpha": 1.0, "noise_variance": 0.01}),
        ("StaELM", {"n_hidden": 30, **FIXED}),
        ("StaELM", {"n_hidden": 30, "solver": "features", **FIXED}),
    ],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_small_batches_update_a_wide_model_exactly(family, settings, fit_intercept, monkeypatch):
    monkeypatch.setattr("stable_elm.models.read_out._COSTLY_WIDTH", 30)
    model = regressor(family, input_scaling="none", fit_intercept=fit_intercept, **settings)
    targets, weights = np.c_[y, y**2], np.linspace(0.5, 2, len(y))
    whole = copy.copy(model).fit(X[:240], targets[:240], weights[:240])
    model.fit(X[:220], targets[:220], weights[:220])
    for kind in (MomentState, RowState):
        monkeypatch.setattr(kind, "solve", lambda *_: pytest.fail("factorised again"))
    for rows in np.split(np.arange(220, 240), [7, 8, 10]):
        model.partial_fit(X[rows], targets[rows], weights[rows]).predict(NEW)
    assert_allclose(
        model.predict(NEW, return_std=True), whole.predict(NEW, return_std=True), atol=1e-8
    )


@pytest.mark.parametrize("solver", ["dense", "features"])
def test_a_small_batch_forgets_as_its_rows_would_one_by_one(solver, monkeypatch):
    monkeypatch.setattr("stable_elm.models.read_out._COSTLY_WIDTH", 30)
    together = regressor("StaELM", n_hidden=10, solver=solver).fit(X[:200], y[:200])
    singly = copy.copy(together)
    together.partial_fit(X[200:212], y[200:212], forgetting=0.99)
    for i in range(200, 212):
        singly.partial_fit(X[[i]], y[[i]], forgetting=0.99)
    assert_allclose(
        together.predict(NEW, return_std=True), singly.predict(NEW, return_std=True), atol=1e-8
    )


def test_thousands_of_updates_do_not_drift():
    inputs, target = surface(5000)
    model = regressor("ELM", n_hidden=30, alpha=1e-6).fit(inputs[:50], target[:50])
    for i in range(50, 5000):
        model.partial_fit(inputs[[i]], target[[i]]).predict(inputs[[i]])
    expected = (
        Ridge(1e-6).fit(model.hidden_output(inputs), target).predict(model.hidden_output(NEW))
    )
    assert_allclose(model.predict(NEW), expected, atol=1e-7)


@pytest.mark.parametrize(("size", "tolerance"), [(1, 0.01), (50, 1e-8)])
def test_forgetting_is_exponential_weighting(size, tolerance):
    model = regressor("ELM", n_hidden=20, alpha=1e-5).fit(X[:100], y[:100])
    for start in range(100, 400, size):
        model.partial_fit(
            X[start : start + size], y[start : start + size], forgetting=0.99
        ).predict(X[:1])
    weights = 0.99 ** np.minimum(np.arange(400)[::-1], 300)
    expected = (
        Ridge(1e-5)
        .fit(model.hidden_output(X[:400]), y[:400], weights)
        .predict(model.hidden_output(NEW))
    )
    assert_allclose(model.predict(NEW), expected, atol=tolerance)


@pytest.mark.parametrize("family", ["ELM", "BayesianELM", "HNBKM", "StaELM", "AutoELM"])
def test_forgetting_tracks_a_change_and_intervals_follow(family):
    model = regressor(family).fit(X[:200], y[:200])
    noise = np.random.default_rng(3).normal(0, 0.5, 800)
    model.partial_fit(X[200:700], 2 - y[200:700] + noise[:500], forgetting=0.985)
    truth, (lower, upper) = 2 - Y_NEW + noise[500:], model.predict_interval(NEW, 0.9)
    assert rmse(model.predict(NEW), truth) < 0.75
    assert 0.8 < np.mean((lower <= truth) & (truth <= upper)) < 0.98


@pytest.mark.parametrize("family", FAMILIES)
def test_partial_fit_continues_and_fit_starts_afresh(family):
    model = regressor(family).fit(X[:40], y[:40])
    early, layer = rmse(model.predict(NEW), Y_NEW), model.hidden_output(NEW)
    assert rmse(model.partial_fit(X[40:400], y[40:400]).predict(NEW), Y_NEW) < early
    if family != "KernelELM":  # whose units are its rows
        assert_array_equal(model.hidden_output(NEW), layer)
    assert rmse(model.fit(X[:40], y[:40]).predict(NEW), Y_NEW) == early


@pytest.mark.parametrize("family", ["HNBKM", "AutoELM"])
def test_a_growing_stream_moves_to_a_frozen_basis(family):
    model = regressor(family, max_rank=300, **{"tol": 0.01} if family == "HNBKM" else {}).fit(
        X[:200], y[:200]
    )
    model.partial_fit(*surface(3500, seed=2)).partial_fit(X[:1], y[:1])
    assert model.solver_ == "low_rank" and rmse(model.predict(NEW), Y_NEW) < 0.12


@pytest.mark.parametrize("family", FAMILIES)
def test_a_class_that_arrives_late_is_learned(family):
    rng, model = (
        np.random.default_rng(0),
        classifier(family, **{"n_hidden": 3} if family == "WellConditionedELM" else {}),
    )
    centres = {"m": (0, 0), "z": (4, 0), "a": (0, 4)}
    for labels in ("mz", "zm", "a"):
        labels = rng.choice(list(labels), 40)
        model.partial_fit(rng.normal([centres[label] for label in labels], 0.5), labels)
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.predict(list(centres.values())).tolist() == list(centres)
    assert model.predict_proba(list(centres.values())).argmax(axis=1).tolist() == [1, 2, 0]


def test_leaving_the_frozen_range_is_announced():
    model = regressor("ELM").fit(X, y)
    with pytest.warns(UserWarning, match="'x1' lie far outside"):
        model.partial_fit([[0, 10.0, 0]], [0])


@pytest.mark.parametrize("family", ["ELM", "BayesianELM"])
def test_two_new_rows_do_not_set_the_penalty_of_a_loaded_model(family, tmp_path):
    (inputs, target), (new, truth) = surface(400), surface(20, seed=1)
    model = quick(family).fit(inputs[:60], target[:60])
    for rows in np.split(np.arange(60, 95), [1, 3, 33]):
        save(model, tmp_path / "m.elm")
        model = load(tmp_path / "m.elm").partial_fit(inputs[rows], target[rows], forgetting=0.9)
    assert model.score(new, truth) > 0.9
