"""Quantiles, bands and draws, against distributions that are known."""

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import FAMILIES, correlation_kernel, quick, regressor, surface

from stable_elm import load, save

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
X, y = surface(150)
NEW = surface(30, seed=1)[0]


def skewed(n, seed=0):
    """Exponential noise, whose scale grows with the mean."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, 1))
    return x, 20 * x[:, 0] + (0.3 + x[:, 0]) * rng.exponential(size=n)


def line(**parameters):
    return regressor("ELM", n_hidden=0, direct_links=True, **parameters)


@pytest.mark.parametrize("family", FAMILIES)
def test_quantiles_never_cross_agree_with_intervals_and_survive(family, tmp_path):
    inputs, target = skewed(500)
    both, new = np.c_[target, -target], np.linspace(-0.2, 1.2, 15)[:, None]
    model = quick(family).fit(inputs[:450], both[:450])
    found = model.predict_quantiles(new, np.linspace(0.01, 0.99, 99))
    assert found.shape == (15, 2, 99) and (np.diff(found) >= 0).all()
    assert_allclose(model.predict_interval(new, 0.8), [found[:, :, 9], found[:, :, 89]], atol=1e-9)
    assert_exports_agree(model, new, tmp_path, 1e-4)
    save(model, tmp_path / "m.elm")
    loaded = load(tmp_path / "m.elm")
    for _ in range(2):
        for ask in (lambda m: m.predict_quantiles(new, LEVELS), lambda m: m.sample(new[:2], 5)):
            assert_allclose(ask(loaded), ask(model), atol=1e-4)
        model, loaded = (own.partial_fit(inputs[450:], both[450:]) for own in (model, loaded))


@pytest.mark.parametrize("model", [line(), regressor("AutoELM")], ids=["ELM", "AutoELM"])
def test_skewed_noise_that_grows_gets_its_true_quantiles(model):
    x = np.array([[0.15], [0.5], [0.85]])
    found = model.fit(*skewed(2000)).predict_quantiles(x, LEVELS)
    assert_allclose(stats.expon.cdf((found - 20 * x) / (0.3 + x)), [LEVELS] * 3, atol=0.1)
    draws = model.sample(x, 20_000)
    assert_allclose(np.mean(draws[:, :, None] <= found[:, None], axis=1), [LEVELS] * 3, atol=0.012)


def test_a_model_of_pure_noise_learns_nothing_from_its_held_out_predictions():
    """Each is the mean of the others, and so gives its own target away."""
    rng = np.random.default_rng(0)
    model = line(alpha=1e12).fit(rng.random((2000, 1)), rng.normal(size=2000))
    assert_allclose(model.predict_quantiles([[0.5]], LEVELS)[0], stats.norm.ppf(LEVELS), atol=0.12)


def test_uncalibrated_quantiles_are_gaussian_and_come_in_the_order_given():
    model = regressor("BayesianELM", calibrate=False).fit(X, y)
    mean, std = model.predict(NEW, return_std=True)
    expected = stats.norm.ppf([0.9, 0.2], mean[:, None], std[:, None])
    assert_allclose(model.predict_quantiles(NEW, [0.9, 0.2]), expected)


@pytest.mark.parametrize("levels", [[0], [0.5, 1], [5, 95], [np.nan], [], "0.5", [[0.5]], [True]])
def test_bad_levels_are_named(levels):
    with pytest.raises(ValueError, match=r"quantiles must be a (number in \(0, 1\)|list)"):
        line().fit(X, y).predict_quantiles(NEW, levels)


@pytest.mark.parametrize("solver", ["dense", "features", "low_rank"])
def test_draws_have_the_covariance_of_the_gaussian_process(solver):
    given = {"noise_variance": 0.01, "signal_variance": 1.0, "fit_intercept": False}
    model = regressor("StaELM", n_hidden=8, solver=solver, calibrate=False, **given)
    new = np.vstack([NEW[:4], NEW[:1] + 0.2, NEW[:1]])
    H, new_H = model.fit(X[:40], y[:40]).hidden_output(X[:40]), model.hidden_output(new)
    cross, system = correlation_kernel(new_H, H), correlation_kernel(H, H) + 0.01 * np.eye(40)
    expected = correlation_kernel(new_H, new_H) - cross @ np.linalg.solve(system, cross.T)
    for noise in (False, True):
        draws, covariance = model.sample(new, 50_000, noise), expected + noise * 0.01 * np.eye(6)
        assert_allclose(np.cov(draws), covariance, atol=0.03 * covariance.max())
        assert_allclose(draws.mean(axis=1), model.predict(new), atol=0.01)


def test_draws_of_a_line_are_lines_at_any_number_of_rows():
    model, x = line().fit(*skewed(50)), np.linspace(0, 1, 5000)[:, None]
    draws = model.sample(x, 3, noise=False)
    assert_allclose(draws, draws[0] + x * (draws[-1] - draws[0]), atol=1e-4)
    assert np.ptp(draws[0]) > 0.01
    assert_array_equal(draws, model.sample(x, 3, noise=False))
    assert not np.allclose(draws, model.sample(x, 3, noise=False, random_state=1))


@pytest.mark.parametrize("family", ["ELM", "AutoELM"])
def test_draws_and_bands_follow_the_correlation_of_the_targets(family):
    rng = np.random.default_rng(0)
    x, covariance = rng.random((4500, 1)), np.array([[1, -0.8, 0], [-0.8, 1, 0], [0, 0, 1]])
    Y = (x + rng.multivariate_normal(np.zeros(3), covariance, 4500)) * [1, 1e3, 1e-3]
    model = quick(family).fit(x[:500], Y[:500])
    assert_allclose(np.corrcoef(model.sample([[0.5]], 5000)[0]), covariance, atol=0.1)
    lower, upper = model.predict_interval(x[500:], 0.8, simultaneous=True)
    held = ((lower <= Y[500:]) & (Y[500:] <= upper)).all(axis=1)
    assert held.mean() == pytest.approx(0.8, abs=0.05)


def test_one_target_has_one_band():
    model = line().fit(X, y)
    assert_array_equal(model.predict_interval(NEW, simultaneous=True), model.predict_interval(NEW))


def test_the_command_writes_quantiles(cli):
    pd.DataFrame(np.c_[X, y], columns=list("abcy")).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--model", "elm", "--set", "target_bounds=(-9,None)", "-o", "m.elm")
    cli("predict", "m.elm", "t.csv", "--quantiles", "0.025, 0.5", "-o", "p.csv")
    found = pd.read_csv("p.csv")
    assert list(found) == ["prediction", "lower", "upper", "quantile_0.025", "quantile_0.5"]
    assert_allclose(found["quantile_0.025"], found.lower)
    assert load("m.elm").target_bounds == (-9, None)
    for text, cause in (("5,95", "between 0 and 1"), ("0,5", "decimal point"), ("x", "'x'")):
        assert cause in cli("predict", "m.elm", "t.csv", "--quantiles", text, fails=True).stderr
