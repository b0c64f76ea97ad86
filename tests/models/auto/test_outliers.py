import warnings

import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from support import quick, regressor, rmse, surface

from stable_elm import DataWarning

X, y = surface(250)
NEW, TRUTH = surface(500, seed=1, noise=0)
LARGE = {"max_rank": 50, "local_detail": False}
REAL_TAILS = {
    "claims": lambda rng, g: (rng.random(len(g)) < 0.08) * rng.gamma(2, 500 * np.exp(g / 4)),
    "a few claims": lambda rng, g: (rng.random(len(g)) < 0.02) * rng.lognormal(6, 1.5, len(g)),
    "lognormal": lambda rng, g: rng.lognormal(g, 2),
    "pareto": lambda rng, g: rng.pareto(1.3, len(g)) * np.exp(g / 3),
    "counts": lambda rng, g: rng.negative_binomial(0.3, 0.3 / (0.3 + np.exp(g))),
    "skewed noise": lambda rng, g: g + rng.lognormal(-2, 1.8, len(g)),
}


@pytest.mark.parametrize(("rows", "size"), [([3], 1e6), ([3, 50, 99, 140], [9, -9, 7, -7])])
def test_gross_errors_are_left_out_with_a_warning(rows, size):
    spoiled = y.copy()
    spoiled[rows] += size
    with pytest.warns(DataWarning, match=f"Left {len(rows)} rows out"):
        assert rmse(regressor("AutoELM").fit(X, spoiled).predict(NEW), TRUTH) < 0.08
    assert rmse(regressor("AutoELM", drop_outliers=False).fit(X, spoiled).predict(NEW), TRUTH) > 0.1


@pytest.mark.parametrize("kind", REAL_TAILS)
@pytest.mark.parametrize("n_rows", [300, 3000])
def test_a_real_tail_is_kept(kind, n_rows):
    inputs, signal = surface(n_rows, seed=11, noise=0)
    target = REAL_TAILS[kind](np.random.default_rng(11), signal)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        model = quick("AutoELM", evidence_steps=1, **LARGE).fit(inputs, target)
    everything = clone(model).set_params(drop_outliers=False).fit(inputs, target)
    assert rmse(model.predict(NEW), everything.predict(NEW)) < 0.05 * target.std()


@pytest.mark.parametrize("kind", ["claims", "lognormal", "counts"])
@pytest.mark.parametrize("seed", range(3))
def test_the_predicted_total_is_the_real_one(kind, seed):
    inputs, signal = surface(300, seed=seed, noise=0)
    target = REAL_TAILS[kind](np.random.default_rng(seed), signal / 2)
    total = quick("AutoELM").fit(inputs, target).predict(inputs).sum()
    assert total == pytest.approx(target.sum(), rel=0.2)


@pytest.mark.parametrize("n_zeros", [5, 20])
def test_zeros_far_below_the_rest_are_real(n_zeros):
    target = np.where(np.arange(len(y)) < n_zeros, 0, 100 + y)
    assert quick("AutoELM").fit(X, target).predict(X).mean() == pytest.approx(target.mean(), 0.01)


@pytest.mark.filterwarnings("error")
def test_far_values_with_a_cause_are_kept():
    is_rare = np.arange(len(y)) % 60 == 0
    model = quick("AutoELM").fit(np.c_[X, is_rare], y + 500 * is_rare)
    assert rmse(model.predict(np.c_[NEW, np.ones(len(NEW))]), TRUTH + 500) < 50


def test_a_code_for_no_data_is_found_among_real_claims():
    target = REAL_TAILS["claims"](np.random.default_rng(0), surface(600)[1])
    inputs, spoiled = surface(600)[0], np.r_[target[:-1], 99_999_999]
    with pytest.warns(DataWarning, match=r"Left 1 rows out"):
        model = quick("AutoELM").fit(inputs, spoiled)
    assert model.predict(inputs).sum() == pytest.approx(target.sum(), rel=0.2)


@pytest.mark.parametrize("way", ["in memory", "on Dask", "with forgetting"])
def test_every_error_among_many_rows_is_found_in_its_own_target(way):
    inputs, target = surface(70_000)
    Y = np.c_[target, -target]
    Y[::3500, 1] = -9999  # of twenty, a sample of 50,000 misses some
    data = (da.from_array(inputs, 9000), Y) if way == "on Dask" else (inputs, Y)
    with pytest.warns(DataWarning, match="Left 20 rows out"):
        model = quick("AutoELM", evidence_steps=0, **LARGE)
        model.partial_fit(*data, forgetting=0.99999 if way == "with forgetting" else 1)
    assert rmse(model.predict(NEW), np.c_[TRUTH, -TRUTH]) < 0.3


@pytest.mark.parametrize("size", [1, 50])
def test_an_error_in_a_later_batch_is_left_out(size):
    model, later = quick("AutoELM").fit(X[:200], y[:200]), np.r_[999_999, y[201 : 200 + size]]
    with pytest.warns(DataWarning, match="Left 1 rows out.*999999"):
        model.partial_fit(X[200 : 200 + size], later)
    assert rmse(model.predict(NEW), TRUTH) < 0.15


@pytest.mark.filterwarnings("ignore::stable_elm.DataWarning")
@pytest.mark.parametrize("size", [1, 50])
def test_a_new_level_is_followed(size):
    model = quick("AutoELM").fit(X[:100], y[:100])
    for start in range(100, 250, size):
        model.partial_fit(X[start : start + size], y[start : start + size] + 1e4, forgetting=0.8)
    assert model.predict(X[-5:]).mean() == pytest.approx(1e4, rel=0.01)
