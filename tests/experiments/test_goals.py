import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import qmc
from support import regressor

from stable_elm import explain, optimize, plots, sensitivity, suggest
from stable_elm.experiments.pareto import is_on_front, open_boxes

BOUNDS = {"a": (0, 1), "b": (0, 1)}


@pytest.fixture(scope="module")
def two_targets():
    """The front is b = 0.5, for any a."""
    X = pd.DataFrame(qmc.LatinHypercube(2, seed=0).random(20), columns=["a", "b"])
    Y = pd.DataFrame({"gain": X.a - 2 * (X.b - 0.5) ** 2, "cost": X.a**2})
    return regressor("AutoELM").fit(X, Y + np.random.default_rng(0).normal(0, 0.005, Y.shape))


def test_the_front_is_the_known_one(two_targets):
    front = optimize(two_targets, {"gain": "max", "cost": "min"}, n=4, bounds=BOUNDS)
    assert_allclose(front["b"], 0.5, atol=0.1)
    assert np.all(np.diff(front["a"]) < -0.15) and len(front) == 4
    from matplotlib.figure import Figure

    ax = plots.pareto_front(front, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata().astype(float), front["cost"])


def test_a_specification_is_met_with_a_margin(two_targets):
    best = optimize(two_targets, {"gain": "max", "cost": (None, 0.49)}).to_pylist()[0]
    assert 0.67 < best["a"] < 0.7 and best["chance"] == pytest.approx(0.975, abs=0.002)
    batch = suggest(two_targets, 2, {"gain": "max", "cost": (None, 0.49)})
    assert max(batch["a"].to_pylist()) < 0.72


@pytest.mark.parametrize("n_aims", [1, 2, 3])
def test_the_open_boxes_tile_what_no_run_dominates(n_aims):
    rng = np.random.default_rng(0)
    runs, points = rng.random((12, n_aims)), rng.uniform(0, 1.2, (2000, 1, n_aims))
    low, high = open_boxes(runs[is_on_front(runs)], np.zeros(n_aims))
    n_boxes = ((low <= points) & (points < high)).all(axis=2).sum(axis=1)
    assert_allclose(n_boxes, ~(points < runs).all(axis=2).any(axis=1))


def test_suggestions_keep_away_from_failures():
    grid = np.array(list(itertools.product(np.linspace(0, 1, 5), repeat=2)))
    fails = grid.sum(axis=1) > 1.3
    model = regressor("AutoELM").fit(grid[~fails], grid[~fails].sum(axis=1))
    assert np.sum(suggest(model, 1).columns[:2]) > 1.9
    assert np.sum(suggest(model, 2, failed=grid[fails]).columns[:2], axis=0).max() < 1.45
    assert 1.1 < np.sum(optimize(model, failed=grid[fails]).columns[:2]) < 1.45


def test_a_sum_that_held_in_every_run_is_kept():
    X = np.random.default_rng(0).dirichlet([2, 2, 2], 15).round(3) * 100
    model = regressor("AutoELM").fit(X, X @ [1, 2, 3])
    assert_allclose(np.sum(suggest(model, 2).columns[:3], axis=0), 100)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_alternatives_and_strict_constraints_in_any_units(unit):
    x = np.linspace(0, 2, 30)
    model = regressor("KernelELM").fit(pd.DataFrame({"x": x * unit}), -((x - 0.7) ** 2))
    for text, best in (("x == {0} or x == {1}", 0.3), ("x > {0}", 0.7)):
        found = optimize(model, constraints=[text.format(0.3 * unit, 1.5 * unit)])
        assert found["x"][0].as_py() / unit == pytest.approx(best, abs=0.01)


def test_each_target_learns_the_rows_that_measured_it():
    rng = np.random.default_rng(0)
    X, new = rng.random((30, 2)), rng.random((50, 2))
    Y = np.c_[np.sin(4 * X[:, 0]), X @ [1, 2]]
    Y[6:, 1] = Y[:3, 0] = np.nan
    model = regressor("AutoELM").fit(X[:24], Y[:24]).partial_fit(X[24:], Y[24:])
    assert_allclose(model.predict(new), np.c_[np.sin(4 * new[:, 0]), new @ [1, 2]], atol=0.25)
    assert [p.read_out.state.n_distinct for p in model._state.predictors] == [27, 6]
    with pytest.raises(ValueError, match="Target 1 has no value"):
        model.fit(X[6:], Y[6:])


def test_intervals_from_a_dozen_runs_hold():
    held = []
    for seed in range(10):
        X = (rng := np.random.default_rng(seed)).random((212, 3))
        y = np.exp(X[:, 0] + X[:, 1]) + np.sin(3 * X[:, 2]) + rng.normal(0, 0.1, 212)
        lower, upper = regressor("AutoELM").fit(X[:12], y[:12]).predict_interval(X[12:])
        held.append([np.mean((lower < y[12:]) & (y[12:] < upper)), np.mean(upper - lower)])
    assert np.mean(held, axis=0)[0] > 0.9 and np.mean(held, axis=0)[1] < 2 * y.std()


@pytest.mark.parametrize("family", ["ELM", "KernelELM", "AutoELM"])
def test_the_baseline_honours_weights(family):
    X = np.random.default_rng(0).random((80, 2))
    y, counts = X @ [2, 1], np.where(X[:, 0] > 0.7, 15, 1)
    baseline = explain(regressor(family).fit(X, y, counts), X[:1])["baseline"][0].as_py()
    assert baseline == pytest.approx(np.average(y, weights=counts), abs=0.06)


def test_blanks_count_as_often_as_in_training():
    from stable_elm import TableEncoder

    X = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["a", "b"])
    X.loc[:99, "a"] = np.nan
    y = X["a"].isna() + X["b"]  # variances of 3/16 and 1/12
    model = regressor("ELM", n_hidden=0, direct_links=True, encoder=TableEncoder()).fit(X, y)
    assert explain(model, X[:1])["baseline"][0].as_py() == pytest.approx(y.mean(), abs=0.02)
    assert_allclose(sensitivity(model)["total"], [9 / 13, 4 / 13], atol=0.02)
