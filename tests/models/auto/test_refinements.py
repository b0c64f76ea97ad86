"""Noise that varies, numbers that are names, and the trend of a small design."""

import itertools

import numpy as np
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from support import classifier, coverage, quick, regressor, rmse

from stable_elm import load, save

LARGE = {"max_rank": 50, "n_hidden": 16, "evidence_steps": 3}


def through_a_file(model, folder):
    save(model, folder / "m.elm")
    return load(folder / "m.elm")


@pytest.mark.parametrize(("n", "parameters"), [(800, {}), (2700, LARGE)], ids=["dense", "large"])
def test_noise_follows_an_input_that_leaves_the_mean_alone(n, parameters, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((n + 2000, 3))
    deviation = np.where(X[:, 1] > 0.5, 0.5, 0.1)
    y = X[:, 0] + deviation * rng.normal(size=len(X))
    model = through_a_file(quick("AutoELM", **parameters).fit(X[:n], y[:n]), tmp_path)
    model.partial_fit(X[n : n + 50], y[n : n + 50])
    for is_own, expected in ((X[-1950:, 1] < 0.3, 0.1), (X[-1950:, 1] > 0.7, 0.5)):
        rows, targets = X[-1950:][is_own], y[-1950:][is_own]
        assert np.median(model.predict(rows, True)[1]) == pytest.approx(expected, rel=0.2)
        assert coverage(model, rows, targets, 0.9) == pytest.approx(0.9, abs=0.05)
    assert model.outside_training(X[-1950:]).mean() < 0.02  # loud is not unknown
    assert_exports_agree(model, X[-20:], tmp_path, 1e-5)


def test_even_noise_gets_even_intervals():
    rng = np.random.default_rng(0)
    X = rng.random((400, 8))
    std = quick("AutoELM").fit(X, X[:, 0] + rng.normal(size=400)).predict(X, True)[1]
    assert std.max() < 1.1 * std.min()


def stores(n, n_stores):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(n), rng.integers(n_stores, size=n)]
    return X, X[:, 0] + rng.normal(size=n_stores)[X[:, 1].astype(int)] + rng.normal(0, 0.3, n)


@pytest.mark.parametrize(("n", "parameters"), [(800, {}), (2700, LARGE)], ids=["dense", "large"])
def test_a_number_that_names_a_store_gets_its_effect(n, parameters, tmp_path):
    X, y = stores(n + 1500, n // 6)
    model = through_a_file(quick("AutoELM", **parameters).fit(X[:n], y[:n]), tmp_path)
    for _ in range(2):
        assert rmse(model.predict(X[-1400:]), y[-1400:]) < 0.45
        assert coverage(model, X[-1400:], y[-1400:], 0.9) == pytest.approx(0.9, abs=0.04)
        model.partial_fit(X[n : n + 100], y[n : n + 100])
    known_and_new = np.array([[0.5, 20], [0.5, 20.5]])
    known, new = model.predict(known_and_new, True)[1]
    assert new > 1.5 * known
    assert_exports_agree(model, np.vstack([known_and_new, X[:20]]), tmp_path, 1e-5)


def test_stores_tell_classes_apart_too():
    X, y = stores(2000, 130)
    model = classifier("AutoELM", n_hidden=16, evidence_steps=3).fit(X[:800], (y[:800] > 0.5) * 1)
    assert model.partial_fit(X[:1], [2]).score(X[800:], y[800:] > 0.5) > 0.82


def test_a_small_design_does_as_well_as_a_response_surface(tmp_path):
    rng, points = np.random.default_rng(0), np.array(list(itertools.product([-1, 0, 1], repeat=3)))
    X = np.vstack([points[np.abs(points).sum(axis=1) == 2], np.zeros((3, 3))])  # Box-Behnken
    new, errors = rng.uniform(-1, 1, (200, 3)), []

    def surface(x):
        return 50 + 3 * x[:, 0] - 4 * x[:, 1] ** 2 + 2 * x[:, 0] * x[:, 2] - 2 * x[:, 2] ** 2

    for y in surface(X) + rng.normal(0, 0.3, (5, 15)):
        models = regressor("AutoELM"), make_pipeline(PolynomialFeatures(2), LinearRegression())
        errors.append([rmse(own.fit(X, y).predict(new), surface(new)) for own in models])
    ours, quadratic = np.mean(errors, axis=0)
    assert ours < 1.1 * quadratic
    model = through_a_file(models[0], tmp_path)
    assert_allclose(model.predict(new), models[0].predict(new))
    assert_exports_agree(model, new[:20], tmp_path, 1e-5)


def test_the_trend_leaves_room_for_later_rows_that_are_no_quadratic():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (700, 2))
    y = X[:, 0] ** 2 + X[:, 1] + np.sin(6 * X[:, 0]) * (np.arange(700) >= 15)
    model = regressor("AutoELM").fit(X[:15], y[:15])
    model.partial_fit(X[15:400], y[15:400], forgetting=0.98)
    assert rmse(model.predict(X[400:]), y[400:]) < 0.1


def test_a_few_telling_categories_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.choice(list("acgt"), (1500, 40)).astype(object)
    y = (X[:, 7] == "g") & (X[:, 8] == "t") | (X[:, 20] == "a") & (X[:, 7] == "c")
    model = classifier("AutoELM", n_hidden=64).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.99
