"""Inputs on which libraries of this kind go wrong."""

import tracemalloc
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import BAYESIAN, FAMILIES, PAPER_FAMILIES, regressor, rmse, sine, surface

GRID = np.linspace(-3, 3, 50)[:, None]


def results(model, X):
    return np.array([model.predict(X), *model.predict_interval(X, 0.8)])


@pytest.mark.parametrize("family", ["BayesianELM", "HNBKM", "StaELM"])
def test_tiny_noise_leaves_variances_finite(family):
    x = np.linspace(50, 60, 40)[:, None]
    std = (
        regressor(family, n_hidden=3, noise_variance=1e-12).fit(x, x[:, 0] ** 2).predict(x, True)[1]
    )
    assert np.isfinite(std).all() and (std >= 0).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("alpha", [0, 1e-30])
@pytest.mark.parametrize("copies", [20, 100])
def test_repeated_rows_without_a_penalty(dtype, alpha, copies):
    X, y = sine(5)
    model = regressor("ELM", n_hidden=200, alpha=alpha, dtype=dtype)
    model.fit(np.repeat(X, copies, axis=0), np.repeat(y, copies))
    assert_allclose(model.predict(X), y, atol=0.05 if alpha else 1e-3)
    assert model.jitter_ == pytest.approx(model.alpha_ - alpha)


def test_jitter_is_recorded_when_a_kernel_is_singular():
    model = regressor(
        "StaELM", n_hidden=3, solver="dense", noise_variance=1e-30, signal_variance=1.0
    )
    assert model.fit(*sine(100)).jitter_ > 0 and np.isfinite(model.predict(GRID, True)).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_constants_and_single_rows(family):
    X, y = sine(40)
    cases = [(X, np.full(40, 0.1), 0.1), (X[:1], y[:1], y[0]), (np.full((40, 1), 0.1), y, y.mean())]
    for inputs, target, expected in cases:
        model = regressor(family).fit(inputs, target)
        assert_allclose(model.predict(inputs), expected, atol=1e-9)
        if family in BAYESIAN:
            assert np.isfinite(model.predict(GRID, return_std=True)).all()
    with_constant = regressor(family).fit(np.c_[X, np.full(40, 0.1)], y)
    assert rmse(with_constant.predict(np.c_[X, np.full(40, 0.1)]), y) < 0.7 * y.std()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("factor", "shift", "unit"), [(1e6, 0, 1), (1, 1e6, 1), (1, 0, 1e-9)])
def test_units_do_not_matter(family, factor, shift, unit):
    X, y = sine(60)
    changed = regressor(family).fit(X * factor + shift, y * unit)
    assert_allclose(
        results(changed, GRID * factor + shift) / unit,
        results(regressor(family).fit(X, y), GRID),
        atol=1e-4,
    )


@pytest.mark.parametrize("family", ["ELM", "BayesianELM", "HNBKM", "StaELM", "AutoELM"])
def test_no_spike_when_units_equal_rows(family):
    (X, y), (X_new, y_new) = surface(100, 5, noise=0.3), surface(500, 5, seed=1, noise=0.3)
    errors = [
        rmse(regressor(family, n_hidden=n).fit(X, y).predict(X_new), y_new) for n in (60, 100, 1000)
    ]
    assert max(errors[1:]) < 1.15 * errors[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_copied_rows_do_not_cause_interpolation(family):
    (X, y), (X_new, y_new) = surface(120, 6, noise=1), surface(500, 6, seed=1, noise=1)
    rows = np.r_[:120, :30]
    plain, copied = (
        rmse(regressor(family).fit(X[r], y[r]).predict(X_new), y_new) for r in (rows[:120], rows)
    )
    assert copied < 1.15 * plain


@pytest.mark.parametrize(
    ("family", "settings"), [*((f, {}) for f in PAPER_FAMILIES), ("StaELM", {"solver": "features"})]
)
def test_block_size_does_not_matter(family, settings):
    X, y = sine(23)
    y[-1] = 50
    size = {} if family == "WellConditionedELM" else {"n_hidden": 5}
    first, *others = (
        results(regressor(family, block_size=n, **size, **settings).fit(X, y), GRID)
        for n in (1, 10, 23, 24)
    )
    assert_allclose(others, [first] * 3, atol=1e-5)


@pytest.mark.parametrize("family", ["BayesianELM", "StaELM"])
def test_memory_is_set_by_the_block(family):
    model, many = regressor(family).fit(*sine(200)), np.zeros((500_000, 1))
    import_module("stable_elm._runtime.loops")  # so that loading Numba is not counted
    tracemalloc.start()
    model.predict(many, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # all the features at once would take 800 MB


def test_auto_elm_refuses_a_layer_that_cannot_fit():
    with pytest.raises(MemoryError, match="Lower n_hidden"):
        regressor("AutoELM", n_hidden=10**10).fit(*sine(50))


def test_a_very_wide_layer_is_solved_in_the_smaller_space():
    X, y = sine(20)
    assert rmse(regressor("ELM", n_hidden=400_000).fit(X, y).predict(X), np.sin(X[:, 0])) < 0.15


@pytest.mark.parametrize(
    ("family", "settings"),
    [("HNBKM", {"solver": "dense", "length_scale": 1.0}), ("ELM", {"n_hidden": 10**6})],
)
def test_impossible_work_is_refused_with_its_size_and_an_alternative(family, settings):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*low_rank"):
        regressor(family, **settings).fit(*sine(10**6))
